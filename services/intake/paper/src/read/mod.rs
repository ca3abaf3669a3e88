//! Turns a file into pages. Its kind is told by its bytes, never by its name.

mod clean;
pub mod einvoice;
mod ink;
mod mail;
mod ocr;
mod office;
mod pdf;
mod picture;
pub mod table;

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

pub use self::{clean::turned, ocr::check_ocr_languages, pdf::picture_of_page};
use crate::layout::Page;

/// In pixels. Even noise then fits in a gRPC message.
const LONGEST_DRAWN: u32 = 1800;
const LINES_A_PAGE: usize = 80;
/// Longer lines are wrapped, so that a page stays a page.
const LONGEST_LINE: usize = 2000;

#[derive(Clone, Deserialize, Serialize)]
#[serde(default)]
pub struct Limits {
    pub pages: usize,
    pub unpacked_bytes: u64,
    pub image_pixels: u64,
    /// CPU time for one page, or for one OCR pass over it. The parent process enforces it.
    pub page_cpu_seconds: u64,
    pub tesseract: PathBuf,
    /// As Tesseract names them, such as `eng+deu`.
    pub ocr_languages: String,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            pages: 5000,
            unpacked_bytes: 1_000_000_000,
            image_pixels: 100_000_000,
            page_cpu_seconds: 90,
            tesseract: "tesseract".into(),
            ocr_languages: "eng".into(),
        }
    }
}

/// Why a file gave no text, in words for the person who must deal with it.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Unreadable(pub String);

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unreadable {}

impl Unreadable {
    fn damaged(kind: &str) -> Self {
        Self(format!("The {kind} is damaged and cannot be read."))
    }

    fn encrypted() -> Self {
        Self("The file is encrypted. Send a copy without a password.".into())
    }

    fn other_type() -> Self {
        Self("This type of file is not supported for reading. It is stored, and a person can file it.".into())
    }
}

/// A file, or one attachment of a mail.
#[derive(Default)]
pub struct Part {
    pub pages: Vec<Page>,
    pub structured: Option<einvoice::Invoice>,
    /// The text of a mail, whose addressee is the firm itself.
    pub is_cover_note: bool,
}

pub struct Reader<'a> {
    /// For measuring how well the page alone is read.
    pub skips_embedded_xml: bool,
    /// A file that needs OCR and has more pages than this is abandoned before its first OCR pass.
    pub max_scan_pages: usize,
    /// The page count so far, if the file was abandoned because of `max_scan_pages`.
    pub abandoned_page_count: Option<usize>,
    limits: &'a Limits,
    /// Called for each page, so that a slow file can be told from a stuck one.
    on_progress: &'a mut dyn FnMut(),
    pages: usize,
    unpacked: u64,
    depth: usize,
    gap: Option<String>,
}

enum Container {
    Picture,
    Tiff,
    Zip,
    CompoundFile,
    Mail,
    Pdf,
    Other,
}

impl Container {
    fn of(bytes: &[u8]) -> Self {
        match &bytes[..bytes.len().min(1024)] {
            [0xff, 0xd8, 0xff, ..] | [0x89, b'P', b'N', b'G', ..] => Self::Picture,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::CompoundFile,
            start if mail::is_mail(start) => Self::Mail,
            start if start.windows(5).any(|it| it == b"%PDF-") => Self::Pdf,
            _ => Self::Other,
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(limits: &'a Limits, on_progress: &'a mut dyn FnMut()) -> Self {
        Self {
            skips_embedded_xml: false,
            max_scan_pages: usize::MAX,
            abandoned_page_count: None,
            limits,
            on_progress,
            pages: 0,
            unpacked: 0,
            depth: 0,
            gap: None,
        }
    }

    pub fn read(&mut self, bytes: Vec<u8>) -> Result<Vec<Part>, Unreadable> {
        let pages = match Container::of(&bytes) {
            Container::Picture => picture::single(self, &bytes)?,
            Container::Tiff => picture::tiff(self, &bytes)?,
            Container::Zip => office::read(self, &bytes)?,
            Container::CompoundFile => return Err(office::refuse_compound_file(&bytes)),
            Container::Mail => return mail::read(self, &bytes),
            Container::Pdf => return Ok(vec![pdf::read(self, bytes)?]),
            Container::Other => return Ok(vec![self.read_text(&bytes)?]),
        };
        Ok(vec![Part { pages, ..Part::default() }])
    }

    /// A PNG of one page, for a person to look at. A scan is levelled as it was for reading, so that its fields lie on it.
    pub fn draw(&self, bytes: Vec<u8>, index: usize) -> Result<Vec<u8>, Unreadable> {
        let picture = match Container::of(&bytes) {
            Container::Picture => clean::level(picture::upright(self, &bytes)?).picture,
            Container::Tiff => clean::level(picture::page_of_tiff(self, &bytes, index)?).picture,
            Container::Pdf => {
                pdf::picture_of_page(bytes, index, 2.0).ok_or_else(|| Unreadable::damaged("PDF"))?
            }
            _ => return Err(Unreadable::other_type()),
        };
        let (mut picture, mut png) =
            (image::DynamicImage::from(picture), std::io::Cursor::new(Vec::new()));
        if picture.width().max(picture.height()) > LONGEST_DRAWN {
            picture = picture.thumbnail(LONGEST_DRAWN, LONGEST_DRAWN);
        }
        picture
            .write_to(&mut png, image::ImageFormat::Png)
            .map_err(|_| Unreadable::damaged("image"))?;
        Ok(png.into_inner())
    }

    /// Why some of the file could not be read, if any of it could not.
    pub fn take_gap(&mut self) -> Option<String> {
        self.gap.take()
    }

    fn read_text(&mut self, bytes: &[u8]) -> Result<Part, Unreadable> {
        let (start, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(16 << 10)]);
        let is_odd = |it: &char| {
            it.is_control() && !it.is_whitespace() || *it == char::REPLACEMENT_CHARACTER
        };
        let sample: Vec<_> = start.chars().take(4000).collect();
        if sample.contains(&'\0')
            || 10 * sample.iter().filter(|it| is_odd(it)).count() > sample.len()
            || start.starts_with("{\\rtf")
        {
            return Err(Unreadable::other_type());
        }
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        if text.trim_start().starts_with('<') {
            if let Some(invoice) = einvoice::parse(&text)? {
                return Ok(Part {
                    pages: self.paginate(&invoice.text)?,
                    structured: Some(invoice),
                    ..Part::default()
                });
            }
            if sample.iter().collect::<String>().to_lowercase().contains("<html") {
                return Ok(Part {
                    pages: self.paginate(&mail::text_of_html(&text))?,
                    ..Part::default()
                });
            }
        }
        let as_table = table::separator_of(&text)
            .map(|separator| table::as_text(table::of_csv(&text, separator)));
        Ok(Part { pages: self.paginate(as_table.as_deref().unwrap_or(&text))?, ..Part::default() })
    }

    /// A form feed ends a page, and so does a page's worth of lines.
    fn paginate(&mut self, text: &str) -> Result<Vec<Page>, Unreadable> {
        let is_blank = |sheet: &&str| sheet.trim().is_empty();
        let mut sheets: Vec<Vec<_>> = Vec::new();
        for sheet in text.trim_end().split('\u{c}').skip_while(is_blank) {
            let mut lines: Vec<_> =
                sheet.lines().flat_map(|line| line.split('\r')).flat_map(wrap).collect();
            // A blank page between others keeps its number.
            lines.extend(lines.is_empty().then_some(""));
            self.count_pages(lines.len().div_ceil(LINES_A_PAGE))?;
            sheets.push(lines);
        }
        let pages = sheets.iter().flat_map(|lines| lines.chunks(LINES_A_PAGE));
        Ok(pages.map(|lines| Page::of_lines(lines.iter().copied())).collect())
    }

    fn count_pages(&mut self, more: usize) -> Result<(), Unreadable> {
        self.pages += more;
        let limit = self.limits.pages;
        if self.pages > limit {
            Err(Unreadable(format!(
                "The file is over the limit of {limit} pages (intake.limits.pages)."
            )))
        } else {
            Ok(())
        }
    }

    fn check_scan_pages(&mut self) -> Result<(), Unreadable> {
        if self.pages <= self.max_scan_pages {
            return Ok(());
        }
        self.abandoned_page_count = Some(self.pages);
        Err(Unreadable(format!("The scan has more than {} pages.", self.max_scan_pages)))
    }

    fn count_unpacked(&mut self, more: u64) -> Result<(), Unreadable> {
        self.unpacked = self.unpacked.saturating_add(more);
        let limit = self.limits.unpacked_bytes;
        if self.unpacked > limit {
            Err(Unreadable(format!(
                "The file unpacks to over the limit of {limit} bytes (intake.limits.unpacked_bytes)."
            )))
        } else {
            Ok(())
        }
    }

    fn check_pixels(&self, width: u32, height: u32) -> Result<(), Unreadable> {
        let limit = self.limits.image_pixels;
        if u64::from(width) * u64::from(height) > limit {
            return Err(Unreadable(format!(
                "An image is over the limit of {} megapixels (intake.limits.image_pixels).",
                limit as f64 / 1e6
            )));
        }
        Ok(())
    }
}

fn wrap(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let line = rest.take()?;
        if line.len() <= LONGEST_LINE {
            return Some(line);
        }
        let most = line.floor_char_boundary(LONGEST_LINE);
        let (first, more) = line.split_at(line[..most].rfind(' ').map_or(most, |space| space + 1));
        rest = Some(more);
        Some(first)
    })
}
