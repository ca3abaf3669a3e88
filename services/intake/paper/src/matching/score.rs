//! Turns the evidence for a client into a confidence and its reasons.

use super::{
    ALIKE, Candidate,
    evidence::{Evidence, Resemblance},
    name::has_legal_form,
    roster::{Client, Identifier, Roster},
};
use crate::{
    extract::{Extraction, Kind, Party},
    words::{has_digit, squash},
};

/// The most that a client scores who must not be filed to, yet must keep any other from being filed to.
const BLOCKING: f32 = 0.85;
const HIGHEST: f32 = 0.99;

impl Roster {
    pub(super) fn score(
        &self,
        client: &Client,
        evidence: &Evidence,
        extraction: &Extraction,
    ) -> Candidate {
        let mut reasons = Vec::new();
        let is_sender = evidence.sender.is_some_and(|Resemblance { likeness, .. }| {
            likeness > 0.7 && evidence.subject.is_none_or(|it| it.likeness < likeness)
        });

        let mut confidence = match evidence.subject.filter(|_| !is_sender) {
            Some(Resemblance { party, likeness, .. }) => {
                let role = match extraction.kind {
                    Kind::Contract => "is a party to it",
                    Kind::BankStatement => "holds the account",
                    _ => "is whom it is made out to",
                };
                reasons.push(format!(
                    "\"{}\" {role}, and that is {} the client's name.",
                    party.name,
                    if likeness > 0.9 { "exactly" } else { "somewhat like" }
                ));
                as_subject(client, evidence, party, likeness, extraction.kind, &mut reasons)
            }
            None if is_sender => {
                reasons.push("The client is its sender, not its recipient.".into());
                0.6
            }
            None => {
                0.35 * f32::from(evidence.is_mentioned)
                    + if evidence.has_own_number() {
                        0.4
                    } else if evidence.identifiers.is_empty() {
                        0.0
                    } else {
                        0.2
                    }
            }
        };
        if evidence.is_mentioned && reasons.is_empty() {
            reasons.push("The client's name is mentioned in it.".into());
        }
        // A contract's parties are not always found, and one between two clients is for a person to file.
        if extraction.kind == Kind::Contract
            && (evidence.is_mentioned
                || evidence.subject.is_some_and(|it| {
                    it.likeness >= ALIKE
                        && extraction.parties.len() > 1
                        && !self.knows(&it.party.name)
                }))
        {
            confidence = confidence.max(BLOCKING);
        }
        reasons.extend(evidence.identifiers.keys().map(|kind| {
            match kind {
                Identifier::TaxId => "It shows the client's tax id.",
                Identifier::Account => "It shows the client's account number.",
                Identifier::Address => "It shows the client's address.",
                Identifier::Contact => "It names one of the client's contacts.",
            }
            .to_owned()
        }));
        Candidate {
            client_id: client.id,
            confidence: (confidence.min(HIGHEST) * 100.0).round() / 100.0,
            reasons,
            is_sender,
            is_bystander: is_sender || evidence.is_mentioned && evidence.subject.is_none(),
            is_archived: client.is_archived,
            matched_name: evidence
                .subject
                .map(|subject| self.name_texts[subject.name_index].clone()),
            look_alike_ids: Vec::new(),
        }
    }
}

fn as_subject(
    client: &Client,
    evidence: &Evidence,
    party: &Party,
    likeness: f32,
    kind: Kind,
    reasons: &mut Vec<String>,
) -> f32 {
    let (own, stated) =
        (squash(&client.tax_id), party.tax_id.as_deref().map(squash).unwrap_or_default());
    // Only numbers of one scheme can contradict each other.
    let is_comparable = stated.len() == 4 && own.len() == 9
        || stated.len() == own.len()
            && (stated.len() == 9 && !stated.contains(char::is_alphabetic)
                || stated
                    .get(..2)
                    .is_some_and(|it| it.starts_with(char::is_alphabetic) && own.starts_with(it)));
    if is_comparable && !own.ends_with(&stated) {
        reasons.push("Its tax id is not the client's.".into());
        return likeness.min(0.5);
    }
    let sole = evidence.identifiers.values().filter(|sharers| sharers.is_empty()).count()
        + usize::from(is_comparable && stated.len() == 4);
    let has_own_number = evidence.has_own_number();
    if !has_own_number && let Some(doubt) = namesake_doubt(client, party, evidence) {
        reasons.push(doubt.into());
        return likeness.min(0.8);
    }
    match likeness {
        // A name whose role is only a guess needs more.
        0.9..
            if party.confidence < 0.78 && (sole == 0 || kind != Kind::Other && !has_own_number) =>
        {
            BLOCKING
        }
        0.9.. => 0.9 + (likeness - 0.9) / 2.0 + 0.03 * sole as f32,
        0.55.. if party.confidence >= 0.78 && (has_own_number || likeness >= 0.74 && sole >= 2) => {
            0.9
        }
        _ => (likeness * 0.9 + 0.05 * sole as f32).min(0.8),
    }
}

/// People share names with each other, and with their firms.
fn namesake_doubt(client: &Client, party: &Party, evidence: &Evidence) -> Option<&'static str> {
    let is_social_security_number = client.tax_id.split('-').map(str::len).eq([3, 2, 4]);
    if has_legal_form(&client.name) {
        None
    } else if has_legal_form(&party.name) && is_social_security_number {
        Some("It names a firm, and the client is a person.")
    } else {
        (party.has_address && has_digit(&client.address) && evidence.identifiers.is_empty())
            .then_some("Its address is not the client's.")
    }
}
