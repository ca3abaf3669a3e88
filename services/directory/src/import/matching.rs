//! Decides which client a row of a list refers to. A name alone does not identify a client.

use std::collections::{BTreeSet, HashMap};

use chancery_proto::directory::Client;
use chancery_runtime::text::{fold, quote};

use crate::client::{normalize_tax_id, plain};

const MIN_PHONE_DIGITS: usize = 7;
/// Legal forms that end a company's name, as [`plain`] spells them.
const LEGAL_FORMS: [&str; 21] = [
    "ab",
    "ag",
    "bv",
    "co",
    "company",
    "corp",
    "corporation",
    "gmbh",
    "inc",
    "incorporated",
    "kg",
    "limited",
    "llc",
    "llp",
    "lp",
    "ltd",
    "nv",
    "plc",
    "pllc",
    "sarl",
    "srl",
];

/// What a row shares with a client of the same name, in ascending order of strength.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    NameOnly,
    /// A postal address, a bank account, a phone number or an organization's e-mail domain.
    Detail,
    Email,
    TaxId,
}

#[derive(Default)]
pub struct ClientIndex {
    pub clients: Vec<Client>,
    by_name: HashMap<String, BTreeSet<usize>>,
    by_tax_id: HashMap<String, BTreeSet<usize>>,
    listed_contacts: HashMap<usize, ListedContacts>,
}

/// What earlier rows of this list gave for a client.
#[derive(Clone, Copy, Default)]
struct ListedContacts {
    has_email: bool,
    has_phone: bool,
}

impl ClientIndex {
    /// Returns the client's index in `clients`.
    pub fn insert_client(&mut self, client: Client) -> usize {
        let index = self.clients.len();
        self.by_name.entry(plain(&client.name)).or_default().insert(index);
        self.by_tax_id.entry(normalize_tax_id(&client.tax_id)).or_default().insert(index);
        self.clients.push(client);
        index
    }

    /// Records that `row` refers to the client at `index`.
    pub fn record_row(&mut self, index: usize, row: &Client) {
        self.by_tax_id.entry(normalize_tax_id(&row.tax_id)).or_default().insert(index);
        let listed = self.listed_contacts.entry(index).or_default();
        listed.has_email |= !extract_emails(row).is_empty();
        listed.has_phone |= extract_phone_numbers(row).next().is_some();
    }

    pub fn count_named(&self, name: &str) -> usize {
        self.by_name.get(&plain(name)).map_or(0, BTreeSet::len)
    }

    /// The index of the client that `row` refers to, or `None` for a new client. The error says why that is undecidable.
    pub fn find_client(&self, row: &Client) -> Result<Option<(usize, Evidence)>, String> {
        let (name, tax_id) = (plain(&row.name), normalize_tax_id(&row.tax_id));
        if !tax_id.is_empty()
            && let Some(holders) = self.by_tax_id.get(&tax_id)
            && let Some(first_holder) = holders.first()
        {
            let has_name = |index: &&usize| {
                let client = &self.clients[**index];
                std::iter::once(&client.name)
                    .chain(&client.aliases)
                    .any(|known| plain(known) == name)
            };
            return match holders.iter().find(has_name) {
                Some(index) => Ok(Some((*index, Evidence::TaxId))),
                None => Err(format!(
                    "its tax id is that of {}",
                    quote(&self.clients[*first_holder].name)
                )),
            };
        }
        let mut candidates: Vec<_> = self
            .by_name
            .get(&name)
            .into_iter()
            .flatten()
            .filter(|index| tax_id.is_empty() || self.clients[**index].tax_id.is_empty())
            .filter_map(|index| Some((*index, self.compare_namesake(row, *index)?)))
            .collect();
        let strongest = candidates.iter().map(|(_, evidence)| *evidence).max();
        candidates.retain(|(_, evidence)| Some(*evidence) == strongest);
        if candidates.len() > 1 {
            return Err(format!(
                "several clients are called {}, so it needs a tax id or an e-mail address that only one of them has",
                quote(&row.name)
            ));
        }
        Ok(candidates.pop())
    }

    /// `None` if their contact details show that `row` and the client at `index` are different clients.
    fn compare_namesake(&self, row: &Client, index: usize) -> Option<Evidence> {
        let client = &self.clients[index];
        let (row_emails, client_emails) = (extract_emails(row), extract_emails(client));
        if !row_emails.is_disjoint(&client_emails) {
            return Some(Evidence::Email);
        }
        let shares_detail = !extract_details(row).is_disjoint(&extract_details(client));
        let listed = self.listed_contacts.get(&index).copied().unwrap_or_default();
        if row_emails.is_empty() || client_emails.is_empty() {
            if shares_detail {
                return Some(Evidence::Detail);
            }
            let has_other_phone = listed.has_phone && extract_phone_numbers(row).next().is_some();
            return (!has_other_phone || is_organization(row)).then_some(Evidence::NameOnly);
        }
        let is_same_client = if is_organization(row) {
            // An organization may have one row for each contact.
            shares_detail
                || !extract_domains(&row_emails).is_disjoint(&extract_domains(&client_emails))
        } else {
            // A person's e-mail address may have changed since the last import. Two in one list
            // are two people, even in one household.
            shares_detail && !listed.has_email
        };
        is_same_client.then_some(Evidence::Detail)
    }
}

/// Whether the name ends in a legal form, or a contact is named who shares no word with it.
fn is_organization(row: &Client) -> bool {
    let name = plain(&row.name);
    let is_other_person = |part: &str| {
        part.contains(char::is_alphabetic)
            && !part.contains(|character: char| character == '@' || character.is_ascii_digit())
            && plain(part)
                .split(' ')
                .all(|word| !name.split(' ').any(|name_word| name_word == word))
    };
    name.rsplit_once(' ').is_some_and(|(_, last_word)| LEGAL_FORMS.contains(&last_word))
        || row.contacts.iter().flat_map(|contact| contact.split(',')).any(is_other_person)
}

fn extract_emails(client: &Client) -> BTreeSet<String> {
    client
        .contacts
        .iter()
        .flat_map(|contact| {
            contact
                .split(|character: char| character.is_whitespace() || ",;:<>()".contains(character))
        })
        .filter(|word| word.contains('@'))
        .map(fold)
        .collect()
}

/// Leaves out public mail providers, whose domain says nothing about an organization.
fn extract_domains(emails: &BTreeSet<String>) -> BTreeSet<&str> {
    const PUBLIC_PROVIDERS: &str = "aol att bellsouth bigpond btinternet comcast cox fastmail free freenet gmail gmx \
        googlemail hey hotmail icloud laposte libero live mac mail me msn orange outlook pm posteo proton protonmail qq \
        sbcglobal sfr sky t-online verizon wanadoo web yahoo yandex ymail zoho";
    let is_public = |domain: &str| {
        PUBLIC_PROVIDERS.split(' ').any(|name| domain.split('.').next() == Some(name))
    };
    emails
        .iter()
        .filter_map(|email| Some(email.rsplit_once('@')?.1))
        .filter(|domain| !is_public(domain))
        .collect()
}

fn extract_phone_numbers(client: &Client) -> impl Iterator<Item = String> {
    client
        .contacts
        .iter()
        .flat_map(|contact| contact.split(','))
        .filter(|part| !part.contains('@'))
        .map(|part| part.replace(|character: char| !character.is_ascii_digit(), ""))
        .filter(|digits| digits.len() >= MIN_PHONE_DIGITS)
}

/// The normalized postal address, bank accounts and phone numbers.
fn extract_details(client: &Client) -> BTreeSet<String> {
    std::iter::once(&client.address)
        .chain(&client.accounts)
        .map(|value| plain(value).replace(' ', ""))
        .filter(|value| !value.is_empty())
        .chain(extract_phone_numbers(client))
        .collect()
}
