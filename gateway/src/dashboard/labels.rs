//! Values as people read them.

use chancery_proto::{audit, cases, directory, intake, tasks};
use jiff::civil::Date;

pub const DOC_TYPES: &str =
    "invoice credit_note order receipt bank_statement tax_form engagement_letter contract other";

pub trait Label {
    /// As a tool spells it: `in_progress`.
    fn word(&self) -> String;

    /// "In progress".
    fn label(&self) -> String {
        let word = self.word().replace('_', " ").replace("todo", "to do");
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
    }

    /// "4 Jan 2027" for a day.
    fn day(&self) -> String {
        self.word()
            .parse::<Date>()
            .map(|day| day.strftime("%-d %b %Y").to_string())
            .unwrap_or_default()
    }
}

impl Label for str {
    fn word(&self) -> String {
        self.to_owned()
    }
}

macro_rules! labelled {
    ($($type:ty),*) => {
        $(impl Label for $type {
            fn word(&self) -> String {
                let prefix = Self::default().as_str_name().trim_end_matches("UNSPECIFIED");
                self.as_str_name().trim_start_matches(prefix).trim_start_matches("UNSPECIFIED").to_lowercase()
            }
        })*
    };
}

labelled!(
    audit::Outcome,
    cases::Status,
    directory::Role,
    directory::TokenKind,
    intake::DocType,
    intake::State,
    intake::Status,
    tasks::Priority,
    tasks::Status
);

pub trait Amount {
    /// "12,345".
    fn grouped(&self) -> String;
    /// "97%".
    fn percent_of(&self, whole: &i64) -> String;
}

impl Amount for i64 {
    fn grouped(&self) -> String {
        match self {
            ..1000 => self.to_string(),
            _ => format!("{},{:03}", (self / 1000).grouped(), self % 1000),
        }
    }

    fn percent_of(&self, whole: &i64) -> String {
        if *whole == 0 {
            "–".into()
        } else {
            format!("{:.0}%", 100.0 * *self as f64 / *whole as f64)
        }
    }
}

/// Called by the templates' macros.
pub fn is_among(people: &[directory::User], email: &str) -> bool {
    people.iter().any(|person| person.email.eq_ignore_ascii_case(email))
}
