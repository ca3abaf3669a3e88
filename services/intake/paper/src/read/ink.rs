//! Gathers what a PDF page draws: its glyphs as words, and the signs that it is a scan.

use hayro::{
    hayro_interpret::{
        BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
        font::{Glyph, GlyphRun},
        hayro_cmap::BfString,
    },
    kurbo::{self, BezPath, Point, Vec2},
};
use unicode_normalization::UnicodeNormalization;

use crate::layout::{Page, Rect, Word, is_right_to_left};

/// Glyphs are measured in thousandths of their size.
const EM: f64 = 1000.0;

#[derive(Default)]
pub struct Ink {
    /// By quarter turns, each in its own upright frame.
    words: [Vec<Word>; 4],
    /// The turn of a word that the next glyph may continue.
    open: Option<usize>,
    glyphs: usize,
    /// Glyphs that stand for no known character.
    nameless: usize,
    curves: usize,
    /// Each with its size in pixels.
    pub images: Vec<(Rect, (u32, u32))>,
}

impl Ink {
    pub fn needs_ocr(&self, page_area: f32) -> bool {
        let is_unread = |(rect, (width, height)): &(Rect, (u32, u32))| {
            let words_on_it = self.words[0].iter().filter(|word| rect.holds(&word.rect)).count();
            let share = (rect.right - rect.left) * rect.height() / page_area;
            // A stamp or a fax header on a scan is not its text.
            *width >= 200
                && *height >= 40
                && (share > 0.1 && words_on_it < 3 || share > 0.7 && self.glyphs < 150)
        };
        3 * self.nameless > self.glyphs
            || self.glyphs < 20 && (self.curves > 100 || !self.images.is_empty())
            || self.images.iter().any(is_unread)
    }

    /// Turns the page so that most of its text is upright. The rest follows below it.
    pub fn into_page(mut self, width: f32, height: f32) -> Page {
        let main = (0..4).rev().max_by_key(|turn| self.words[*turn].len()).unwrap_or_default();
        let mut page_of = |turn: usize| {
            let (right, down) = [(0.0, 0.0), (0.0, width), (width, height), (height, 0.0)][turn];
            let mut words = std::mem::take(&mut self.words[turn]);
            for Word { text, rect, .. } in &mut words {
                *rect = Rect {
                    left: rect.left + right,
                    right: rect.right + right,
                    top: rect.top + down,
                    bottom: rect.bottom + down,
                };
                if text.starts_with(is_right_to_left) {
                    *text = text.chars().rev().collect();
                }
                // Ligatures and the shaped forms of Arabic letters are not what anyone searches for.
                if text.contains(|it| ('\u{fb00}'..='\u{fefc}').contains(&it)) {
                    *text = text.nfkc().collect();
                }
            }
            if turn.is_multiple_of(2) {
                Page::new(width, height, words, false)
            } else {
                Page::new(height, width, words, false)
            }
        };
        let mut page = page_of(main);
        page.lines.extend((0..4).flat_map(|turn| page_of(turn).lines));
        page
    }

    fn add(&mut self, text: &str, turn: usize, rect: Rect) {
        let size = rect.height();
        let goes_on = |word: &&mut Word| {
            (-0.5 * size..0.17 * size).contains(&(rect.left - word.rect.right))
                && (rect.bottom - word.rect.bottom).abs() < 0.4 * size
        };
        match self.words[turn].last_mut().filter(|_| self.open == Some(turn)).filter(goes_on) {
            Some(word) => {
                word.text += text;
                word.rect.right = rect.right;
            }
            None => self.words[turn].push(Word { text: text.to_owned(), rect, certainty: 1.0 }),
        }
        self.open = Some(turn);
    }
}

impl Device<'_> for Ink {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        for glyph in run.glyphs() {
            self.glyphs += 1;
            let mut buffer = [0; 4];
            let named = glyph.as_unicode();
            let text = match &named {
                Some(BfString::Char(character)) => &*character.encode_utf8(&mut buffer),
                Some(BfString::String(text)) => text,
                None => "",
            };
            let is_nameless = text.is_empty()
                || text.contains(|it: char| {
                    it.is_control() && !it.is_whitespace()
                        || matches!(it, '\u{e000}'..='\u{f8ff}' | '\u{fffd}')
                });
            self.nameless += usize::from(is_nameless);

            let transform = props.transform * glyph.transform();
            let origin = transform * Point::ZERO;
            let (along, up) = (
                transform * Point::new(EM, 0.0) - origin,
                transform * Point::new(0.0, EM) - origin,
            );
            let quarters = along.angle() / std::f64::consts::FRAC_PI_2;
            // Slanted text is a watermark.
            if is_nameless
                || text.trim().is_empty()
                || (quarters - quarters.round()).abs() > 0.12
                || !up.is_finite()
            {
                self.open = None;
                continue;
            }
            let turn = quarters.round().rem_euclid(4.0) as usize;
            let Vec2 { x, y } = (0..turn).fold(origin.to_vec2(), |at, _| Vec2::new(at.y, -at.x));
            let advance = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let width = along.length() * advance.map_or(0.5, |it| f64::from(it) / EM);
            // A Type 3 font may be drawn at any scale, so its size is guessed from its width when that is far off.
            let size = if (0.1..3.0).contains(&(width / up.length())) || width == 0.0 {
                up.length()
            } else {
                2.0 * width
            };
            self.add(
                text,
                turn,
                Rect {
                    left: x as f32,
                    top: (y - 0.8 * size) as f32,
                    right: (x + width) as f32,
                    bottom: (y + 0.2 * size) as f32,
                },
            );
        }
    }

    fn draw_image(&mut self, image: Image<'_, '_>, props: ImageDrawProps<'_>) {
        let size = (image.width(), image.height());
        let kurbo::Rect { x0, y0, x1, y1 } = props.transform.transform_rect_bbox(kurbo::Rect::new(
            0.0,
            0.0,
            size.0.into(),
            size.1.into(),
        ));
        self.images.push((
            Rect { left: x0 as f32, top: y0 as f32, right: x1 as f32, bottom: y1 as f32 },
            size,
        ));
    }

    fn draw_path(&mut self, path: &BezPath, _: DrawProps<'_>, _: &DrawMode) {
        self.curves +=
            path.elements().iter().filter(|it| matches!(it, kurbo::PathEl::CurveTo(..))).count();
    }

    fn draw_rect(&mut self, _: &kurbo::Rect, _: DrawProps<'_>, _: &DrawMode) {}

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn push_clip_rect(&mut self, _: &kurbo::Rect) {}

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_clip(&mut self) {}

    fn pop_transparency_group(&mut self) {}
}
