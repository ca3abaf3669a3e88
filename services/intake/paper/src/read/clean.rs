//! Prepares a picture for OCR: even light, level lines, and letters of the size that Tesseract likes.

use image::{
    GrayImage, Luma,
    imageops::{self, FilterType},
};

const LONGEST_SIDE: u32 = 5000;
const PALE: u8 = 215;

/// A picture with even light and level lines.
pub struct Level {
    pub picture: GrayImage,
    pub letter_height: f32,
}

/// One way to show a picture to Tesseract.
pub struct Rendering {
    pub letter_height: f32,
    /// Closes the gaps in the strokes of tills and dot printers.
    pub blur: f32,
    /// Above 1, strokes get heavier.
    pub gamma: f32,
}

pub fn level(mut picture: GrayImage) -> Level {
    let longest = picture.width().max(picture.height());
    if longest > LONGEST_SIDE {
        picture = scaled(&picture, LONGEST_SIDE as f32 / longest as f32);
    }
    even_out(&mut picture);
    let letters = letters(&imageops::blur(&picture, 0.8));
    let mut heights: Vec<_> = letters.iter().map(|it| it.height).collect();
    heights.sort_unstable();
    // Weighted by height, so that specks count for little.
    let (half, mut sum) = (heights.iter().sum::<u32>() / 2, 0);
    let letter_height = heights.into_iter().find(|height| {
        sum += height;
        sum >= half
    });
    let letter_height = letter_height.unwrap_or(24) as f32;
    let slope = slope(&letters, letter_height);
    Level {
        picture: if slope.abs() > 0.004 { turned(&picture, slope.atan()) } else { picture },
        letter_height,
    }
}

impl Level {
    pub fn render(&self, rendering: &Rendering) -> GrayImage {
        let room =
            1.4 * LONGEST_SIDE as f32 / self.picture.width().max(self.picture.height()) as f32;
        let mut picture = imageops::blur(
            &scaled(
                &self.picture,
                (rendering.letter_height / self.letter_height).clamp(0.3, 4.0).min(room),
            ),
            rendering.blur,
        );
        let mut counts = [0_usize; 256];
        picture.iter().for_each(|pixel| counts[*pixel as usize] += 1);
        let (inked, mut seen) = (counts[..PALE as usize].iter().sum::<usize>(), 0);
        let ink = counts.iter().position(|count| {
            seen += count;
            5 * seen >= inked
        });
        let ink = ink.unwrap_or_default().min(180) as f32;
        let shades: [u8; 256] = std::array::from_fn(|shade| {
            (((shade as f32 - ink) / (245.0 - ink)).clamp(0.0, 1.0).powf(rendering.gamma) * 255.0)
                as u8
        });
        picture.iter_mut().for_each(|pixel| *pixel = shades[*pixel as usize]);
        picture
    }
}

fn scaled(picture: &GrayImage, scale: f32) -> GrayImage {
    let side = |length: u32| ((length as f32 * scale) as u32).max(1);
    imageops::resize(picture, side(picture.width()), side(picture.height()), FilterType::CatmullRom)
}

/// Divides by the paper's brightness nearby, which removes shadows.
fn even_out(picture: &mut GrayImage) {
    let tile = (picture.width().min(picture.height()) / 24).max(24);
    let mut paper = GrayImage::new(picture.width().div_ceil(tile), picture.height().div_ceil(tile));
    for (x, y, pixel) in picture.enumerate_pixels() {
        let brightest = &mut paper[(x / tile, y / tile)][0];
        *brightest = pixel[0].max(*brightest);
    }
    let paper = imageops::resize(&paper, picture.width(), picture.height(), FilterType::Triangle);
    for (pixel, paper) in picture.iter_mut().zip(paper.iter()) {
        *pixel = (u32::from(*pixel) * 255 / u32::from(*paper).max(60)).min(255) as u8;
    }
}

/// A blot that is shaped like a letter.
struct Letter {
    left: u32,
    bottom: u32,
    height: u32,
}

fn letters(picture: &GrayImage) -> Vec<Letter> {
    let (width, mut letters, mut waiting) = (picture.width() as usize, Vec::new(), Vec::new());
    let mut is_ink: Vec<_> = picture.iter().map(|pixel| *pixel < PALE).collect();
    for start in 0..is_ink.len() {
        if !std::mem::take(&mut is_ink[start]) {
            continue;
        }
        let (mut left, mut right, mut bottom) = (width, 0, 0);
        waiting.push(start);
        while let Some(at) = waiting.pop() {
            (left, right, bottom) =
                (left.min(at % width), right.max(at % width), bottom.max(at / width));
            for next in [at.wrapping_sub(1), at + 1, at.wrapping_sub(width), at + width] {
                waiting.extend(is_ink.get_mut(next).is_some_and(std::mem::take).then_some(next));
            }
        }
        let (wide, high) = (right - left + 1, bottom - start / width + 1);
        if (6..200).contains(&high) && wide < 5 * high && 5 * wide > high {
            letters.push(Letter { left: left as u32, bottom: bottom as u32, height: high as u32 });
        }
    }
    letters
}

/// The slope at which the letters' feet line up best.
fn slope(letters: &[Letter], letter_height: f32) -> f32 {
    let sharpness = |step: &i32| {
        let mut rows = std::collections::HashMap::<i32, usize>::new();
        for letter in letters.iter().take(5000) {
            let foot = letter.bottom as f32 - letter.left as f32 * *step as f32 * 0.002;
            *rows.entry((foot * 5.0 / letter_height) as i32).or_default() += 1;
        }
        (rows.values().map(|count| count * count).sum::<usize>(), -step.abs())
    };
    if letters.len() < 30 {
        0.0
    } else {
        (-70..=70).max_by_key(sharpness).unwrap_or_default() as f32 * 0.002
    }
}

/// Turned against the clock by `angle` radians, about its middle.
pub fn turned(picture: &GrayImage, angle: f32) -> GrayImage {
    let ((sine, cosine), middle) =
        (angle.sin_cos(), (picture.width() as f32 / 2.0, picture.height() as f32 / 2.0));
    GrayImage::from_fn(picture.width(), picture.height(), |x, y| {
        let (x, y) = (x as f32 - middle.0, y as f32 - middle.1);
        imageops::interpolate_bilinear(
            picture,
            middle.0 + x * cosine - y * sine,
            middle.1 + x * sine + y * cosine,
        )
        .unwrap_or(Luma([255]))
    })
}
