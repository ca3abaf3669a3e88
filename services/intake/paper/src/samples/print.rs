//! Puts text on PDF pages, and makes a page look scanned.

use std::{fmt::Write, io::Cursor};

use image::{ImageFormat, imageops};
use rand::{RngExt, rngs::SmallRng};

use crate::read::{picture_of_page, turned};

/// Where each tab leads, in points.
const COLUMNS: [u32; 4] = [56, 300, 400, 480];

/// A page for each text, in Helvetica.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids: Vec<_> = (0..pages.len()).map(|index| format!("{} 0 R", 4 + 2 * index)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{}] /Count {} >>", kids.join(" "), pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
            .to_owned(),
    ];
    for text in pages {
        let mut content = String::new();
        for (row, line) in text.lines().enumerate() {
            for (x, cell) in COLUMNS.iter().zip(line.split('\t')) {
                let hex: String = encoding_rs::WINDOWS_1252
                    .encode(cell)
                    .0
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect();
                let _ =
                    writeln!(content, "BT /F 10 Tf {x} {} Td <{hex}> Tj ET", 780 - 14 * row as i32);
            }
        }
        objects.push(format!("<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >> /Contents {} 0 R >>", objects.len() + 2));
        objects.push(format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()));
    }
    let (mut file, mut table) =
        ("%PDF-1.4\n".to_owned(), format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1));
    for (object, number) in objects.iter().zip(1..) {
        let _ = writeln!(table, "{:010} 00000 n ", file.len());
        let _ = writeln!(file, "{number} 0 obj\n{object}\nendobj");
    }
    format!(
        "{file}{table}trailer\n<< /Size {} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n",
        objects.len() + 1,
        file.len()
    )
    .into_bytes()
}

/// At 160 dots an inch, askew, blurred, in uneven light and with grain.
pub fn scan(pdf: Vec<u8>, random: &mut SmallRng) -> Vec<u8> {
    let page = picture_of_page(pdf, 0, 160.0 / 72.0).expect("a page of our own making");
    let mut page = imageops::blur(&turned(&page, random.random_range(-0.035..0.035)), 0.5);
    let width = page.width() as f32;
    for (x, _, pixel) in page.enumerate_pixels_mut() {
        pixel[0] = ((40.0 + 0.8 * f32::from(pixel[0])) * (1.0 - 0.3 * x as f32 / width)
            + random.random_range(-8.0..8.0)) as u8;
    }
    let mut png = Cursor::new(Vec::new());
    page.write_to(&mut png, ImageFormat::Png).expect("memory takes any write");
    png.into_inner()
}
