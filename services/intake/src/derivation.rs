//! The one path by which a document changes. [`apply_change`] updates the record and everything
//! derived from it (match, access, open items, learned alias, search index) in one transaction.

use chancery_paper::{extract::Extraction, matching::Verdict};
use chancery_proto::intake::Status;
use chancery_runtime::{Result, access::Person, store::Transaction};

use crate::{
    document::Record,
    filing,
    match_summary::{describe_mixed_pages, find_other_clients},
    matching::MatchContext,
    open_items::{self, DocumentFacts},
    store::{accuracy, aliases, documents},
};

pub enum Change<'a> {
    /// The original was read. `previous` is the earlier extraction, if this is a refresh.
    Read {
        uploader: &'a Person,
        previous: Option<&'a Extraction>,
    },
    /// A person corrected fields.
    Corrected {
        previous: &'a Extraction,
    },
    /// Clients or learned aliases changed, or an earlier release did not check every page.
    Rechecked,
    /// The client that it is stated to be for changed.
    Restated {
        client_id: i64,
    },
    /// Unless `by_person`, the caller has checked the filing rule.
    Filed {
        client_id: i64,
        tax_year: Option<i32>,
        open_item_id: Option<i64>,
        by_person: bool,
    },
    Unfiled {
        status: Status,
        reason: String,
    },
}

#[derive(Default)]
pub struct Effects {
    pub closed_item_id: Option<i64>,
    pub learned_alias: Option<String>,
    /// Documents sent to review because this one's learned alias was withdrawn.
    pub unfiled_document_ids: Vec<i64>,
}

/// `record` must have been read in `transaction`. It is updated and saved.
pub async fn apply_change(
    transaction: &Transaction,
    record: &mut Record,
    context: &MatchContext,
    change: Change<'_>,
) -> Result<Effects> {
    let before = documents::reload(transaction, record.id).await?.unwrap_or_else(|| record.clone());
    let (extraction, _) = documents::extraction(transaction, record).await?;
    let verdict = context.match_clients(&extraction);
    let update = Update { transaction, context, before, extraction, verdict };

    update.apply_decision(record, &change).await?;
    if update.has_corrected_parties(&change) {
        // The correction overrides the clients that the previous match found.
        record.match_summary = None;
    }
    update.store_match(record);
    if record.is_waiting() && !record.needs_person {
        update.apply_filing_rule(record, &change).await?;
    }
    let is_filed_by_person = update.is_filed_by_person(record, &change).await?;
    if let Some(summary) = &mut record.match_summary {
        summary.is_filed_by_person = is_filed_by_person;
    }
    let effects = update.update_dependents(record, &change).await?;
    update.save(record, &change).await?;
    Ok(effects)
}

/// Treats the document as if it had been uploaded for `client_id`.
pub async fn restate_client(
    transaction: &Transaction,
    record: &mut Record,
    client_id: i64,
    context: &MatchContext,
) -> Result<()> {
    if record.status == Status::Reading {
        record.stated_id = Some(client_id);
        return documents::update(transaction, record).await;
    }
    apply_change(transaction, record, context, Change::Restated { client_id }).await.map(drop)
}

struct Update<'a> {
    transaction: &'a Transaction,
    context: &'a MatchContext,
    /// As stored before the change.
    before: Record,
    extraction: Extraction,
    verdict: Verdict,
}

impl Update<'_> {
    /// Sets the status and the client, as far as they do not depend on the filing rule.
    async fn apply_decision(&self, record: &mut Record, change: &Change<'_>) -> Result<()> {
        record.duplicate_of.take_if(|_| record.fingerprint != self.before.fingerprint);
        match *change {
            Change::Filed { client_id, tax_year, by_person, .. } => {
                record.tax_year = tax_year.map(i64::from).or(record.tax_year);
                if by_person {
                    record.filed_by_alias = None;
                } else if record.client_id.is_none() {
                    record.filed_by_alias = self.find_matched_alias(record);
                }
                record.file_to(client_id);
            }
            Change::Unfiled { status, ref reason } => record.unfile(status, reason.clone()),
            Change::Restated { client_id } => {
                if record.client_id.is_some_and(|filed_id| filed_id != client_id) {
                    let was_filed_as_stated = record.client_id == record.stated_id;
                    record.unfile(Status::Review, "Its case moved to another client.".into());
                    record.needs_person = !was_filed_as_stated;
                }
                record.stated_id = Some(client_id);
            }
            Change::Read { previous: None, .. } => {
                record.status = if record.is_held { Status::Inbox } else { Status::Review };
            }
            Change::Read { .. } | Change::Corrected { .. } | Change::Rechecked => {
                if let Some(client_id) = record.client_id {
                    self.recheck_filing(record, client_id, change).await?;
                }
            }
        }
        Ok(())
    }

    /// Sends a filed document to review if it no longer belongs to `client_id` alone.
    async fn recheck_filing(
        &self,
        record: &mut Record,
        client_id: i64,
        change: &Change<'_>,
    ) -> Result<()> {
        let mut others = find_other_clients(&self.verdict, Some(client_id));
        if let Some(summary) = &record.match_summary {
            others.retain(|id, _| !summary.client_ids.contains(id));
            record.filed_by_alias =
                record.filed_by_alias.as_ref().and_then(|_| self.find_matched_alias(record));
        } else if accuracy::is_filed_as_on_arrival(self.transaction, record.id).await? {
            record.filed_by_alias = self.find_matched_alias(record);
        } else if !matches!(change, Change::Corrected { .. })
            && let [subject_id] = self.verdict.list_subject_ids()[..]
            && self.verdict.find_other_clients(Some(subject_id)).is_empty()
        {
            // It has one subject, and a person chose to file it to someone else.
            others.remove(&subject_id);
        }

        if let Change::Corrected { previous } = change {
            let lost_match = record.stated_id.is_none()
                && self.verdict.decision.is_err()
                && self.context.match_clients(previous).decision == Ok(client_id)
                && aliases::find_by_document(self.transaction, record.id).await?.is_none();
            if lost_match || !others.is_empty() {
                let reason =
                    "After a correction, it no longer matches the client that it was filed to.";
                record.unfile(Status::Review, reason.into());
            }
        } else if let Some(page_number) = others.values().min() {
            record.withdraw_filing(if self.verdict.decision.is_ok() {
                "It was filed to one client, but its content matches another.".into()
            } else {
                describe_mixed_pages(*page_number)
            });
        }
        Ok(())
    }

    fn has_corrected_parties(&self, change: &Change<'_>) -> bool {
        let Change::Corrected { previous } = change else { return false };
        let names = self.extraction.parties.iter().map(|party| &party.name);
        names.ne(previous.parties.iter().map(|party| &party.name))
    }

    async fn is_filed_by_person(&self, record: &Record, change: &Change<'_>) -> Result<bool> {
        if matches!(change, Change::Filed { by_person: true, .. }) {
            return Ok(true);
        }
        if record.client_id.is_none() || record.client_id != self.before.client_id {
            return Ok(false);
        }
        match &self.before.match_summary {
            Some(summary) => Ok(summary.is_filed_by_person),
            // An earlier release did not record who filed it.
            None => Ok(!accuracy::is_filed_as_on_arrival(self.transaction, record.id).await?),
        }
    }

    fn store_match(&self, record: &mut Record) {
        record.take_verdict(&self.verdict, self.extraction.doubt.is_some());
        record.match_revision.clone_from(&self.context.clients.revision);
    }

    /// Files a waiting document if the rule and `change` allow that, and else sets its reason.
    async fn apply_filing_rule(&self, record: &mut Record, change: &Change<'_>) -> Result<()> {
        if let Ok(client_id) = record.get_destination() {
            record.duplicate_of = documents::same_bill(self.transaction, record, client_id).await?;
        }
        let client_id = match record.get_destination() {
            Ok(client_id) => client_id,
            Err(reason) => {
                record.reason = Some(reason);
                return Ok(());
            }
        };
        let alias = self.find_matched_alias(record);
        if let Some(name) = &alias
            && !aliases::exists(self.transaction, client_id, name).await?
        {
            // The alias was withdrawn after `context` was loaded.
            record.invalidate_match();
            return Ok(());
        }
        let may_file = match change {
            // The status `filed` would tell an uploader without access that the name is a client's.
            Change::Read { uploader, .. } => {
                record.stated_id.is_some() || uploader.sees(Some(client_id))
            }
            Change::Rechecked => match &self.before.match_summary {
                Some(summary) => summary.destination != Ok(client_id),
                None => self.before.likely_id != Some(client_id),
            },
            Change::Restated { .. } => true,
            Change::Corrected { .. } | Change::Filed { .. } | Change::Unfiled { .. } => false,
        };
        let reason = if record.remark.is_some() && record.stated_id.is_none() {
            "Part of it could not be read."
        } else if record.status == Status::Inbox {
            "It was held on arrival, and may be filed."
        } else if may_file {
            record.file_to(client_id);
            record.filed_by_alias = alias;
            self.store_match(record);
            return Ok(());
        } else {
            "It passes the filing rule, and may be filed."
        };
        record.reason = Some(reason.into());
        Ok(())
    }

    /// The learned alias by which the rule selects a client, unless a client was stated.
    fn find_matched_alias(&self, record: &Record) -> Option<String> {
        let client_id = self.verdict.decision.ok().filter(|_| record.stated_id.is_none())?;
        let name = self.verdict.candidates.first()?.matched_name.clone()?;
        self.context.clients.is_learned_alias(client_id, &name).then_some(name)
    }

    async fn update_dependents(&self, record: &Record, change: &Change<'_>) -> Result<Effects> {
        let (transaction, mut effects) = (self.transaction, Effects::default());
        let has_moved = record.client_id != self.before.client_id;
        let previous_extraction = match change {
            Change::Read { previous, .. } => *previous,
            Change::Corrected { previous } => Some(*previous),
            Change::Filed { .. } => Some(&self.extraction),
            _ => None,
        };
        if !has_moved && (record.client_id.is_none() || previous_extraction.is_none()) {
            return Ok(effects);
        }

        let alias = aliases::find_by_document(transaction, record.id).await?;
        let stale_alias = alias.filter(|alias| {
            has_moved || self.extraction.parties.iter().all(|party| party.name != alias.name)
        });
        if let Some(alias) = &stale_alias {
            effects.unfiled_document_ids = filing::withdraw_alias(transaction, alias).await?;
        }
        if has_moved && self.before.client_id.is_some() {
            filing::release(transaction, record.id).await?;
        }
        let Some(client_id) = record.client_id else { return Ok(effects) };

        if matches!(change, Change::Filed { by_person: true, .. }) || stale_alias.is_some() {
            let roster = &self.context.clients.roster;
            effects.learned_alias = filing::find_alias_to_learn(
                &self.extraction,
                &self.verdict,
                roster,
                client_id,
                stale_alias.as_ref(),
            );
            if let Some(name) = &effects.learned_alias {
                aliases::learn(transaction, record.id, client_id, name).await?;
            }
        }

        let first_page = self.context.get_first_page();
        let current = DocumentFacts { record, extraction: &self.extraction, first_page };
        let previous = previous_extraction.filter(|_| !has_moved).map(|extraction| DocumentFacts {
            record: &self.before,
            extraction,
            first_page,
        });
        let chosen_item_id =
            if let Change::Filed { open_item_id, .. } = change { *open_item_id } else { None };
        effects.closed_item_id =
            open_items::update_items(transaction, client_id, current, previous, chosen_item_id)
                .await?;
        Ok(effects)
    }

    async fn save(&self, record: &mut Record, change: &Change<'_>) -> Result<()> {
        let get_decision = |record: &Record| {
            (record.status, record.client_id, record.stated_id, record.doc_type, record.tax_year)
        };
        let is_unchanged = get_decision(record) == get_decision(&self.before)
            && matches!(change, Change::Rechecked | Change::Filed { .. });
        if is_unchanged {
            // Keeps the version that a reviewer holds, and the document's embeddings.
            return documents::save_match(self.transaction, record).await;
        }
        record.version += 1;
        documents::update(self.transaction, record).await
    }
}
