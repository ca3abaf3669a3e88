//! A PDF's words with their places. Whether to use OCR is decided for each page.

use hayro::{
    PixmapSettings, RenderCache, RenderSettings,
    hayro_interpret::{
        Context, InterpreterCache, InterpreterSettings, TransformExt,
        hayro_syntax::{
            LoadPdfError, Pdf,
            object::{Array, Dict, Stream},
            page::Page as PdfPage,
        },
        interpret_page,
    },
    kurbo,
    vello_cpu::color::palette::css::WHITE,
};
use image::GrayImage;

use super::{Part, Reader, Unreadable, einvoice, ink::Ink, ocr};

const OCR_PIXELS_A_POINT: f32 = 300.0 / 72.0;
const LONGEST_SIDE: f32 = 4200.0;

pub fn read(reader: &mut Reader, bytes: Vec<u8>) -> Result<Part, Unreadable> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Unreadable::encrypted(),
        LoadPdfError::Invalid => Unreadable::damaged("PDF"),
    })?;
    if pdf.pages().is_empty() {
        return Err(Unreadable::damaged("PDF"));
    }
    reader.count_pages(pdf.pages().len())?;
    let (cache, mut pages) = (InterpreterCache::new(), Vec::new());
    for page in pdf.pages().iter() {
        (reader.on_progress)();
        let ((width, height), mut ink) = (page.render_dimensions(), Ink::default());
        let area = kurbo::Rect::new(0.0, 0.0, width.into(), height.into());
        let mut context = Context::new(
            page.initial_transform(true).to_kurbo(),
            area,
            &cache,
            pdf.xref(),
            InterpreterSettings::default(),
        );
        interpret_page(page, &mut context, &mut ink);
        if !ink.needs_ocr(width * height) {
            pages.push(ink.into_page(width, height));
            continue;
        }
        ink.images
            .iter()
            .try_for_each(|(_, (width, height))| reader.check_pixels(*width, *height))?;
        reader.check_scan_pages()?;
        let recognised = ocr::read(reader, rendered(page, OCR_PIXELS_A_POINT));
        let mut own = ink.into_page(width, height);
        match recognised {
            // The page's own words are kept where they are most of it, since they are exact.
            Ok(seen) if 10 * seen.text().len() > 12 * own.text().len() => own = seen,
            Ok(_) => {}
            Err(gap) => reader.gap = Some(gap.0),
        }
        pages.push(own);
    }
    Ok(Part {
        pages,
        structured: embedded_invoice(&pdf).filter(|_| !reader.skips_embedded_xml),
        ..Part::default()
    })
}

pub fn picture_of_page(bytes: Vec<u8>, index: usize, pixels_a_point: f32) -> Option<GrayImage> {
    Pdf::new(bytes).ok()?.pages().get(index).map(|page| rendered(page, pixels_a_point))
}

fn rendered<'a>(page: &'a PdfPage<'a>, pixels_a_point: f32) -> GrayImage {
    let (width, height) = page.render_dimensions();
    let scale = pixels_a_point.min(LONGEST_SIDE / width.max(height));
    let size = PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE };
    let pixmap = hayro::render(
        page,
        &RenderCache::new(),
        &InterpreterSettings::default(),
        &RenderSettings::default(),
        &size,
    );
    let grey = pixmap
        .data()
        .iter()
        .map(|it| ((u16::from(it.r) + 2 * u16::from(it.g) + u16::from(it.b)) / 4) as u8);
    GrayImage::from_raw(pixmap.width().into(), pixmap.height().into(), grey.collect())
        .unwrap_or_default()
}

/// The XML of ZUGFeRD and Factur-X, which is an attachment of the PDF.
fn embedded_invoice(pdf: &Pdf) -> Option<einvoice::Invoice> {
    let root: Dict = pdf.xref().get(pdf.xref().root_id())?;
    let tree = root.get::<Dict>("Names").and_then(|names| names.get::<Dict>("EmbeddedFiles"));
    let leaves = tree
        .iter()
        .flat_map(|tree| tree.get::<Array>("Kids"))
        .flat_map(|kids| kids.iter::<Dict>().collect::<Vec<_>>());
    let lists = leaves
        .chain(tree.clone())
        .filter_map(|node| node.get::<Array>("Names"))
        .chain(root.get::<Array>("AF"));
    let mut files = lists.flat_map(|list| list.filter_iter::<Dict>().collect::<Vec<_>>());
    files.find_map(|file| {
        let content = file.get::<Dict>("EF")?.get::<Stream>("F")?.decoded().ok()?;
        einvoice::parse(&encoding_rs::UTF_8.decode(&content).0).ok()?
    })
}
