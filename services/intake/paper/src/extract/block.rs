//! The lines under an addressee's name, which may show that the paper is someone else's.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Extraction, Party, Role,
    address::is_address,
    locale::pattern,
    names::name_in,
    sheet::{Found, Sheet, Span},
};
use crate::{
    matching::{has_legal_form, is_department},
    words::{is_among, tokens},
};

static TAX_ID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)^(?:tax id|f?ein|tin|ssn)[a-z #:]{0,10}(\d{2}-\d{7}|\d{3}-\d{2}-\d{4})\b")
});
/// A line that starts so names whom the post goes through, or adds to the name above.
const IN_CARE: [&str; 9] =
    ["c/o", "care of", "attn", "attention", "fao", "z.h", "dba", "d/b/a", "t/a"];
const BODIES: &str = "trust foundation fund plan scheme estate association";
/// Of a name whose role is a guess: too low to file on by itself.
const UNSURE: f32 = 0.7;

fn is_body(name: &str) -> bool {
    has_legal_form(name) || tokens(name).last().is_some_and(|it| is_among(&it.plain, BODIES))
}

/// Reads the block of the first subject, if its name has an address under it.
pub fn read(sheet: &Sheet, extraction: &mut Extraction) {
    let Some(party) = extraction.parties.iter_mut().find(|it| it.role == Role::Subject) else {
        return;
    };
    let heads = sheet.first_page_cells().filter(|cell| sheet.text(cell).ends_with(&party.name));
    let Some((lines, address)) = heads.take(5).find_map(|head| {
        let lines: Vec<_> = sheet.below(&head, 0.9).take(6).collect();
        let address = lines.iter().take(4).position(|it| is_address(sheet.text(it)))?;
        Some((lines, address))
    }) else {
        return;
    };
    party.has_address = true;
    let stated = lines.iter().find_map(|it| Some(TAX_ID.captures(sheet.text(it))?[1].to_owned()));
    party.tax_id = party.tax_id.take().or(stated);

    let Some(other) = other_name(sheet, &party.name, &lines[..address]) else { return };
    let first = Party { confidence: party.confidence.min(UNSURE), tax_id: None, ..party.clone() };
    let field = extraction.fields.iter_mut().find(|it| it.value == first.name);
    if is_body(&first.name) {
        // Two bodies, or one long name: a person must tell which.
        party.confidence = first.confidence;
        field.into_iter().for_each(|it| it.confidence = first.confidence);
        extraction.parties.push(Party { name: other.value, ..first });
    } else {
        party.name.clone_from(&other.value);
        if let Some(field) = field {
            *field = other.with_confidence(field.confidence).into_field(&field.name);
        }
        extraction.parties.extend((!is_department(&first.name)).then_some(first));
    }
}

/// The firm under the name of a person or a department, or a second firm.
fn other_name(sheet: &Sheet, first: &str, lines: &[Span]) -> Option<Found<String>> {
    let is_own = |line: &&Span| {
        let text = sheet.text(line).to_lowercase();
        !IN_CARE.iter().any(|mark| text.starts_with(mark))
    };
    let mut names = lines.iter().take_while(is_own).filter_map(|line| name_in(sheet, line));
    names.find(|it| {
        it.value != first
            && (is_body(&it.value) || is_department(first) && !is_department(&it.value))
    })
}
