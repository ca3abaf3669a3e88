//! Documents with known answers, and a roster to file them against.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result};
use chancery_paper::{
    extract::Kind,
    matching::{Client, Roster, are_alike},
    samples,
};
use serde_json::Value;

use super::report::is_same_name;
use crate::demo;

const BUILT_IN_DOCUMENTS: usize = 75;

pub struct Set {
    pub documents: Vec<Document>,
    pub roster: Roster,
}

pub struct Document {
    pub name: String,
    pub bytes: Vec<u8>,
    pub kind: Option<Kind>,
    /// The names of the fields that may hold each value.
    pub fields: Vec<(Vec<&'static str>, String)>,
    /// Its clients on the roster. With none or several, it must not be filed.
    pub clients: Vec<i64>,
    /// The label for its client has no letter, so nobody knows where it belongs.
    pub is_mislabelled: bool,
}

impl Set {
    pub fn built_in() -> Self {
        let clients = demo::clients();
        let samples =
            samples::generate(&clients, BUILT_IN_DOCUMENTS, jiff::civil::date(2026, 12, 1), true)
                .into_iter()
                .chain(samples::traps(&clients));
        let documents = samples.map(|sample| Document {
            name: sample.filename,
            bytes: sample.bytes,
            kind: Some(sample.kind),
            fields: sample.fields.into_iter().map(|(name, value)| (vec![name], value)).collect(),
            clients: sample.client_id.into_iter().collect(),
            is_mislabelled: false,
        });
        Self { documents: documents.collect(), roster: Roster::new(clients) }
    }

    /// The roster has the documents' own clients less every fourth, and less further spellings of
    /// one name. As distractors it has their issuers, and for each fourth a firm of almost that name.
    pub fn of_folder(folder: &Path) -> Result<Self> {
        let path = folder.join("truth.jsonl");
        let truth =
            fs::read_to_string(&path).with_context(|| format!("Cannot read {}", path.display()))?;
        let lines = truth.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let truth = lines.map(|(line, number)| {
            serde_json::from_str(line)
                .with_context(|| format!("Line {number} of truth.jsonl is not JSON"))
        });
        let truth: Vec<Value> = truth.collect::<Result<_>>()?;

        let mut subjects: Vec<String> = Vec::new();
        for name in truth
            .iter()
            .flat_map(|it| texts(it, &["advertiser", "recipient", "account_holder", "parties"]))
        {
            if subjects.iter().all(|known| !is_same_name(known, &name) && !are_alike(known, &name))
            {
                subjects.push(name);
            }
        }
        let issuers: BTreeSet<_> = truth
            .iter()
            .flat_map(|it| texts(it, &["issuer"]))
            .filter(|name| subjects.iter().all(|known| !is_same_name(known, name)))
            .collect();
        let names = subjects
            .iter()
            .enumerate()
            .map(|(index, name)| if index % 4 == 3 { format!("New {name}") } else { name.clone() });
        let clients: Vec<_> = names
            .chain(issuers)
            .zip(1..)
            .map(|(name, id)| Client { id, name, ..Client::default() })
            .collect();

        let documents = truth.iter().map(|line| {
            let name = line["file"].as_str().context("A line of truth.jsonl has no `file`")?;
            let own = texts(line, &["advertiser", "recipient", "account_holder", "parties"]);
            // Some XML has codes before the name, which the page leaves out.
            let is_not_on_page = line["not_on_page"]
                .as_array()
                .is_some_and(|names| names.contains(&"recipient".into()));
            let kind = line["type"].as_str().and_then(|name| {
                Kind::named(name).or(name.starts_with("10").then_some(Kind::TaxForm))
            });
            Ok(Document {
                name: name.to_owned(),
                bytes: fs::read(folder.join(name))
                    .with_context(|| format!("Cannot read {name}"))?,
                kind,
                fields: expected_fields(line),
                is_mislabelled: own.iter().any(|it| !it.contains(char::is_alphabetic)),
                clients: clients
                    .iter()
                    .filter(|client| {
                        own.iter().any(|name| {
                            is_same_name(name, &client.name)
                                || is_not_on_page && name.ends_with(&client.name)
                        })
                    })
                    .map(|client| client.id)
                    .collect(),
            })
        });
        Ok(Self { documents: documents.collect::<Result<_>>()?, roster: Roster::new(clients) })
    }
}

fn texts(line: &Value, fields: &[&str]) -> Vec<String> {
    let values = fields
        .iter()
        .map(|name| &line["fields"][name])
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    values.filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Those that Chancery has a field for and the page shows.
fn expected_fields(line: &Value) -> Vec<(Vec<&'static str>, String)> {
    let is_advertising = line["fields"].get("advertiser").is_some();
    let is_absent = |name: &str| {
        line["not_on_page"].as_array().is_some_and(|names| names.contains(&name.into()))
    };
    let names = line["fields"]
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys())
        .filter(|name| !is_absent(name));
    let expected = names.filter_map(|name| {
        let ours = match name.as_str() {
            "advertiser" => vec!["recipient"],
            "parties" => vec!["party"],
            // Broadcasters' labels give the gross amount.
            "total" if is_advertising => vec!["total", "subtotal"],
            "net" => vec!["net", "subtotal"],
            "period_start" | "period_end" if is_advertising => return None,
            _ => vec![Kind::all().flat_map(Kind::fields).find(|known| known == name)?],
        };
        Some(texts(line, &[name]).into_iter().map(move |value| (ours.clone(), value)))
    });
    expected.flatten().collect()
}
