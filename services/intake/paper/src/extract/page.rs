//! Extracts the parties of one page from its stored text, as if the page were a whole document.

use jiff::civil::Date;

use super::{
    Extraction, Kind, Party, Role, contract, extract_sheet, kind::title_in, labels::Meaning,
    names::name_after, sheet::Sheet, tax_form,
};
use crate::{layout::Page, matching::is_same_name, words::squash};

/// Weaker labels, such as a bare "To", also occur in tables.
const MIN_LABEL_STRENGTH: f32 = 0.93;

pub struct PageExtraction {
    pub extraction: Extraction,
    /// The subjects of further documents on the page, in a format without page breaks.
    pub further_subjects: Vec<Party>,
}

pub fn extract_page(text: &str) -> PageExtraction {
    let pages = [Page::of_lines(text.lines())];
    let sheet = Sheet::new(&pages, 1, false);
    let extraction = extract_sheet(&sheet, None);
    let mut further_subjects = find_repeated_recipients(&sheet);
    further_subjects.extend(find_embedded_subjects(&sheet, &extraction));
    PageExtraction { extraction, further_subjects }
}

/// The unambiguous dates on a page.
pub fn list_dates(text: &str) -> Vec<Date> {
    let pages = [Page::of_lines(text.lines())];
    let sheet = Sheet::new(&pages, 1, false);
    let dates = sheet.cells().flat_map(|cell| sheet.dates(&cell));
    dates.filter(|date| date.confidence > 0.9).map(|date| date.value).collect()
}

/// The subjects of a tax form or a contract that shares the page with a document of another type.
fn find_embedded_subjects(sheet: &Sheet, main: &Extraction) -> Vec<Party> {
    let mut embedded = Extraction::default();
    if main.kind != Kind::TaxForm && tax_form::form_type(sheet).is_some() {
        tax_form::read(sheet, &mut embedded);
    }
    let is_contract_title = |cell| matches!(title_in(sheet, &cell), Some((Kind::Contract, _)));
    if main.kind != Kind::Contract && sheet.cells().any(is_contract_title) {
        contract::read(sheet, &mut embedded);
    }
    embedded.cast_parties();
    let is_main_party =
        |party: &Party| main.parties.iter().any(|known| is_same_name(&party.name, &known.name));
    embedded.parties.retain(|party| party.role == Role::Subject && !is_main_party(party));
    embedded.parties
}

/// The names after each repetition of a recipient label.
fn find_repeated_recipients(sheet: &Sheet) -> Vec<Party> {
    let (mut first_names, mut subjects) = (Vec::<(String, String)>::new(), Vec::new());
    let labels = sheet.labelled(Meaning::Recipient).chain(sheet.labelled(Meaning::Holder));
    for label in labels.filter(|label| label.strength >= MIN_LABEL_STRENGTH) {
        let Some(name) = name_after(sheet, label) else { continue };
        let label_text = squash(sheet.text(&label.span));
        match first_names.iter().find(|(text, _)| *text == label_text) {
            Some((_, first_name)) if *first_name == name.value => {}
            Some(_) => subjects.push(Party::new(Role::Subject, name.value, 0.8)),
            None => first_names.push((label_text, name.value)),
        }
    }
    subjects
}
