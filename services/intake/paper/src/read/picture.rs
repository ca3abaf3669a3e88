//! Scans and photos.

use std::io::Cursor;

use image::{DynamicImage, GrayImage, ImageDecoder, ImageReader};
use tiff::{
    ColorType,
    decoder::{Decoder, DecodingResult},
};

use super::{Reader, Unreadable, ocr};
use crate::layout::Page;

fn damaged<E>(_: E) -> Unreadable {
    Unreadable::damaged("image")
}

pub fn single(reader: &mut Reader, bytes: &[u8]) -> Result<Vec<Page>, Unreadable> {
    reader.count_pages(1)?;
    reader.check_scan_pages()?;
    let picture = upright(reader, bytes)?;
    Ok(vec![ocr::read(reader, picture)?])
}

pub fn upright(reader: &Reader, bytes: &[u8]) -> Result<GrayImage, Unreadable> {
    let mut opened = ImageReader::new(Cursor::new(bytes)).with_guessed_format().map_err(damaged)?;
    opened.no_limits();
    let mut decoder = opened.into_decoder().map_err(damaged)?;
    reader.check_pixels(decoder.dimensions().0, decoder.dimensions().1)?;
    let orientation = decoder.orientation().map_err(damaged)?;
    let picture = DynamicImage::from_decoder(decoder).map_err(damaged)?.into_luma_alpha8();
    let on_white =
        picture.pixels().map(|it| 255 - (u16::from(255 - it[0]) * u16::from(it[1]) / 255) as u8);
    let mut picture = DynamicImage::from(
        GrayImage::from_raw(picture.width(), picture.height(), on_white.collect())
            .unwrap_or_default(),
    );
    picture.apply_orientation(orientation);
    Ok(picture.into_luma8())
}

fn open_tiff(bytes: &[u8]) -> Result<Decoder<Cursor<&[u8]>>, Unreadable> {
    let decoder = Decoder::new(Cursor::new(bytes)).map_err(damaged)?;
    Ok(decoder.with_limits(tiff::decoder::Limits::unlimited()))
}

fn check_size(reader: &Reader, decoder: &mut Decoder<Cursor<&[u8]>>) -> Result<(), Unreadable> {
    let (width, height) = decoder.dimensions().map_err(damaged)?;
    reader.check_pixels(width, height)
}

pub fn page_of_tiff(reader: &Reader, bytes: &[u8], index: usize) -> Result<GrayImage, Unreadable> {
    let mut decoder = open_tiff(bytes)?;
    decoder.seek_to_image(index).map_err(damaged)?;
    check_size(reader, &mut decoder)?;
    grey_page(&mut decoder)
}

/// The `image` crate reads only a TIFF's first page.
pub fn tiff(reader: &mut Reader, bytes: &[u8]) -> Result<Vec<Page>, Unreadable> {
    let (mut decoder, mut count) = (open_tiff(bytes)?, 0);
    while count == 0 || decoder.more_images() && decoder.next_image().is_ok() {
        count += 1;
        reader.count_pages(1)?;
        check_size(reader, &mut decoder)?;
    }
    reader.check_scan_pages()?;
    let mut decoder = open_tiff(bytes)?;
    let pages = (0..count).map(|index| {
        decoder.seek_to_image(index).map_err(damaged)?;
        ocr::read(reader, grey_page(&mut decoder)?)
    });
    pages.collect()
}

fn grey_page(decoder: &mut Decoder<Cursor<&[u8]>>) -> Result<GrayImage, Unreadable> {
    let ((width, height), colours) =
        (decoder.dimensions().map_err(damaged)?, decoder.colortype().map_err(damaged)?);
    let samples = match decoder.read_image().map_err(damaged)? {
        DecodingResult::U8(samples) => samples,
        DecodingResult::U16(samples) => samples.into_iter().map(|it| (it >> 8) as u8).collect(),
        _ => return Err(Unreadable::other_type()),
    };
    let channels = samples.len() / (width as usize * height as usize).max(1);
    let grey = match colours {
        ColorType::Gray(1) => {
            let rows = samples.chunks((width as usize).div_ceil(8).max(1));
            rows.flat_map(|row| {
                (0..width as usize).map(move |x| {
                    row.get(x / 8).map_or(255, |byte| (byte >> (7 - x % 8) & 1) * 255)
                })
            })
            .collect()
        }
        _ if channels == 0 => return Err(Unreadable::other_type()),
        ColorType::CMYK(_) => {
            samples.chunks(channels).map(|it| 255 - it[1].saturating_add(it[3])).collect()
        }
        ColorType::RGB(_) | ColorType::RGBA(_) => {
            samples.chunks(channels).map(|it| it[1]).collect()
        }
        _ => samples.chunks(channels).map(|it| it[0]).collect(),
    };
    GrayImage::from_raw(width, height, grey).ok_or_else(|| damaged(()))
}
