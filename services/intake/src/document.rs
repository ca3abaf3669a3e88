//! A document's record, who may see how much of it, and what becomes of it.

use std::{collections::BTreeMap, time::Duration};

use chancery_paper::{
    extract::{AMOUNT_FIELDS, Extraction, Field, Kind, Party, Role},
    matching::{Roster, Verdict, apply_filing_rule},
};
use chancery_proto::intake::{self, DocType, Document, DownloadDocumentRequest, Status};
use chancery_runtime::{
    Call, Error, Result,
    access::Person,
    clock,
    text::{quote, word},
};

use crate::match_summary::{MatchSummary, find_other_clients};

const NEEDS_PERSON_REASON: &str = "It needs a person.";
const PREVIOUS_MATCH_REASON: &str = "It matched another client earlier, so it needs a person.";
pub const LINK_LIFETIME: Duration = Duration::from_secs(3600);
/// A client who scores this much, and about as much as any other, may well be the document's.
const SUSPECT_FROM: f32 = 0.5;
const SUSPECT_WITHIN: f32 = 0.15;

#[derive(Clone, Default)]
pub struct Record {
    pub id: i64,
    pub status: Status,
    pub client_id: Option<i64>,
    pub stated_id: Option<i64>,
    pub likely_id: Option<i64>,
    pub suspects: Vec<i64>,
    pub case_id: Option<i64>,
    pub uploader_id: i64,
    pub is_held: bool,
    /// No tool may file it.
    pub needs_person: bool,
    pub doc_type: DocType,
    pub tax_year: Option<i64>,
    pub page_count: i64,
    pub size: i64,
    pub received_at: i64,
    pub blob: String,
    pub fingerprint: Option<String>,
    pub filename: String,
    pub reason: Option<String>,
    /// What could not be read, or is inconsistent.
    pub remark: Option<String>,
    pub version: i64,
    /// `None` until every page has been checked.
    pub match_summary: Option<MatchSummary>,
    /// The `ClientSnapshot::revision` of the latest match; empty if there is none.
    pub match_revision: String,
    /// The learned alias by which the filing rule filed it.
    pub filed_by_alias: Option<String>,
    pub duplicate_of: Option<i64>,
}

/// Values by field; `doc_type` is one too.
pub type Corrections = BTreeMap<String, Vec<String>>;

pub fn doc_type(kind: Kind) -> DocType {
    DocType::from_str_name(&format!("DOC_TYPE_{}", kind.name().to_uppercase())).unwrap_or_default()
}

pub fn missing(id: i64) -> Error {
    Error::not_found(format!(
        "Document {id} was not found. list_inbox and list_documents give the ids."
    ))
}

impl Record {
    /// The client that its audit events name.
    pub fn concerned(&self) -> Option<i64> {
        self.client_id.or(self.stated_id).or(self.likely_id)
    }

    /// Every client whose data it may hold.
    pub fn list_client_ids(&self) -> Vec<i64> {
        let unfiled_ids = [self.stated_id, self.likely_id].map(|id| self.client_id.or(id));
        let page_owner_ids = self.match_summary.iter().flat_map(|summary| &summary.client_ids);
        unfiled_ids.into_iter().flatten().chain(page_owner_ids.copied()).collect()
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.status, Status::Inbox | Status::Review)
    }

    /// Whether `person` may see more than its name and status. The store's queries select the
    /// documents that they may see at all.
    pub fn is_open_to(&self, person: &Person) -> bool {
        let sees = |client_id: &i64| person.sees(Some(*client_id));
        if self.status == Status::Filed {
            return self.client_id.as_ref().is_some_and(sees);
        }
        if person.sees_everything() {
            return true;
        }
        // Until its pages have been checked, it may be any client's.
        let Some(MatchSummary { client_ids, .. }) = &self.match_summary else { return false };
        let is_own = self.is_unassigned_upload_of(person)
            && (self.suspects.is_empty() || self.suspects.iter().any(sees));
        client_ids.iter().chain(&self.likely_id).all(sees)
            && (self.stated_id.as_ref().is_some_and(sees)
                || self.likely_id.is_some()
                || client_ids.len() > 1
                || is_own)
    }

    /// Its status, reason and match must not tell this uploader whether it names a hidden client.
    pub fn is_unassigned_upload_of(&self, person: &Person) -> bool {
        self.uploader_id == person.user.id
            && self.stated_id.is_none()
            && self.is_waiting_or_rejected()
    }

    fn is_waiting_or_rejected(&self) -> bool {
        self.is_waiting() || self.status == Status::Rejected
    }

    pub fn check_version(&self, expected_version: Option<i64>) -> Result<()> {
        match expected_version.filter(|expected| *expected != self.version) {
            Some(expected) => Err(Error::version_conflict("document", expected, self.version)),
            None => Ok(()),
        }
    }

    /// The remark and the duplicate warning.
    pub fn format_note(&self) -> Option<String> {
        let duplicate = self.duplicate_of.map(|id| {
            format!(
                "It may be a duplicate of document {id}, which has the same number, date and total."
            )
        });
        join_sentences([self.remark.clone(), duplicate])
    }

    fn format_reason_for(&self, person: &Person) -> Option<String> {
        if !self.is_waiting_or_rejected() {
            return None;
        }
        self.get_destination_for(person).err().or_else(|| self.reason.clone())
    }

    pub fn shown(&self, call: &Call, roster: &Roster) -> Document {
        let person = &call.caller().person;
        let name_and_status = Document {
            document_id: self.id,
            filename: self.filename.clone(),
            status: self.status.into(),
            ..Document::default()
        };
        if !self.is_open_to(person) {
            let reason =
                self.format_reason_for(person).filter(|_| self.is_unassigned_upload_of(person));
            return Document { reason, ..name_and_status };
        }
        let is_read = self.status != Status::Reading;
        Document {
            reason: join_sentences([self.format_reason_for(person), self.format_note()]),
            version: Some(self.version),
            client_id: self.client_id,
            client_name: self
                .client_id
                .and_then(|id| roster.client(id))
                .map(|client| client.name.clone()),
            case_id: self.case_id,
            doc_type: is_read.then_some(self.doc_type.into()),
            tax_year: self.tax_year.map(|year| year as i32),
            pages: is_read.then_some(self.page_count as i32),
            received_at: Some(clock::timestamp(self.received_at)),
            link: Some(
                call.link(
                    "download",
                    &DownloadDocumentRequest { document_id: self.id },
                    LINK_LIFETIME,
                )
                .0,
            ),
            ..name_and_status
        }
    }

    pub fn take_fields(&mut self, extraction: &Extraction) {
        (self.doc_type, self.fingerprint) = (doc_type(extraction.kind), extraction.fingerprint());
        if self.status != Status::Filed || self.tax_year.is_none() {
            self.tax_year = extraction.tax_year().map(i64::from);
        }
    }

    pub fn take_verdict(&mut self, verdict: &Verdict, has_doubt: bool) {
        let best = verdict.candidates.first().map_or(0.0, |it| it.confidence);
        let suspects = verdict
            .candidates
            .iter()
            .filter(|it| it.confidence >= SUSPECT_FROM && best - it.confidence < SUSPECT_WITHIN);
        (self.suspects, self.likely_id) =
            (suspects.map(|it| it.client_id).collect(), verdict.decision.ok());
        let mut summary = MatchSummary::new(verdict, has_doubt, self.stated_id, self.page_count);
        if self.client_id.is_some() {
            summary.client_ids = find_other_clients(verdict, self.client_id).into_keys().collect();
        } else if let Some(previous) = &self.match_summary {
            // Renaming a client or removing an identifier does not change whose pages these are.
            let is_unmatched =
                |id: &i64| !summary.client_ids.contains(id) && summary.destination != Ok(*id);
            if previous.client_ids.iter().any(is_unmatched) {
                summary.client_ids.retain(|id| !previous.client_ids.contains(id));
                summary.client_ids.extend(&previous.client_ids);
                if summary.destination.is_ok() {
                    summary.destination = Err(PREVIOUS_MATCH_REASON.into());
                }
            }
        }
        self.match_summary = Some(summary);
    }

    /// Restricts access to it until the rematch job has matched it again.
    pub fn invalidate_match(&mut self) {
        (self.match_summary, self.likely_id, self.match_revision) = (None, None, String::new());
    }

    /// The one client that it may be filed to without a person, or why there is none.
    pub fn get_destination(&self) -> Result<i64, String> {
        let is_blocked_duplicate = self.duplicate_of.is_some() && self.client_id.is_none();
        match &self.match_summary {
            Some(summary) if !self.needs_person && !is_blocked_duplicate => {
                summary.destination.clone()
            }
            Some(_) if !self.needs_person => Err(NEEDS_PERSON_REASON.into()),
            _ => Err(self.reason.clone().unwrap_or_else(|| NEEDS_PERSON_REASON.into())),
        }
    }

    /// The same, with the reason that the rule would give if the clients hidden from `person` did
    /// not exist.
    pub fn get_destination_for(&self, person: &Person) -> Result<i64, String> {
        let (destination, sees) = (self.get_destination(), |id| person.sees(Some(id)));
        let Some(summary) = &self.match_summary else {
            return if self.is_open_to(person) {
                destination
            } else {
                Err(NEEDS_PERSON_REASON.into())
            };
        };
        let is_independent_of_hidden_clients = match destination {
            Ok(client_id) => sees(client_id),
            Err(_) => {
                self.needs_person
                    || self.stated_id.is_some()
                    || self.page_count == 0
                    || summary.client_ids.len() > 1
            }
        };
        if is_independent_of_hidden_clients
            && self.is_open_to(person)
            && summary.client_ids.iter().all(|id| sees(*id))
        {
            return destination;
        }
        apply_filing_rule(&summary.candidates, summary.has_doubt, sees)
            .and(Err(NEEDS_PERSON_REASON))
            .map_err(str::to_owned)
    }

    pub fn file_to(&mut self, client_id: i64) {
        let former_id = self.client_id.or(self.stated_id).or(self.likely_id);
        self.duplicate_of.take_if(|_| former_id != Some(client_id));
        // A case belongs to the client that the document came for.
        self.case_id.take_if(|_| {
            self.client_id.or(self.stated_id).is_some_and(|former| former != client_id)
        });
        (self.status, self.client_id, self.reason, self.needs_person) =
            (Status::Filed, Some(client_id), None, false);
    }

    /// It stays in the inbox of the client's team.
    pub fn unfile(&mut self, status: Status, reason: String) {
        self.stated_id = self.client_id.or(self.stated_id);
        self.withdraw_filing(reason);
        self.status = status;
    }

    /// Sends it to review as if it had never been filed, so the client's team gains no access from that.
    pub fn withdraw_filing(&mut self, reason: String) {
        (self.client_id, self.filed_by_alias) = (None, None);
        (self.status, self.reason, self.needs_person) = (Status::Review, Some(reason), true);
    }

    pub fn wrong_status(&self, advice: &str) -> Error {
        Error::precondition(
            "DOCUMENT_STATUS",
            format!(
                "The status of document {} is `{}`. {advice}",
                self.id,
                word(self.status.as_str_name())
            ),
        )
    }
}

fn join_sentences(sentences: [Option<String>; 2]) -> Option<String> {
    sentences.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
}

pub fn corrected(mut extraction: Extraction, corrections: &Corrections) -> Extraction {
    for (name, values) in corrections {
        if name == "doc_type" {
            (extraction.kind, extraction.kind_confidence) =
                (values.first().and_then(|it| Kind::named(it)).unwrap_or_default(), 1.0);
            continue;
        }
        let (page, area) =
            extraction.field(name).map_or((1, None), |field| (field.page, field.area));
        let position = extraction
            .fields
            .iter()
            .position(|field| field.name == *name)
            .unwrap_or(extraction.fields.len());
        extraction.fields.retain(|field| field.name != *name);
        extraction.fields.splice(
            position..position,
            values.iter().map(|value| Field {
                name: name.clone(),
                value: value.clone(),
                confidence: 1.0,
                page,
                area,
            }),
        );
        if ["recipient", "account_holder", "party"].contains(&name.as_str()) {
            extraction.cast_parties();
            extraction.doubt = None;
        } else if ["issuer", "bank"].contains(&name.as_str()) {
            extraction.parties.retain(|party| party.role != Role::Sender);
            let senders = values.iter().map(|value| Party::new(Role::Sender, value.clone(), 1.0));
            extraction.parties.extend(senders);
        } else if name == "recipient_tax_id_last4" {
            extraction.cast_parties();
        }
    }
    extraction
}

pub fn check_correction(kind: Kind, field: &str, values: &[String]) -> Result<()> {
    let is_known = ["doc_type", "tax_year"].contains(&field)
        || kind.fields().any(|known| known == field)
        || kind.is_bill() && field == "order_number";
    if !is_known {
        let fields: Vec<_> = kind.fields().collect();
        return Err(Error::invalid(format!(
            "A document of type {} has no field {}. Use doc_type, tax_year or one of: {}.",
            kind.name(),
            quote(field),
            fields.join(", ")
        )));
    }
    if values.len() > 1 && field != "party" || values.is_empty() && field == "doc_type" {
        return Err(Error::invalid(format!("`{field}` takes one value.")));
    }
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let is_amount =
        |text: &str| text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(is_digits);
    let wanted = values.iter().find_map(|value| match field {
        "doc_type" if Kind::named(value).is_none() => {
            Some(format!("one of {}", Kind::all().map(Kind::name).collect::<Vec<_>>().join(", ")))
        }
        "tax_year" if value.len() != 4 || !is_digits(value) => Some("a year".into()),
        _ if AMOUNT_FIELDS.contains(&field) && !is_amount(value) => {
            Some("an amount such as 1234.56".into())
        }
        _ if (field.ends_with("date") || field.starts_with("period"))
            && value
                .parse::<jiff::civil::Date>()
                .ok()
                .is_none_or(|day| day.to_string() != *value) =>
        {
            Some("a date as YYYY-MM-DD".into())
        }
        _ => None,
    });
    wanted.map_or(Ok(()), |wanted| Err(Error::invalid(format!("`{field}` must be {wanted}."))))
}

/// To two decimals, or four for a place, without the noise of widening.
pub fn rounded(number: f32, places: i32) -> f64 {
    (f64::from(number) * 10_f64.powi(places)).round() / 10_f64.powi(places)
}

pub fn shown_fields(extraction: Extraction) -> Vec<intake::Field> {
    let fields =
        extraction.fields.into_iter().map(|Field { name, value, confidence, page, area }| {
            intake::Field {
                name,
                value,
                confidence: rounded(confidence, 2),
                page: page as i32,
                area: area.into_iter().flatten().map(|share| rounded(share, 4)).collect(),
            }
        });
    fields.collect()
}
