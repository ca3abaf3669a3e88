//! Splits a page at its headings, paragraphs and table rows.

use std::ops::Range;

/// In bytes. About what a small embedding model reads at once.
const LONGEST: usize = 1300;
/// A heading starts a new passage only after this much, so that letterheads stay in one piece.
const SHORTEST: usize = 250;
/// A paragraph's end is a good place to stop after this much.
const ENOUGH: usize = 700;
const LONGEST_HEADING: usize = 70;
const HEADER_ROWS: usize = 2;
const PHRASE_OVERLAP_BYTES: usize = 300;

pub struct Passage<'a> {
    /// A slice of the page.
    pub text: &'a str,
    /// `text` and the next passage, for a phrase that crosses their boundary.
    pub text_with_next: &'a str,
    /// The heading and the table's header rows that it continues under.
    lead: Vec<&'a str>,
}

impl Passage<'_> {
    /// The text to index and embed. `context` describes the document.
    pub fn in_context(&self, context: &str) -> String {
        let parts = [context].into_iter().chain(self.lead.iter().copied()).chain([self.text]);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// The text to index for phrases, which overlaps the start of the next passage.
    pub fn get_phrase_text(&self) -> &str {
        let end = self.text_with_next.floor_char_boundary(self.text.len() + PHRASE_OVERLAP_BYTES);
        &self.text_with_next[..end]
    }
}

pub fn split(page: &str) -> Vec<Passage<'_>> {
    let mut passages = Vec::new();
    let (mut open, mut heading, mut header) = (None::<(Range<usize>, Vec<&str>)>, None, Vec::new());
    let mut previous = "";
    for range in pieces(page) {
        let line = &page[range.clone()];
        let starts_section =
            is_heading(line) && !is_heading(previous) && !is_row(previous) || is_title(line);
        let must_close = open.as_ref().is_some_and(|(so_far, _)| {
            let follows_paragraph = page[so_far.end..range.start].matches('\n').count() > 1
                || ends_sentence(previous) && page[so_far.end..].starts_with('\n');
            let is_near_end = page.len() - so_far.start <= LONGEST;
            range.end - so_far.start > LONGEST
                || so_far.len() >= SHORTEST && starts_section && !is_heading(previous)
                || so_far.len() >= ENOUGH && follows_paragraph && !is_near_end
        });
        passages.extend(open.take_if(|_| must_close));
        if starts_section {
            (heading, header) = (Some(line), Vec::new());
        } else if ends_sentence(line) && !is_row(line) {
            header.clear();
        }
        let lead =
            || heading.filter(|_| !starts_section).into_iter().chain(header.clone()).collect();
        open.get_or_insert_with(|| (range.clone(), lead())).0.end = range.end;
        if is_row(line) && header.len() < HEADER_ROWS && line.len() < SHORTEST {
            header.push(line);
        }
        previous = line;
    }
    let mut passages = passages.into_iter().chain(open).peekable();
    std::iter::from_fn(|| {
        let (range, lead) = passages.next()?;
        let next_end = passages.peek().map_or(range.end, |(next_range, _)| next_range.end);
        Some(Passage { text_with_next: &page[range.start..next_end], text: &page[range], lead })
    })
    .collect()
}

/// Each line that is not blank; of a long line, each sentence; of a long sentence, runs of words.
fn pieces(page: &str) -> Vec<Range<usize>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for line in page.split_inclusive('\n') {
        let sentences: Vec<_> = if line.len() > SHORTEST && !is_row(line) {
            line.split_inclusive(". ").collect()
        } else {
            vec![line]
        };
        for mut rest in sentences {
            while !rest.is_empty() {
                let most = &rest[..rest.floor_char_boundary(LONGEST)];
                let cut = most.rfind([' ', '\t']).filter(|_| most.len() < rest.len());
                let (piece, later) = rest.split_at(cut.map_or(most.len(), |space| space + 1));
                let first = start + piece.len() - piece.trim_start().len();
                pieces.push(first..first + piece.trim().len());
                (start, rest) = (start + piece.len(), later);
            }
        }
    }
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

/// One tab may only set off a clause's number.
fn is_row(line: &str) -> bool {
    line.split_once('\t').is_some_and(|(first, rest)| first.len() > 6 || rest.contains('\t'))
}

fn ends_sentence(line: &str) -> bool {
    line.ends_with(['.', '!', '?', ';', '。'])
}

fn is_heading(line: &str) -> bool {
    let first_letter = line.chars().find(|it| it.is_alphabetic());
    line.len() <= LONGEST_HEADING
        && first_letter.is_some_and(char::is_uppercase)
        && !is_row(line)
        && !ends_sentence(line)
        && !line.ends_with(',')
}

/// A heading that is no mere label between a table's rows: it is numbered, or in capitals.
fn is_title(line: &str) -> bool {
    is_heading(line)
        && (!line.contains(char::is_lowercase)
            || line
                .split([' ', '\t'])
                .take(2)
                .any(|it| it.starts_with(|c: char| c.is_ascii_digit())))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_long_table_repeats_its_heading_and_header() {
        let page = format!(
            "Fixed assets\nAsset\t2026\t2025\n{}",
            "Delivery van\t1,000\t900\n".repeat(100)
        );
        let passages = split(&page);
        assert!(passages.len() > 1);
        for passage in passages {
            assert!(passage.in_context("").starts_with("Fixed assets\nAsset\t2026\t2025\n"));
            assert!(passage.text.ends_with("\t900"));
        }
    }

    #[test]
    fn a_heading_stays_with_what_follows() {
        let prose = "The tenant keeps the premises in good repair.\n".repeat(8);
        let page = format!("Repairs\n{prose}Insurance\n{prose}");
        let starts: Vec<_> = split(&page).iter().flat_map(|it| it.text.lines().next()).collect();
        assert_eq!(starts, ["Repairs", "Insurance"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn passages_hold_the_whole_page_once(page in r"([A-Za-zé漢0-9]{1,9}(\. |\t| | | |\n|\n\n)|漢{500}){0,300}") {
            let (passages, ink) = (split(&page), |text: &str| text.split_whitespace().collect::<String>());
            prop_assert!(passages.iter().all(|it| !it.text.is_empty() && it.text.len() <= LONGEST));
            prop_assert_eq!(passages.iter().map(|it| ink(it.text)).collect::<String>(), ink(&page));
        }
    }
}
