//! Comparing the names of firms and people.

use crate::words::{has_digit, is_among, tokens};

/// Each line is one legal form, in its spellings.
const FORMS: [&str; 25] = [
    "llc,limited liability company,ооо,общество с ограниченнои ответственностью",
    "ltd,limited,co ltd,company limited,company ltd",
    "inc,incorporated,lnc",
    "corp,corporation",
    "co,company,and co,and company",
    "plc,public limited company",
    "llp,limited liability partnership",
    "lp,limited partnership",
    "pc,pllc",
    "pty ltd,pty limited,pte ltd",
    "sdn bhd,bhd,berhad,sb",
    "gmbh,gesellschaft mit beschrankter haftung",
    "gmbh and co kg",
    "ag,aktiengesellschaft",
    "kg",
    "as",
    "ohg",
    "ug,ug haftungsbeschrankt",
    "sa,societe anonyme,sociedad anonima",
    "sarl,eurl",
    "sas,sasu",
    "sl,slu,sociedad limitada",
    "bv,besloten vennootschap",
    "nv,naamloze vennootschap",
    "na,national association",
];
const TITLES: &str =
    "the mr mrs ms miss dr prof herr herrn frau firma monsieur madame mme dhr mevr sr sra messrs";
const SMALL_WORDS: &str = "and of for the de la le van von der und et y to";
/// These tell firms apart less than other words do.
const COMMON_WORDS: &str = "group holdings holding international global services service solutions partners associates bank trust capital industries enterprises \
    systems technologies technology consulting management national american family fund company corporation limited";

/// Any firm has these departments and posts, and any letter these greetings.
const DEPARTMENT_WORDS: &str = "account accounts accounting payable payables ap billing finance purchasing procurement payroll department dept office team head \
    manager director directors secretary owner occupier resident customer client valued sir sirs madam or buchhaltung kreditorenbuchhaltung rechnungswesen einkauf \
    abteilung service comptabilite crediteuren administratie afdeling contabilidad departamento";

#[derive(Clone, Debug)]
pub struct Name {
    /// Without titles and the legal form.
    pub words: Vec<String>,
    form: Option<usize>,
    /// The words run together, so that spacing does not matter.
    joined: String,
    /// As in "Reed, Sam".
    is_inverted: bool,
    has_umlaut: bool,
}

/// In lower case, with "A.B.C." as one word and umlauts as they are spelled without dots.
pub fn words_of(text: &str) -> Vec<String> {
    let (mut words, mut in_initials) = (Vec::<String>::new(), false);
    let text = text.replace(['\'', '’'], "").replace('+', "&");
    for token in tokens(&text).into_iter().filter(|it| it.plain != "#") {
        let is_initial =
            token.plain.chars().count() == 1 && token.plain.starts_with(char::is_alphabetic);
        match words.last_mut() {
            Some(last)
                if is_initial
                    && in_initials
                    && !text[..token.start].ends_with('-')
                    && !text[token.end..].starts_with('/') =>
            {
                *last += &token.plain
            }
            _ if token.plain == "&" => words.push("and".into()),
            _ => words.push(token.plain),
        }
        in_initials = is_initial;
    }
    words
}

/// The longest legal form at either end: which it is, its words, and whether it leads.
fn form_in(words: &[String]) -> Option<(usize, usize, bool)> {
    let spellings = FORMS
        .iter()
        .enumerate()
        .flat_map(|(index, form)| form.split(',').map(move |spelling| (index, spelling)));
    let found = spellings.filter_map(|(index, spelling)| {
        let length = spelling.split(' ').count();
        let is_at = |start: Option<usize>| {
            start
                .and_then(|start| words.get(start..start + length))
                .is_some_and(|it| it.iter().eq(spelling.split(' ')))
        };
        let may_lead = index == 0 || is_among(spelling, "sarl sas");
        if is_at(words.len().checked_sub(length)) {
            Some((index, length, false))
        } else {
            (may_lead && is_at(Some(0))).then_some((index, length, true))
        }
    });
    found.max_by_key(|(_, length, _)| *length)
}

pub fn has_legal_form(text: &str) -> bool {
    let words = words_of(text.split('(').next().unwrap_or_default());
    form_in(&words).is_some_and(|(_, length, _)| length < words.len())
}

pub fn is_department(text: &str) -> bool {
    let words = words_of(text);
    words.iter().all(|it| is_among(it, DEPARTMENT_WORDS) || is_among(it, SMALL_WORDS))
}

/// Whether a name could stand for one client: not a department, nor a title and a surname.
pub fn is_distinctive(text: &str) -> bool {
    let is_surname = matches!(&words_of(text)[..], [title, _] if is_among(title, TITLES) && !is_among(title, "the firma"));
    !is_surname && !is_department(text)
}

/// Whether the filing rule would take two clients of these names for look-alikes.
pub fn are_alike(one: &str, other: &str) -> bool {
    Name::new(one).likeness(&Name::new(other), &|_| 1.0) >= super::ALIKE
}

/// Whether a name as a document writes it is `known`.
pub fn is_same_name(written: &str, known: &str) -> bool {
    Name::readings(written).iter().any(|it| it.likeness(&Name::new(known), &|_| 1.0) > 0.9)
}

impl Name {
    pub fn new(text: &str) -> Self {
        let mut words = words_of(text);
        let form = form_in(&words).map(|(index, length, leads)| {
            words.drain(if leads { 0..length } else { words.len() - length..words.len() });
            index
        });
        let titles = words
            .iter()
            .take(words.len().saturating_sub(1))
            .take_while(|word| is_among(word, TITLES))
            .count();
        words.drain(..titles);
        Self {
            has_umlaut: text.contains(['ä', 'ö', 'ü', 'Ä', 'Ö', 'Ü', '\u{308}']),
            joined: words.concat(),
            is_inverted: form.is_none() && text.matches(',').count() == 1,
            words,
            form,
        }
    }

    /// As a document may write it: also without a customer number after it, or someone in whose care it is.
    pub fn readings(text: &str) -> Vec<Self> {
        let lower = text.to_ascii_lowercase();
        let in_care =
            [" c/o", " attn", " d/b/a ", " dba ", " t/a "].iter().find_map(|mark| lower.find(mark));
        let is_code = |code: &str| {
            code.len() >= 4
                && code.bytes().all(|it| it.is_ascii_digit())
                && !(code.len() == 4 && (code.starts_with("19") || code.starts_with("20")))
        };
        let numbered = text.rfind('(').filter(|at| is_code(text[at + 1..].trim_end_matches(')')));
        [Some(text.len()), in_care, numbered]
            .into_iter()
            .flatten()
            .map(|end| Self::new(&text[..end]))
            .collect()
    }

    /// 1 for the same name, 0.95 if only one gives its legal form, and at most 0.8 otherwise.
    /// `rarity` is from 0 to 1 for each word.
    pub fn likeness(&self, other: &Self, rarity: &impl Fn(&str) -> f32) -> f32 {
        if self.words.is_empty() || other.words.is_empty() {
            return 0.0;
        }
        if self.has_same_words(other) {
            return match (self.form, other.form) {
                (own, others) if own == others => 1.0,
                (Some(_), Some(_)) => 0.75,
                _ => 0.95,
            };
        }
        let weight = |word: &String| {
            rarity(word)
                * if is_among(word, SMALL_WORDS) {
                    0.1
                } else if is_among(word, COMMON_WORDS) || word.len() == 1 {
                    0.4
                } else {
                    1.0
                }
        };
        let shared = |one: &Self, other: &Self| {
            one.words
                .iter()
                .map(|word| {
                    weight(word)
                        * other.words.iter().map(|it| word_likeness(word, it)).fold(0.0, f32::max)
                })
                .sum::<f32>()
        };
        let overlap = (shared(self, other) + shared(other, self))
            / self.words.iter().chain(&other.words).map(weight).sum::<f32>();
        let is_slip = self.joined.len() >= 8
            && self.joined.len().abs_diff(other.joined.len()) <= 1
            && strsim::osa_distance(&self.joined, &other.joined) <= 1 + self.joined.len() / 20;
        0.8 * overlap.max(if is_slip { 0.95 } else { 0.0 })
    }

    /// "Trust 2006-2" is not "Trust 2007-2", however alike they look.
    pub fn has_other_numbers(&self, other: &Self) -> bool {
        let numbers = |name: &Self| {
            name.words
                .iter()
                .filter(|word| {
                    word.bytes().all(|it| it.is_ascii_digit())
                        || word.len() > 1 && word.bytes().all(|it| b"ivx".contains(&it))
                })
                .cloned()
                .collect::<Vec<_>>()
        };
        let (own, others) = (numbers(self), numbers(other));
        own != others && !own.is_empty() && !others.is_empty()
    }

    fn has_same_words(&self, other: &Self) -> bool {
        let without_umlauts =
            |name: &Self| name.joined.replace("ue", "u").replace("oe", "o").replace("ae", "a");
        let is_respelled = self.joined.len().abs_diff(other.joined.len()) <= 3
            && (self.has_umlaut_for(other) || other.has_umlaut_for(self))
            && without_umlauts(self) == without_umlauts(other);
        let is_turned = |name: &Self, other: &Self| {
            name.is_inverted
                && name.words.len() == other.words.len()
                && name.words.len() <= 3
                && name.words[1..].iter().chain(&name.words[..1]).eq(&other.words)
        };
        // Run together, "1 23" and "12 3" would be one.
        self.joined == other.joined && (!has_digit(&self.joined) || !self.has_other_numbers(other))
            || is_respelled
            || is_turned(self, other)
            || is_turned(other, self)
    }

    fn has_umlaut_for(&self, other: &Self) -> bool {
        self.has_umlaut && self.joined.len() < other.joined.len()
    }
}

fn word_likeness(one: &str, other: &str) -> f32 {
    if one == other {
        return 1.0;
    }
    if one.len().min(other.len()) < 3
        || one.len().abs_diff(other.len()) > 4
        || one.bytes().all(|it| it.is_ascii_digit())
    {
        return 0.0;
    }
    let likeness = strsim::jaro_winkler(one, other) as f32;
    if likeness > 0.87 { 0.9 * likeness } else { 0.0 }
}
