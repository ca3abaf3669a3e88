//! Determines which clients each page belongs to, so that a file with the pages of two clients is
//! filed to neither. It needs only the stored page text.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    FILE_ABOVE, Verdict,
    evidence::Evidence,
    name::{Name, words_of},
    roles::PageRoles,
    roster::{Identifier, Roster},
};
use crate::extract::{Extraction, Kind, Party, Role, extract_page};

/// In a longer document, parties are extracted only from pages with a client's name or identifier.
const MAX_PAGES_FULLY_EXTRACTED: usize = 100;
/// Bounds memory, since this runs in the service's process.
const MAX_EXTRACTED_PAGE_BYTES: usize = 256 << 10;
const MIN_PARTY_CONFIDENCE: f32 = 0.78;
const MIN_PROBABLE_SCORE: f32 = 0.7;
const MIN_SIMILAR_NAME_LIKENESS: f32 = 0.65;

/// The client ids on one page, by the strength of the evidence.
#[derive(Clone, Default)]
pub(super) struct PageClients {
    page_number: usize,
    kind: Kind,
    subject_party_count: usize,
    /// Recipients, account holders and contract parties.
    subjects: BTreeSet<i64>,
    /// Subjects of further documents on the same page.
    further_subjects: BTreeSet<i64>,
    /// Subjects by a similar name that is no client's own.
    similar_subjects: BTreeSet<i64>,
    /// Shown with an account number, in an address block or as the heading, in an unknown role.
    probable: BTreeSet<i64>,
    /// Shown with a tax id that no other client has.
    tax_id_holders: BTreeSet<i64>,
    roles: PageRoles,
    is_mail: bool,
    senders: BTreeSet<i64>,
    /// Named or identified in any way.
    mentioned: BTreeSet<i64>,
}

/// The result of [`Roster::scan_pages`]. It does not depend on the document's fields.
#[derive(Default)]
pub struct PageScan(Vec<PageClients>);

impl Roster {
    pub fn scan_pages(&self, pages: &[String]) -> PageScan {
        let extracts_all = pages.len() <= MAX_PAGES_FULLY_EXTRACTED;
        let scanned = pages.iter().zip(1..).map(|(text, page_number)| PageClients {
            page_number,
            ..self.scan_page(text, extracts_all)
        });
        let has_clients =
            |page: &PageClients| !page.mentioned.is_empty() || !page.similar_subjects.is_empty();
        PageScan(scanned.filter(has_clients).collect())
    }

    fn scan_page(&self, text: &str, always_extract: bool) -> PageClients {
        let mut page = PageClients::default();
        let words = words_of(text);
        let named = self.mentioned(&words);
        page.mentioned.extend(named.iter().map(|index| self.clients[*index].id));
        // A mail's addressee is the firm, and its signature is the sender's.
        let mail_sender = text.split_once("\nTo:").map(|(sender, _)| sender).filter(|sender| {
            sender.starts_with("From:") && sender.ends_with('>') && !sender.contains('\n')
        });
        for holders in self.identified(&words) {
            for (index, identifier) in holders {
                let (client_id, is_unique) = (self.clients[*index].id, holders.len() == 1);
                match identifier {
                    Identifier::TaxId if is_unique => {
                        page.tax_id_holders.insert(client_id);
                    }
                    Identifier::Address if named.contains(index) && mail_sender.is_none() => {
                        page.probable.insert(client_id);
                    }
                    Identifier::Contact => continue,
                    _ => {}
                }
                page.mentioned.extend(is_unique.then_some(client_id));
            }
        }
        if mail_sender.is_some() {
            return PageClients { is_mail: true, ..page };
        }
        if page.mentioned.is_empty() && !always_extract {
            return page;
        }

        let extracted_text = &text[..text.floor_char_boundary(MAX_EXTRACTED_PAGE_BYTES)];
        if !page.mentioned.is_empty() {
            page.roles = self.classify_roles(extracted_text);
            page.probable.extend(page.roles.headings.iter().chain(&page.roles.holders));
        }
        let extracted = extract_page(extracted_text);
        let evidence = self.gather(&extracted.extraction, &[text.to_owned()]);
        self.add_evidence(&mut page, &extracted.extraction, &evidence);
        if matches!(page.kind, Kind::Contract | Kind::TaxForm | Kind::EngagementLetter) {
            // A one-word name may be an ordinary word of the text.
            let clients = named.iter().map(|index| &self.clients[*index]);
            let multi_word = clients.filter(|client| Name::new(&client.name).words.len() > 1);
            page.probable.extend(multi_word.map(|client| client.id));
        }
        page.further_subjects = self.match_names(&extracted.further_subjects);
        page.mentioned.extend(&page.further_subjects);
        page
    }

    fn match_names(&self, parties: &[Party]) -> BTreeSet<i64> {
        parties.iter().flat_map(|party| self.find_exact_matches(&party.name)).collect()
    }

    /// The clients that have `name` as their name or alias.
    pub fn find_exact_matches(&self, name: &str) -> BTreeSet<i64> {
        let matches = Name::readings(name).into_iter().flat_map(|reading| self.like(&reading));
        let exact = matches.filter(|(_, likeness)| *likeness > 0.9);
        exact.map(|(name_index, _)| self.clients[self.names[name_index].0].id).collect()
    }

    fn add_evidence(
        &self,
        page: &mut PageClients,
        extraction: &Extraction,
        evidence: &BTreeMap<usize, Evidence>,
    ) {
        page.kind = extraction.kind;
        page.subject_party_count =
            extraction.parties.iter().filter(|party| party.role == Role::Subject).count();
        for (index, evidence) in evidence {
            let candidate = self.score(&self.clients[*index], evidence, extraction);
            let role = match evidence.subject {
                _ if candidate.is_sender => &mut page.senders,
                Some(subject)
                    if candidate.confidence > FILE_ABOVE
                        && subject.party.confidence >= MIN_PARTY_CONFIDENCE =>
                {
                    &mut page.subjects
                }
                Some(subject)
                    if subject.likeness > 0.9 && candidate.confidence >= MIN_PROBABLE_SCORE =>
                {
                    &mut page.probable
                }
                Some(subject)
                    if (subject.likeness >= MIN_SIMILAR_NAME_LIKENESS
                        || evidence.identifiers.values().any(BTreeSet::is_empty))
                        && !self.knows(&subject.party.name) =>
                {
                    page.similar_subjects.insert(candidate.client_id);
                    continue;
                }
                _ => continue,
            };
            role.insert(candidate.client_id);
            page.mentioned.insert(candidate.client_id);
        }
    }

    /// Replaces the roles on the page of the document's recipient with those of `extraction`, which
    /// was read with the page's geometry and includes corrections. That page comes last.
    pub(super) fn merge_extraction(
        &self,
        scan: &PageScan,
        extraction: &Extraction,
        evidence: &BTreeMap<usize, Evidence>,
    ) -> Vec<PageClients> {
        let page_number = ["recipient", "account_holder", "party"]
            .into_iter()
            .find_map(|name| extraction.field(name))
            .map_or(1, |field| field.page);
        let mut pages = scan.0.clone();
        let position = pages.iter().position(|page| page.page_number == page_number);
        let scanned = position.map(|position| pages.remove(position)).unwrap_or_default();

        let mut main = PageClients { page_number, ..PageClients::default() };
        self.add_evidence(&mut main, extraction, evidence);
        // The extraction also has the parties of other pages and attachments.
        main.subjects.retain(|id| {
            let own_page = pages.iter_mut().find(|page| page.mentioned.contains(id));
            let own_page = own_page.filter(|_| !scanned.mentioned.contains(id));
            own_page.map(|page| page.subjects.insert(*id)).is_none()
        });
        main.senders.retain(|id| scanned.mentioned.contains(id));
        main.probable.retain(|id| scanned.mentioned.contains(id));
        main.probable.extend(scanned.probable.into_iter().chain(scanned.subjects));
        main.subjects.extend(scanned.further_subjects);
        main.mentioned = &scanned.mentioned | &main.subjects;
        pages.push(PageClients {
            tax_id_holders: scanned.tax_id_holders,
            roles: scanned.roles,
            is_mail: scanned.is_mail,
            ..main
        });
        pages
    }
}

/// The other clients that have a role in the owner's document.
#[derive(Default)]
struct Counterparties {
    /// Its senders and contract parties, whose tax id it may show.
    party_ids: BTreeSet<i64>,
    /// These and all others whose letterhead or address may fill one of its pages.
    all_ids: BTreeSet<i64>,
}

impl PageClients {
    fn mentions_client(&self, client_id: Option<i64>) -> bool {
        client_id.is_some_and(|id| self.mentioned.contains(&id))
    }

    /// Also true for a subject with a similar name.
    fn may_mention_client(&self, client_id: Option<i64>) -> bool {
        self.mentions_client(client_id)
            || client_id.is_some_and(|id| self.similar_subjects.contains(&id))
    }

    /// Whether the client is more than mentioned.
    fn has_party(&self, client_id: Option<i64>) -> bool {
        let parties = [&self.subjects, &self.probable, &self.roles.report_owners];
        client_id.is_some_and(|id| parties.iter().any(|ids| ids.contains(&id)))
    }

    /// The clients that the page belongs to, which may include `owner_id`.
    fn list_owners(
        &self,
        owner_id: Option<i64>,
        is_owner_in_document: bool,
        counterparties: &Counterparties,
    ) -> BTreeSet<i64> {
        let Counterparties { party_ids, all_ids } = counterparties;
        let mentions_owner = self.mentions_client(owner_id);
        let is_terms_page = self.kind == Kind::Contract && self.subject_party_count < 2;
        let mut owners = self.subjects.clone();
        owners.retain(|id| !all_ids.contains(id) || !(mentions_owner || is_terms_page));
        owners.extend(&self.further_subjects);
        if !self.kind.is_bill() && self.kind != Kind::Contract && !self.has_party(owner_id) {
            owners.extend(&self.roles.report_owners);
        }

        let mut inferred = &self.tax_id_holders - party_ids;
        if !mentions_owner {
            inferred.extend(self.roles.addressees.difference(party_ids));
            let mut probable = self.probable.clone();
            if owner_id.is_some() && !self.may_mention_client(owner_id) {
                probable.extend(&self.similar_subjects);
            }
            if is_owner_in_document {
                probable.retain(|id| !self.roles.third_parties.contains(id));
            }
            if !self.is_mail && (self.subject_party_count > 0 || !is_owner_in_document) {
                probable.extend(&self.senders);
            }
            inferred.extend(probable.difference(all_ids));
        }
        // A receipt without a recipient belongs to its buyer, not to the seller.
        if self.kind == Kind::Receipt && self.subject_party_count == 0 {
            inferred.retain(|id| !self.senders.contains(id));
        }
        &owners | &inferred
    }
}

impl Verdict {
    /// The clients other than `owner_id` that some page belongs to, each with such a page's number.
    pub fn find_other_clients(&self, owner_id: Option<i64>) -> BTreeMap<i64, usize> {
        let counterparties = self.find_counterparties(owner_id);
        let is_owner_in_document =
            owner_id.is_none() || self.pages.iter().any(|page| page.may_mention_client(owner_id));
        let mut others = BTreeMap::new();
        for page in &self.pages {
            for client_id in page.list_owners(owner_id, is_owner_in_document, &counterparties) {
                if Some(client_id) != owner_id {
                    others.entry(client_id).or_insert(page.page_number);
                }
            }
        }
        others
    }

    fn find_counterparties(&self, owner_id: Option<i64>) -> Counterparties {
        let Counterparties { mut party_ids, mut all_ids } = Counterparties::default();
        if let Some(main) = self.pages.last().filter(|_| owner_id.is_none()) {
            party_ids.extend(&main.senders);
        }
        for page in self.pages.iter().filter(|page| page.may_mention_client(owner_id)) {
            if !page.is_mail {
                party_ids.extend(
                    page.senders.iter().chain(page.roles.counterparties.difference(&page.subjects)),
                );
            }
            if page.mentions_client(owner_id) {
                all_ids.extend(page.probable.difference(&page.subjects));
            }
            if owner_id.is_some_and(|id| page.subjects.contains(&id)) {
                party_ids.extend(page.roles.headings.difference(&page.subjects));
            }
            if page.kind == Kind::Contract && page.has_party(owner_id) {
                party_ids.extend(&page.subjects);
            }
        }
        all_ids.extend(&party_ids);
        Counterparties { party_ids, all_ids }
    }

    /// The recipients, account holders or contract parties in the document's fields.
    pub fn list_subject_ids(&self) -> Vec<i64> {
        self.pages.last().map(|main| main.subjects.iter().copied().collect()).unwrap_or_default()
    }

    pub fn is_on_any_page(&self, client_id: i64) -> bool {
        self.pages.iter().any(|page| page.mentioned.contains(&client_id))
    }

    pub fn is_on_first_page(&self, client_id: i64) -> bool {
        self.pages.iter().any(|page| page.page_number == 1 && page.mentioned.contains(&client_id))
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        matching::{Client, Roster, Verdict},
        read::{Limits, Reader},
        samples::pdf,
        study,
    };

    const BILL: &str = "Apex Inc|1 Mill Road|Dayton, OH 45402||INVOICE|Invoice No: A-1034||Bill To:|Wrenfield Haulage Inc|900 Depot Way||Total $534.00";
    const FILLER: &str = "Paper and toner\t$10.00";

    /// In `pages`, a bar stands for a line break.
    fn match_pages(pages: &[&str]) -> Verdict {
        let clients = [
            (1, "Wrenfield Haulage Inc", "98-7654321", "900 Depot Way, Reno, NV 89502"),
            (2, "Quayside Dental LLC", "31-4159265", "14 Pier Road, Portland, ME 04101"),
            (3, "Tom Avery", "", ""),
        ];
        let clients = clients.map(|(id, name, tax_id, address)| Client {
            id,
            name: name.into(),
            tax_id: tax_id.into(),
            address: address.into(),
            ..Client::default()
        });
        let pages: Vec<_> = pages.iter().map(|page| page.replace('|', "\n")).collect();
        let bytes = pdf(&pages.iter().map(String::as_str).collect::<Vec<_>>());
        let (limits, mut on_progress) = (Limits::default(), || ());
        let parsed = study(&mut Reader::new(&limits, &mut on_progress), bytes).ok().unwrap();
        Roster::new(clients.into()).judge(&parsed.extraction, &parsed.pages)
    }

    #[test]
    fn another_clients_page_is_found_at_any_position() {
        for (page, expected_id) in [
            (
                "Form 1099-NEC|OMB No. 1545-0116|PAYER'S name|Apex Inc||RECIPIENT'S name|Quayside Dental LLC",
                2,
            ),
            ("Form W-2 Wage and Tax Statement 2025|OMB No. 1545-0008|Employee: Avery, Tom", 3),
            (
                "LEASE AGREEMENT||This Agreement is made between Birch Estates LLC (\"Landlord\") and|Quayside Dental LLC (\"Tenant\").",
                2,
            ),
            ("Birch Inc|INVOICE|Invoice No: B-7||Customer: Quayside Dental LLC||Total $9.00", 2),
            (
                "Quayside Dental LLC|14 Pier Road||INVOICE|Invoice No: Q-1|Bill to: Birch Inc|Total $9.00",
                2,
            ),
            (
                "County Office|2 Civic Square|Albany, NY 12207||Tom Avery|5 Oak Lane|Dayton, OH 45402||Your licence is renewed.",
                3,
            ),
            (
                "Summit Bank|Account Statement|Account holder: Tom Avery|Opening balance $1.00|Closing balance $2.00",
                3,
            ),
            ("Quayside Dental LLC|Balance sheet|Cash\t$4.00", 2),
            ("Notice of penalty||Reference 31-4159265", 2),
        ] {
            for (page_count, page_number) in [(2, 1), (2, 2), (31, 16)] {
                let mut pages = vec![FILLER; page_count];
                pages[usize::from(page_number == 1)] = BILL;
                pages[page_number - 1] = page;
                let verdict = match_pages(&pages);
                let others = verdict.find_other_clients(Some(1));
                assert!(others.contains_key(&expected_id), "page {page_number}: {page}");
                assert!(verdict.decision.is_err(), "page {page_number}: {page}");
            }
        }
    }

    #[test]
    fn a_second_document_on_the_same_page_is_found() {
        for second in [
            "Birch Inc|INVOICE|Bill To:|Quayside Dental LLC|14 Pier Road||Total $9.00",
            "Form 1099-NEC|RECIPIENT'S name|Quayside Dental LLC",
            "LEASE AGREEMENT|This Agreement is made between Birch LLC and Quayside Dental LLC.",
        ] {
            let verdict = match_pages(&[&format!("{BILL}|||{second}")]);
            assert!(verdict.find_other_clients(Some(1)).contains_key(&2), "{second}");
        }
    }

    #[test]
    fn counterparties_and_mentions_do_not_own_a_page() {
        let bill_from_client =
            BILL.replace("Apex Inc|1 Mill Road", "Quayside Dental LLC|14 Pier Road");
        let bill_with_contact = BILL.replace("Bill To:|", "Bill To:|Tom Avery|");
        let statement = "Summit Bank|Account Statement|Account holder: Wrenfield Haulage Inc|Opening balance $1.00|Closing balance $2.00";
        for pages in [
            [&*bill_from_client, "Quayside Dental LLC|14 Pier Road|EIN 31-4159265|Page 2 of 2"],
            [
                &*bill_from_client,
                "TERMS OF CONTRACT|This agreement is between Quayside Dental LLC and its customer.",
            ],
            [statement, "2026-03-04\tQuayside Dental LLC\t$40.00|2026-03-05\tTom Avery\t$7.00"],
            [BILL, "Work log||Day one|Day two|Delivered a crate to Tom Avery on Monday."],
            [&*bill_with_contact, &*bill_with_contact],
        ] {
            assert!(match_pages(&pages).find_other_clients(Some(1)).is_empty(), "{pages:?}");
        }
    }
}
