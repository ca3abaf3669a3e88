//! Made-up documents with known answers, for the accuracy report and the demo.

mod bills;
mod papers;
mod print;

use jiff::{ToSpan, civil::Date};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

pub use self::print::pdf;
use crate::{extract::Kind, matching::Client};

pub struct Sample {
    pub filename: String,
    pub bytes: Vec<u8>,
    pub kind: Kind,
    pub fields: Vec<(&'static str, String)>,
    /// The one client that it may be filed to.
    pub client_id: Option<i64>,
}

/// What varies from one document to the next.
struct Facts<'a> {
    client: &'a Client,
    street: &'a str,
    town: &'a str,
    vendor: &'static str,
    serial: u32,
    date: Date,
    due: Date,
    /// In cents.
    items: [i64; 2],
}

/// Text in which tabs part columns, and what it says.
struct Draft {
    kind: Kind,
    text: String,
    fields: Vec<(&'static str, String)>,
}

const VENDORS: [&str; 5] = [
    "Quill & Ledger Supplies Inc",
    "Redfern Office Systems LLC",
    "Moorland Freight Ltd",
    "Atlas Print Works Inc",
    "Kestrel Software Corp",
];

/// `count` documents for these clients in turn. Every layout comes as a PDF, as text and as a scan.
pub fn generate(clients: &[Client], count: usize, today: Date, with_scans: bool) -> Vec<Sample> {
    let layouts: Vec<fn(&Facts) -> Draft> = [&bills::LAYOUTS[..], &papers::LAYOUTS].concat();
    let mut random = SmallRng::seed_from_u64(1);
    let samples = (0..count).map(|number| {
        let (client, round) =
            (&clients[(number + number / layouts.len()) % clients.len()], number / layouts.len());
        let (street, town) = client.address.split_once(", ").unwrap_or_default();
        let date = today.saturating_sub(random.random_range(20..300).days());
        let items = [random.random_range(50..4000) * 100, random.random_range(20..900) * 100];
        let facts = Facts {
            client,
            street,
            town,
            vendor: VENDORS[number % VENDORS.len()],
            serial: random.random_range(1000..9999),
            date,
            due: date.saturating_add(30.days()),
            items,
        };
        let Draft { kind, text, fields } = layouts[number % layouts.len()](&facts);
        // Tesseract's English has no accents.
        let (extension, bytes) = match round % 5 {
            1 => ("txt", text.into_bytes()),
            3 if with_scans && text.is_ascii() => ("png", print::scan(pdf(&[&text]), &mut random)),
            _ => ("pdf", pdf(&[&text])),
        };
        Sample {
            filename: format!("{}-{}.{extension}", kind.name().replace('_', "-"), facts.serial),
            bytes,
            kind,
            fields,
            client_id: Some(client.id),
        }
    });
    samples.collect()
}

/// Documents that must be filed to nobody. The first two clients must be look-alikes.
pub fn traps(clients: &[Client]) -> Vec<Sample> {
    let [first, _, third, fourth, ..] = clients else { return Vec::new() };
    let bill = |from: &str, to: &str, note: &str| {
        format!(
            "{from}\n5 Mill Road\nDayton, OH 45402\n\nINVOICE\nInvoice No: T-1001\nDate: March 3, 2026\n\nBill to: {to}\n\n{note}\nTotal\t$100.00"
        )
    };
    let texts = [
        ("look-alike", Kind::Invoice, bill(VENDORS[0], &first.name, "Paper")),
        (
            "sale-to-a-stranger",
            Kind::Invoice,
            bill(&third.name, "Ashgrove Holdings Inc", &format!("EIN {}", third.tax_id)),
        ),
        (
            "mere-mention",
            Kind::Invoice,
            bill(VENDORS[1], "Ashgrove Holdings Inc", &format!("Delivery to {}", fourth.name)),
        ),
        (
            "between-clients",
            Kind::Contract,
            format!(
                "SUPPLY AGREEMENT\n\nThis Agreement is made between {} (\"Supplier\")\nand {} (\"Buyer\").\nThe parties hereby agree as follows.",
                third.name, fourth.name
            ),
        ),
    ];
    texts
        .into_iter()
        .map(|(name, kind, text)| Sample {
            filename: format!("{name}.pdf"),
            bytes: pdf(&[&text]),
            kind,
            fields: Vec::new(),
            client_id: None,
        })
        .collect()
}

/// With these marks between thousands and before the cents.
fn money(cents: i64, thousands: &str, decimal: &str) -> String {
    let whole = if cents >= 100_000 {
        format!("{}{thousands}{:03}", cents / 100_000, cents / 100 % 1000)
    } else {
        (cents / 100).to_string()
    };
    format!("{whole}{decimal}{:02}", cents % 100)
}

fn plain_money(cents: i64) -> String {
    money(cents, "", ".")
}
