//! A document's pages with their labels found, and the ways to get from a label to its value.

use std::ops::Range;

use super::{
    Field,
    amounts::{Amount, amounts},
    dates::dates,
    labels::{Meaning, label_at},
    locale::Locale,
};
use crate::{
    layout::{Cell, Page, Rect},
    words::{Token, tokens},
};

/// Fields stand at a document's start and end, so the middle of a long one is only searched.
const PAGES_AT_EACH_END: usize = 15;

pub struct Sheet<'a> {
    pub lines: Vec<Line<'a>>,
    pub labels: Vec<Label>,
    pub locale: Locale,
    pub is_mail: bool,
}

pub struct Line<'a> {
    pub page: &'a Page,
    pub page_number: usize,
    pub cells: &'a [Cell],
    pub tokens: Vec<Vec<Token>>,
}

/// Some bytes of a cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub line: usize,
    pub cell: usize,
    pub bytes: Range<usize>,
}

pub struct Label {
    pub meaning: Meaning,
    pub strength: f32,
    pub span: Span,
    /// It begins its cell, or ends as only a label does.
    pub stands_out: bool,
}

#[derive(Clone)]
pub struct Found<T> {
    pub value: T,
    pub confidence: f32,
    pub span: Span,
    page: usize,
    area: [f32; 4],
}

impl<T> Found<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Found<U> {
        Found {
            value: change(self.value),
            confidence: self.confidence,
            span: self.span,
            page: self.page,
            area: self.area,
        }
    }

    pub fn at_most(self, confidence: f32) -> Self {
        Self { confidence: self.confidence.min(confidence), ..self }
    }

    pub fn weighted(self, share: f32) -> Self {
        Self { confidence: self.confidence * share, ..self }
    }

    pub fn with_confidence(self, confidence: f32) -> Self {
        Self { confidence, ..self }
    }

    pub fn into_field(self, name: &str) -> Field
    where
        T: ToString,
    {
        let confidence = (self.confidence.min(0.99) * 100.0).round() / 100.0;
        Field {
            name: name.into(),
            value: self.value.to_string(),
            confidence,
            page: self.page,
            area: Some(self.area),
        }
    }
}

/// The surest, and of equals the first.
pub fn best<T>(candidates: impl IntoIterator<Item = Found<T>>) -> Option<Found<T>> {
    candidates
        .into_iter()
        .reduce(|best, other| if other.confidence > best.confidence { other } else { best })
}

/// The one whose value comes most often, and of equals the first.
pub fn commonest<T: Clone + PartialEq>(all: &[Found<T>]) -> Option<Found<T>> {
    let count = |one: &Found<T>| all.iter().filter(|other| other.value == one.value).count();
    all.iter().rev().max_by_key(|it| count(it)).cloned()
}

impl Span {
    pub fn within(&self, bytes: Range<usize>) -> Self {
        Self { bytes: self.bytes.start + bytes.start..self.bytes.start + bytes.end, ..*self }
    }
}

impl<'a> Sheet<'a> {
    pub fn new(pages: &'a [Page], first_page: usize, is_mail: bool) -> Self {
        let ends = pages.iter().enumerate().filter(|(index, _)| {
            *index < PAGES_AT_EACH_END || index + PAGES_AT_EACH_END >= pages.len()
        });
        let lines = ends.flat_map(|(index, page)| {
            page.lines.iter().map(move |cells| Line {
                page,
                page_number: first_page + index,
                cells,
                tokens: cells.iter().map(|cell| tokens(&cell.text)).collect(),
            })
        });
        let lines: Vec<_> = lines.collect();
        let words: Vec<_> = lines
            .iter()
            .take(150)
            .flat_map(|line| line.tokens.iter().flatten())
            .map(|token| token.plain.as_str())
            .collect();
        let locale = Locale::of(
            &pages.iter().take(3).map(Page::text).collect::<Vec<_>>().join("\n"),
            &words,
        );
        let mut sheet = Self { lines, labels: Vec::new(), locale, is_mail };
        sheet.labels = sheet.cells().flat_map(|cell| sheet.labels_in(&cell)).collect();
        sheet
    }

    fn labels_in(&self, cell: &Span) -> Vec<Label> {
        let (tokens, text, mut labels, mut at) =
            (self.tokens(cell), self.text(cell), Vec::new(), 0);
        while at < tokens.len() {
            let Some((meaning, strength, length)) = label_at(&tokens[at..]) else {
                at += 1;
                continue;
            };
            let bytes = tokens[at].start..tokens[at + length - 1].end;
            let is_marked = text[bytes.end..].trim_start_matches(['.', ' ']).starts_with(':')
                || length > 1 && text[..bytes.end].ends_with('#');
            let is_first = tokens[..at].iter().all(|token| token.plain.len() == 1);
            labels.push(Label {
                meaning,
                strength,
                span: cell.within(bytes),
                stands_out: is_first || is_marked,
            });
            at += length;
        }
        labels
    }

    pub fn cells_of(&self, line: usize) -> impl DoubleEndedIterator<Item = Span> + '_ {
        self.lines[line].cells.iter().enumerate().map(move |(cell, it)| Span {
            line,
            cell,
            bytes: 0..it.text.len(),
        })
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = Span> + '_ {
        (0..self.lines.len()).flat_map(|line| self.cells_of(line))
    }

    pub fn first_page_cells(&self) -> impl Iterator<Item = Span> + '_ {
        self.cells().take_while(|cell| self.is_on_first_page(cell))
    }

    pub fn is_on_first_page(&self, span: &Span) -> bool {
        self.lines[span.line].page_number == self.lines[0].page_number
    }

    pub fn whole(&self, span: &Span) -> Span {
        Span { bytes: 0..self.lines[span.line].cells[span.cell].text.len(), ..*span }
    }

    pub fn text(&self, span: &Span) -> &'a str {
        &self.lines[span.line].cells[span.cell].text[span.bytes.clone()]
    }

    /// Those of the span's whole cell.
    pub fn tokens(&self, span: &Span) -> &[Token] {
        &self.lines[span.line].tokens[span.cell]
    }

    pub fn rect(&self, span: &Span) -> Rect {
        self.lines[span.line].cells[span.cell].part(span.bytes.start, span.bytes.end).0
    }

    pub fn is_scanned(&self, span: &Span) -> bool {
        self.lines[span.line].page.is_scanned
    }

    /// What OCR gave is trusted less, and less again where OCR itself was unsure.
    pub fn found<T>(&self, value: T, confidence: f32, span: Span) -> Found<T> {
        let Line { page, page_number, cells, .. } = &self.lines[span.line];
        let (rect, certainty) = cells[span.cell].part(span.bytes.start, span.bytes.end);
        let area = [
            rect.left / page.width,
            rect.top / page.height,
            rect.right / page.width,
            rect.bottom / page.height,
        ];
        let confidence =
            if page.is_scanned { confidence * (0.72 + 0.26 * certainty) } else { confidence };
        Found {
            value,
            confidence,
            span,
            page: *page_number,
            area: area.map(|it| if it.is_finite() { it.clamp(0.0, 1.0) } else { 0.0 }),
        }
    }

    pub fn labelled(&self, meaning: Meaning) -> impl DoubleEndedIterator<Item = &Label> {
        self.labels.iter().filter(move |label| label.meaning == meaning)
    }

    pub fn labels_of(&self, span: &Span) -> impl Iterator<Item = &Label> {
        let first = self.labels.partition_point(|it| {
            (it.span.line, it.span.cell, it.span.bytes.start)
                < (span.line, span.cell, span.bytes.start)
        });
        self.labels[first..].iter().take_while(move |it| {
            (it.span.line, it.span.cell) == (span.line, span.cell)
                && it.span.bytes.end <= span.bytes.end
        })
    }

    /// The label that the span begins with, if that is all of it or a colon follows.
    pub fn leading_label(&self, span: &Span) -> Option<&Label> {
        let label =
            self.labels_of(span).next().filter(|it| it.span.bytes.start == span.bytes.start)?;
        let rest = self
            .text(&Span { bytes: label.span.bytes.end..span.bytes.end, ..*span })
            .trim_start_matches(['.', ' ']);
        (rest.is_empty() || rest.starts_with(':') || self.text(&label.span).ends_with('#'))
            .then_some(label)
    }

    /// What follows on the line: the rest of the cell, and then each further cell.
    pub fn right_of(&self, span: &Span) -> impl Iterator<Item = Span> + '_ {
        let rest = Span { bytes: span.bytes.end..self.whole(span).bytes.end, ..*span };
        [rest].into_iter().chain(self.cells_of(span.line).skip(span.cell + 1)).filter_map(|span| {
            let text = self.text(&span);
            let start = text.len()
                - text.trim_start_matches([' ', ':', '.', '#', '=', '_', '*', '：']).len();
            text[start..]
                .contains(|it: char| it.is_alphanumeric())
                .then(|| span.within(start..text.len()))
        })
    }

    /// The cells in the span's column, downwards, until a gap of more than `gap` lines.
    pub fn below(&self, span: &Span, gap: f32) -> impl Iterator<Item = Span> + '_ {
        let (anchor, page) = (self.rect(span), self.lines[span.line].page_number);
        let mut reached = anchor.bottom;
        let lines = (span.line + 1..self.lines.len())
            .take_while(move |line| self.lines[*line].page_number == page)
            .take(40);
        let cells = lines.filter_map(move |line| {
            let slack = anchor.height();
            let overlapping = self.cells_of(line).filter(|cell| {
                self.rect(cell).left < anchor.right + slack && self.rect(cell).right > anchor.left
            });
            overlapping.min_by(|a, b| {
                (self.rect(a).left - anchor.left)
                    .abs()
                    .total_cmp(&(self.rect(b).left - anchor.left).abs())
            })
        });
        cells.take_while(move |cell| {
            let rect = self.rect(cell);
            rect.top - std::mem::replace(&mut reached, rect.bottom)
                < gap * anchor.height().max(rect.height())
        })
    }

    /// The value beside a label, or else the one under it.
    pub fn value_of<T>(
        &self,
        label: &Label,
        read: impl Fn(&Span) -> Option<Found<T>>,
    ) -> Option<Found<T>> {
        let beside = self.right_of(&label.span).next();
        let is_heading = beside.as_ref().is_none_or(|it| {
            it.cell != label.span.cell
                || self.labels_of(it).next().is_some()
                || self.text(it).starts_with(['/', '('])
        });
        let under = || {
            read(&self.below(&label.span, 2.0).next().filter(|_| is_heading && label.stands_out)?)
                .map(|it| (it, 0.98))
        };
        let (found, share) = beside.and_then(|it| read(&it)).map(|it| (it, 1.0)).or_else(under)?;
        let confidence =
            found.confidence * label.strength * share * if label.stands_out { 1.0 } else { 0.85 };
        Some(found.with_confidence(confidence))
    }

    pub fn amounts(
        &self,
        span: &Span,
    ) -> impl DoubleEndedIterator<Item = Found<Amount>> + use<'_, 'a> {
        let span = span.clone();
        amounts(self.text(&span), &self.locale).into_iter().map(move |amount| {
            let span = span.within(amount.bytes.clone());
            self.found(amount, 1.0, span)
        })
    }

    pub fn dates(
        &self,
        span: &Span,
    ) -> impl Iterator<Item = Found<jiff::civil::Date>> + use<'_, 'a> {
        let span = span.clone();
        dates(self.text(&span), &self.locale).into_iter().map(move |day| {
            self.found(day.date, if day.is_ambiguous { 0.55 } else { 1.0 }, span.within(day.bytes))
        })
    }

    /// A date that the span begins with, but for a weekday or a small word.
    pub fn leading_date(&self, span: &Span) -> Option<Found<jiff::civil::Date>> {
        let has_label_before = |date: &Found<_>| {
            self.labels_of(span).any(|it| {
                it.span.bytes.end <= date.span.bytes.start
                    && it.stands_out
                    && it.meaning != Meaning::Date
            })
        };
        self.dates(span).next().filter(|date| {
            date.span.bytes.start - span.bytes.start <= 12 && !has_label_before(date)
        })
    }

    /// All the cells run together, for reading sentences.
    pub fn prose(&self) -> Prose {
        let mut prose = Prose::default();
        for cell in self.cells() {
            prose.starts.push((prose.text.len(), cell.clone()));
            prose.text += self.text(&cell);
            prose.text.push(' ');
        }
        prose
    }
}

#[derive(Default)]
pub struct Prose {
    pub text: String,
    starts: Vec<(usize, Span)>,
}

impl Prose {
    /// The part of these bytes that lies in the cell where they begin.
    pub fn span(&self, bytes: Range<usize>) -> Span {
        let (start, cell) = &self.starts[self.starts.partition_point(|it| it.0 <= bytes.start) - 1];
        cell.within(
            (bytes.start - start).min(cell.bytes.len())..(bytes.end - start).min(cell.bytes.len()),
        )
    }
}
