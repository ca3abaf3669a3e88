//! Finds a document's type and fields, and who it is to and from.

mod address;
mod amounts;
mod bill;
mod block;
mod contract;
mod dates;
mod kind;
mod labels;
mod letter;
mod locale;
mod names;
mod page;
mod parties;
mod sheet;
mod statement;
mod structured;
mod tax_form;
mod totals;

use serde::{Deserialize, Serialize};

use self::sheet::Sheet;
pub(crate) use self::{
    address::is_address,
    page::{extract_page, list_dates},
    tax_form::find_form_types,
};
pub use self::{kind::Kind, structured::find_on_pages};
use crate::read::Part;

/// The fields that hold a sum of money.
pub const AMOUNT_FIELDS: [&str; 9] = [
    "subtotal",
    "net",
    "tax",
    "total",
    "amount_due",
    "opening_balance",
    "closing_balance",
    "amount",
    "fee",
];

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Extraction {
    pub kind: Kind,
    pub kind_confidence: f32,
    pub fields: Vec<Field>,
    pub parties: Vec<Party>,
    /// Why a person should look before it is filed, whatever the match.
    pub doubt: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Field {
    pub name: String,
    pub value: String,
    pub confidence: f32,
    /// From 1.
    pub page: usize,
    /// Left, top, right and bottom, as shares of the page.
    pub area: Option<[f32; 4]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Role {
    /// Whom the document is about: billed, holding the account, or bound by it.
    Subject,
    Sender,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Party {
    pub role: Role,
    pub name: String,
    /// That this name has this role.
    pub confidence: f32,
    /// Theirs, or its last digits.
    pub tax_id: Option<String>,
    /// An address stands under the name.
    pub has_address: bool,
}

impl Party {
    pub fn new(role: Role, name: String, confidence: f32) -> Self {
        Self { role, name, confidence, tax_id: None, has_address: false }
    }
}

impl Extraction {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.field(name).map(|field| field.value.as_str())
    }

    /// The year that the document is about.
    pub fn tax_year(&self) -> Option<i32> {
        ["tax_year", "period_end", "date", "effective_date"]
            .into_iter()
            .find_map(|name| self.value(name)?.get(..4)?.parse().ok())
    }

    /// The same for two copies of one bill, whatever their bytes.
    pub fn fingerprint(&self) -> Option<String> {
        let number = crate::words::squash(self.value("number")?);
        Some(format!(
            "{} {number} {} {}",
            self.kind.name(),
            self.value("total")?,
            self.value("date").unwrap_or_default()
        ))
    }

    fn add(&mut self, name: &str, found: Option<sheet::Found<impl ToString>>) {
        self.fields.extend(found.map(|found| found.into_field(name)));
    }

    /// Takes the parties from the fields, after those have changed.
    pub fn cast_parties(&mut self) {
        let tax_id = self
            .value("recipient_tax_id")
            .or(self.value("recipient_tax_id_last4"))
            .map(str::to_owned);
        let parties = self.fields.iter().filter_map(|field| {
            let role = match field.name.as_str() {
                "recipient" | "account_holder" | "party" => Role::Subject,
                "issuer" | "bank" => Role::Sender,
                _ => return None,
            };
            Some(Party {
                tax_id: tax_id.clone().filter(|_| role == Role::Subject),
                ..Party::new(role, field.value.clone(), field.confidence)
            })
        });
        self.parties = parties.collect();
    }
}

/// The fields come from the part that is most clearly a document of some kind; the parties from all.
pub fn extract(parts: &[Part]) -> Extraction {
    let mut first_page = 1;
    let mut all: Vec<_> = parts
        .iter()
        .map(|part| {
            let extraction = of_part(part, first_page);
            first_page += part.pages.len();
            (part.is_cover_note, extraction)
        })
        .collect();
    let has_attached_paper =
        all.iter().any(|(is_cover_note, it)| !is_cover_note && it.kind != Kind::Other);
    all.retain(|(is_cover_note, _)| !(*is_cover_note && has_attached_paper));
    all.sort_by_key(|(_, it)| it.kind == Kind::Other);
    let mut all = all.into_iter().map(|(_, it)| it);
    let mut main = all.next().unwrap_or_default();
    for other in all {
        main.parties.extend(other.parties);
        main.doubt = main.doubt.or(other.doubt);
    }
    main
}

fn of_part(part: &Part, first_page: usize) -> Extraction {
    extract_sheet(&Sheet::new(&part.pages, first_page, part.is_cover_note), Some(part))
}

fn extract_sheet(sheet: &Sheet, part: Option<&Part>) -> Extraction {
    let structured = part.and_then(|part| part.structured.as_ref());
    let (kind, kind_confidence) = kind::classify(sheet);
    let mut extraction = Extraction { kind, kind_confidence, ..Extraction::default() };
    let mut others = Vec::new();
    match (kind, structured) {
        (_, Some(invoice)) => structured::read(sheet, invoice, &mut extraction),
        (Kind::Invoice | Kind::CreditNote | Kind::Order | Kind::Receipt, _) => {
            bill::read(sheet, &mut extraction);
            others = parties::later_recipients(sheet);
        }
        (Kind::BankStatement, _) => statement::read(sheet, &mut extraction),
        (Kind::TaxForm, _) => others = tax_form::read(sheet, &mut extraction),
        (Kind::EngagementLetter, _) => letter::read_engagement(sheet, &mut extraction),
        (Kind::Contract, _) => contract::read(sheet, &mut extraction),
        (Kind::Other, _) => others = letter::read_other(sheet, &mut extraction),
    }
    extraction.cast_parties();
    others.retain(|other| extraction.parties.iter().all(|party| party.name != other.name));
    extraction.parties.extend(others);
    if structured.is_none() && kind != Kind::Contract {
        block::read(sheet, &mut extraction);
    }
    extraction
}
