//! Matching a document, and deciding where it goes: by the rule for tools, freely for people.

use chancery_paper::matching::Verdict;
use chancery_proto::intake::*;
use chancery_runtime::{Call, Error, Result, store::Db};

use crate::{
    Intake,
    derivation::{Change, apply_change},
    document::{Record, check_correction, rounded, shown_fields},
    filing,
    matching::MatchContext,
    store::{
        accuracy, aliases,
        documents::{self, Access},
    },
};

const MOST_CANDIDATES: usize = 5;

/// Matches against the current clients. The returned record is not saved.
async fn evaluate_match(
    db: &Db,
    record: &Record,
    context: &MatchContext,
) -> Result<(Record, Verdict)> {
    let (extraction, _) = documents::extraction(db, record).await?;
    let (mut record, verdict) = (record.clone(), context.match_clients(&extraction));
    record.take_verdict(&verdict, extraction.doubt.is_some());
    Ok((record, verdict))
}

impl Intake {
    async fn prepare_decision(&self, call: &Call, id: i64, access: Access) -> Result<MatchContext> {
        self.load_match_context(&self.open_with_access(call, id, access).await?).await
    }

    pub(super) async fn match_client(
        &self,
        call: &Call,
        request: MatchClientRequest,
    ) -> Result<MatchClientResponse> {
        let stored = self.open_with_access(call, request.document_id, Access::Match).await?;
        let context = self.load_match_context(&stored).await?;
        let (record, verdict) = evaluate_match(&self.store, &stored, &context).await?;
        let (person, roster) = (&call.caller().person, &context.clients.roster);
        let sees = |id| person.sees(Some(id));
        let destination = record.get_destination_for(person);
        let name = |id| roster.client(id).map(|client| client.name.clone()).unwrap_or_default();
        let visible = verdict.candidates.into_iter().filter(|candidate| sees(candidate.client_id));
        let mut candidates: Vec<_> = visible
            .map(|mut candidate| {
                if candidate.look_alike_ids.iter().any(|id| sees(*id)) {
                    let reason = "It needs a second identifier, such as the tax id or the address.";
                    candidate.reasons.push(reason.into());
                }
                Candidate {
                    client_id: candidate.client_id,
                    name: name(candidate.client_id),
                    confidence: rounded(candidate.confidence, 2),
                    reasons: candidate.reasons,
                }
            })
            .collect();
        if let Some(client_id) = record.stated_id.filter(|id| sees(*id)) {
            let position = candidates.iter().position(|it| it.client_id == client_id);
            let mut stated = position.map_or_else(
                || Candidate { client_id, name: name(client_id), ..Default::default() },
                |it| candidates.remove(it),
            );
            stated.reasons.push("It was sent for this client.".into());
            candidates.insert(
                if destination.is_ok() { 0 } else { position.unwrap_or(candidates.len()) },
                stated,
            );
        }
        candidates.truncate(MOST_CANDIDATES);
        let recommendation =
            if destination.is_ok() { Recommendation::File } else { Recommendation::Review };
        Ok(MatchClientResponse {
            recommendation: recommendation.into(),
            reason: destination.err(),
            candidates,
        })
    }

    pub(super) async fn file_document(
        &self,
        call: &Call,
        request: FileDocumentRequest,
    ) -> Result<FileDocumentResponse> {
        let FileDocumentRequest { document_id, client_id, tax_year, open_item_id, .. } = request;
        let context = self.prepare_decision(call, document_id, Access::Match).await?;
        call.resolve_client(&client_id.to_string()).await?;
        self.store.write(call, async move |transaction, call| {
            let mut record = documents::get_with_access(transaction, call, document_id, Access::Match).await?;
            record.check_version(request.expected_version)?;
            if record.client_id != Some(client_id) {
                if !record.is_waiting() {
                    return Err(record.wrong_status("Only a person can move it; send_to_review asks one to."));
                }
                let (matched, _) = evaluate_match(transaction, &record, &context).await?;
                let destination = matched.get_destination_for(&call.caller().person);
                if destination != Ok(client_id) {
                    let why = destination.err().unwrap_or_else(|| "It does not match that client.".into());
                    return Err(Error::precondition("BELOW_FILING_RULE", format!("The document cannot be filed there by a tool. {why} Use send_to_review, and a person will file it.")));
                }
            }
            let change = Change::Filed { client_id, tax_year, open_item_id, by_person: false };
            let effects = apply_change(transaction, &mut record, &context, change).await?;
            call.concerns(document_id, Some(client_id));
            Ok(FileDocumentResponse {
                document: Some(record.shown(call, &context.clients.roster)),
                closed_item_id: effects.closed_item_id,
            })
        })
        .await
    }

    pub(super) async fn place_document(
        &self,
        call: &Call,
        request: PlaceDocumentRequest,
    ) -> Result<PlaceDocumentResponse> {
        let PlaceDocumentRequest { document_id, tax_year, open_item_id, expected_version, .. } =
            request;
        let context = self.prepare_decision(call, document_id, Access::Content).await?;
        let client_id = call
            .resolve_client(&request.client)
            .await?
            .ok_or_else(|| Error::invalid("`client` cannot be blank."))?;
        self.store
            .write(call, async move |transaction, call| {
                let mut record = documents::get(transaction, call, document_id).await?;
                record.check_version(expected_version)?;
                let change = Change::Filed { client_id, tax_year, open_item_id, by_person: true };
                let effects = apply_change(transaction, &mut record, &context, change).await?;
                call.concerns(document_id, Some(client_id));
                Ok(PlaceDocumentResponse {
                    document: Some(record.shown(call, &context.clients.roster)),
                    learnt_alias: effects.learned_alias,
                    closed_item_id: effects.closed_item_id,
                    unfiled_document_ids: effects.unfiled_document_ids,
                })
            })
            .await
    }

    pub(super) async fn send_to_review(
        &self,
        call: &Call,
        request: SendToReviewRequest,
    ) -> Result<SendToReviewResponse> {
        let SendToReviewRequest { document_id, reason, expected_version, .. } = request;
        let context = self.prepare_decision(call, document_id, Access::Match).await?;
        self.store
            .write(call, async move |transaction, call| {
                let mut record =
                    documents::get_with_access(transaction, call, document_id, Access::Match)
                        .await?;
                record.check_version(expected_version)?;
                if record.status == Status::Rejected {
                    return Err(record.wrong_status("A person has decided on it."));
                }
                let change = Change::Unfiled { status: Status::Review, reason };
                apply_change(transaction, &mut record, &context, change).await?;
                Ok(SendToReviewResponse {
                    document: Some(record.shown(call, &context.clients.roster)),
                })
            })
            .await
    }

    pub(super) async fn reject_document(
        &self,
        call: &Call,
        request: RejectDocumentRequest,
    ) -> Result<RejectDocumentResponse> {
        let RejectDocumentRequest { document_id, reason, expected_version, .. } = request;
        let reason = if reason.trim().is_empty() { "A person rejected it.".into() } else { reason };
        let context = self.prepare_decision(call, document_id, Access::Content).await?;
        self.store
            .write(call, async move |transaction, call| {
                let mut record = documents::get(transaction, call, document_id).await?;
                record.check_version(expected_version)?;
                let change = Change::Unfiled { status: Status::Rejected, reason };
                let effects = apply_change(transaction, &mut record, &context, change).await?;
                Ok(RejectDocumentResponse {
                    document: Some(record.shown(call, &context.clients.roster)),
                    unfiled_document_ids: effects.unfiled_document_ids,
                })
            })
            .await
    }

    pub(super) async fn restore_document(
        &self,
        call: &Call,
        request: RestoreDocumentRequest,
    ) -> Result<RestoreDocumentResponse> {
        self.open(call, request.document_id).await?;
        let roster = self.roster().await?;
        self.store
            .write(call, async move |transaction, call| {
                let mut record = documents::get(transaction, call, request.document_id).await?;
                record.check_version(request.expected_version)?;
                if record.status != Status::Rejected {
                    return Err(record.wrong_status("Only a rejected document can be restored."));
                }
                filing::restore(transaction, &mut record, "A person restored it.").await?;
                Ok(RestoreDocumentResponse { document: Some(record.shown(call, &roster)) })
            })
            .await
    }

    pub(super) async fn correct_document(
        &self,
        call: &Call,
        request: CorrectDocumentRequest,
    ) -> Result<CorrectDocumentResponse> {
        let CorrectDocumentRequest { document_id, field, values, expected_version, .. } = request;
        let mut requested = request.corrections;
        requested.extend((!field.is_empty()).then_some(Correction { field, values }));
        if requested.is_empty() {
            return Err(Error::invalid("`field` or `corrections` is required."));
        }
        let context = self.prepare_decision(call, document_id, Access::Content).await?;
        self.store
            .write(call, async move |transaction, call| {
                let mut record = documents::get(transaction, call, document_id).await?;
                record.check_version(expected_version)?;
                let (previous, mut corrections) =
                    documents::extraction(transaction, &record).await?;
                let corrects_year =
                    requested.iter().any(|correction| correction.field == "tax_year");
                for Correction { field, values } in requested {
                    check_correction(previous.kind, &field, &values)?;
                    corrections.insert(field, values);
                }
                documents::keep_corrections(transaction, &record, &corrections).await?;
                accuracy::note_correction(transaction, record.id).await?;

                let (corrected, _) = documents::extraction(transaction, &record).await?;
                record
                    .tax_year
                    .take_if(|_| corrects_year || previous.tax_year() != corrected.tax_year());
                if record.remark == previous.doubt {
                    record.remark.clone_from(&corrected.doubt);
                }
                record.take_fields(&corrected);
                let change = Change::Corrected { previous: &previous };
                apply_change(transaction, &mut record, &context, change).await?;
                call.record_clients(record.list_client_ids());
                Ok(CorrectDocumentResponse {
                    fields: shown_fields(corrected),
                    version: record.version,
                    status: record.status.into(),
                })
            })
            .await
    }

    pub(super) async fn delete_document(
        &self,
        call: &Call,
        request: DeleteDocumentRequest,
    ) -> Result<DeleteDocumentResponse> {
        let deleted = self.store.write(call, async move |transaction, call| {
            let record = documents::get(transaction, call, request.document_id).await?;
            record.check_version(request.expected_version)?;
            if let Some(alias) = aliases::find_by_document(transaction, record.id).await? {
                filing::withdraw_alias(transaction, &alias).await?;
            }
            filing::release(transaction, record.id).await?;
            documents::delete(transaction, &record).await.map(|()| DeleteDocumentResponse {})
        });
        let deleted = deleted.await?;
        // If this fails, the sweeper tries again by itself.
        let _ = self.sweeper.run_now().await;
        Ok(deleted)
    }
}
