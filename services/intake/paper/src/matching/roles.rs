//! Classifies each client name on a page by its label and position, for any document type.

use std::collections::BTreeSet;

use super::{
    name::{has_legal_form, words_of},
    roster::{Identifier, Roster},
};
use crate::{
    extract::is_address,
    words::{has_digit, is_among},
};

const HEADING_LINE_COUNT: usize = 3;
/// A report's title may follow a full letterhead.
const TITLE_LINE_COUNT: usize = 8;
const SIGNATURE_LINE_COUNT: usize = 4;

// Comma-separated phrases, normalized by `words_of`.
const ADDRESSEE_LABELS: &str =
    "dear,employee,employees,taxpayer,patient,insured,policyholder,borrower,tenant,member name";
const COUNTERPARTY_LABELS: &str = "ship to,shipped to,deliver to,delivered to,delivery address,\
    shipping address,lieferadresse,lieferanschrift,adresse de livraison,afleveradres,\
    direccion de envio,pay to,paid to,payable to,payee,remit to,employer,employers,payer,payers";
const CONTACT_LABELS: &str = "attn,attention,contact,cc,prepared by,approved by,received by";
const SIGNATURE_LABELS: &str = "by,signed,signature,authorized signature,accepted,agreed,\
    acknowledged,in witness,sincerely,yours,regards,kind regards,best regards";
/// Reports that a business writes about itself and does not send to its customers.
const REPORT_TITLES: &str = "payroll register,payroll journal,payroll summary,payroll report,\
    balance sheet,profit and loss,income statement,cash flow,cash flows,financial statements,\
    trial balance,ledger,aging,ageing,aged,budget,tax return,annual accounts,management accounts,\
    bilanz,lohnjournal,bilan,compte de resultat,jaarrekening,balance general";
const MONTH_ABBREVIATIONS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";

/// Client ids by role. A client may have several.
#[derive(Clone, Default)]
pub(super) struct PageRoles {
    /// The name fills a cell at the top of the page.
    pub headings: BTreeSet<i64>,
    /// The name fills a cell above an address, or the account number precedes all amounts.
    pub holders: BTreeSet<i64>,
    /// After one of `ADDRESSEE_LABELS`.
    pub addressees: BTreeSet<i64>,
    /// Named at the top of a page that has one of `REPORT_TITLES`.
    pub report_owners: BTreeSet<i64>,
    /// After one of `COUNTERPARTY_LABELS`.
    pub counterparties: BTreeSet<i64>,
    /// Counterparties, contacts, signers and payees that have none of the other roles.
    pub third_parties: BTreeSet<i64>,
}

impl Roster {
    pub(super) fn classify_roles(&self, text: &str) -> PageRoles {
        let lines: Vec<Vec<_>> = text.lines().map(|line| line.split('\t').collect()).collect();
        let header_length = lines.iter().position(|cells| has_amount(cells)).unwrap_or(lines.len());
        let title_lines = &lines[..header_length.min(TITLE_LINE_COUNT)];
        let is_report = title_lines.iter().flatten().any(|cell| has_report_title(cell));
        let transactions: Vec<_> =
            (0..lines.len()).filter(|index| is_transaction(&lines[*index])).collect();

        let mut roles = PageRoles::default();
        for (index, cells) in lines.iter().enumerate() {
            for (column, cell) in cells.iter().enumerate() {
                let named = self.mentioned(&words_of(cell));
                if named.is_empty() {
                    continue;
                }
                let client_ids = named.iter().map(|client| self.clients[*client].id);
                let labels = list_labels(&lines, index, column);
                let has_label =
                    |phrases| labels.iter().any(|label| starts_with_any(label, phrases));
                let is_signer = !has_legal_form(cell)
                    && lines[index.saturating_sub(SIGNATURE_LINE_COUNT)..=index]
                        .iter()
                        .flatten()
                        .any(|cell| starts_with_any(cell, SIGNATURE_LABELS));
                let is_payee = transactions.len() > 1
                    && (index.saturating_sub(1)..=index)
                        .any(|line_index| transactions.binary_search(&line_index).is_ok());
                let is_addressee = has_label(ADDRESSEE_LABELS) && !has_amount(cells);

                if has_label(COUNTERPARTY_LABELS) && !is_addressee {
                    roles.counterparties.extend(client_ids);
                } else if is_signer || is_payee || has_label(CONTACT_LABELS) {
                    roles.third_parties.extend(client_ids);
                } else if is_addressee || labels.iter().any(|label| label.starts_with("Name:")) {
                    roles.addressees.extend(client_ids);
                } else if !has_amount(cells) {
                    if is_report && index < title_lines.len() {
                        roles.report_owners.extend(client_ids);
                    }
                    let name = cell.rsplit(':').next().unwrap_or(cell).trim();
                    // A one-word name among other cells may be a column header.
                    let is_heading = index < HEADING_LINE_COUNT
                        && transactions.first().is_none_or(|first| index < *first)
                        && (name.contains(' ') || index == 0 && cells.len() == 1);
                    let next_line = lines.get(index + 1).map_or(&[][..], Vec::as_slice);
                    if is_heading {
                        roles.headings.extend(self.find_exact_matches(name));
                    } else if name.contains(' ') && next_line.iter().any(|cell| is_address(cell)) {
                        roles.holders.extend(self.find_exact_matches(name));
                    }
                }
            }
        }
        roles.third_parties.extend(&roles.counterparties);
        for owners in [&roles.headings, &roles.holders, &roles.addressees, &roles.report_owners] {
            roles.third_parties.retain(|id| !owners.contains(id));
        }

        let header: Vec<_> =
            lines[..header_length].iter().flatten().flat_map(|cell| words_of(cell)).collect();
        for holders in self.identified(&header) {
            if let [(index, Identifier::Account)] = holders {
                roles.holders.insert(self.clients[*index].id);
            }
        }
        roles
    }
}

/// The cells that may label a cell: itself, and those to its left and above it that have no value.
fn list_labels<'a>(lines: &[Vec<&'a str>], index: usize, column: usize) -> Vec<&'a str> {
    let has_value = |cell: &str| cell.split_once(':').is_some_and(|(_, value)| !value.is_empty());
    let cell = lines[index][column];
    let left = column.checked_sub(1).map(|column| lines[index][column]);
    let above = index.checked_sub(1).and_then(|index| lines[index].get(column).copied());
    let neighbors = left.into_iter().chain(above);
    neighbors.filter(|label| !has_value(cell) && !has_value(label)).chain([cell]).collect()
}

fn starts_with_any(text: &str, phrases: &str) -> bool {
    let words = words_of(text);
    phrases
        .split(',')
        .any(|phrase| words.iter().take(phrase.split(' ').count()).eq(phrase.split(' ')))
}

fn has_report_title(cell: &str) -> bool {
    let text = format!(" {} ", words_of(cell).join(" "));
    REPORT_TITLES.split(',').any(|title| text.contains(&format!(" {title} ")))
}

fn has_amount(cells: &[&str]) -> bool {
    cells.iter().any(|cell| {
        let number = cell.trim_end_matches(|character: char| !character.is_ascii_digit());
        // A date such as 31.12.25 ends like an amount.
        number.rsplit(' ').next().is_some_and(|word| word.matches('.').count() < 2)
            && matches!(number.as_bytes(), [.., b'0'..=b'9', b'.' | b',', b'0'..=b'9', b'0'..=b'9'])
    })
}

/// Whether the line is a table row that starts with a date.
fn is_transaction(cells: &[&str]) -> bool {
    let mut words = cells[0].split(' ');
    let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let is_month = |word: &str| is_among(&word.to_ascii_lowercase(), MONTH_ABBREVIATIONS);
    let is_numeric_date = first.starts_with(|character: char| character.is_ascii_digit())
        && first.contains(['/', '-', '.']);
    let has_date = is_numeric_date
        || is_month(first) && has_digit(second)
        || has_digit(first) && is_month(second);
    has_date && (cells.len() > 1 || has_amount(cells))
}
