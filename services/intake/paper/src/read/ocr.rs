//! Runs Tesseract on one picture.

use std::{
    io::{ErrorKind, Write},
    process::{Command, Stdio},
    sync::LazyLock,
};

use image::{GrayImage, imageops};
use regex::Regex;

use super::{
    Limits, Reader, Unreadable,
    clean::{self, Level, Rendering},
};
use crate::{
    layout::{Page, Rect, Word},
    words::has_digit,
};

/// With fewer of its letters in sure words, the picture may be lying on its side or upside down.
const UPRIGHT_SHARE: f32 = 0.3;
/// Words are placed as if the usual letter were this many points high.
const LETTER_POINTS: f32 = 7.0;
/// A poor picture is read in all of these ways, since each makes other mistakes.
const RENDERINGS: [Rendering; 3] = [
    Rendering { letter_height: 21.0, blur: 0.7, gamma: 1.5 },
    Rendering { letter_height: 26.0, blur: 1.0, gamma: 2.0 },
    Rendering { letter_height: 31.0, blur: 1.4, gamma: 1.2 },
];

static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[^0-9]{0,6}(?-u:(\d+[.,])+\d\d|[0-3]?\d[./-][0-3]?\d[./-](20)?\d\d)$")
        .expect("a fixed pattern")
});

pub fn read(reader: &mut Reader, picture: GrayImage) -> Result<Page, Unreadable> {
    if picture.width().min(picture.height()) < 8 {
        return Ok(Page::new(1.0, 1.0, Vec::new(), true));
    }
    let mut level = clean::level(picture.clone());
    let mut words = recognise(reader, &level, &RENDERINGS[0])?;
    for turn in [imageops::rotate90, imageops::rotate270, imageops::rotate180] {
        let (sure, all) = letters(&words);
        if sure as f32 >= UPRIGHT_SHARE * all as f32 {
            break;
        }
        let turned = clean::level(turn(&picture));
        let other = recognise(reader, &turned, &RENDERINGS[0])?;
        if letters(&other).0 > 2 * sure {
            (level, words) = (turned, other);
        }
    }
    let figures = words.iter().filter(|word| has_digit(&word.text));
    if 8 * figures.clone().filter(|word| word.certainty < 0.85).count() > figures.count() {
        for rendering in &RENDERINGS[1..] {
            words.extend(
                recognise(reader, &level, rendering)?
                    .into_iter()
                    .filter(|word| word.certainty > 0.3 || FIGURE.is_match(&word.text)),
            );
        }
        words = by_vote(words);
    }
    let points_a_pixel = LETTER_POINTS / level.letter_height;
    Ok(Page::new(
        level.picture.width() as f32 * points_a_pixel,
        level.picture.height() as f32 * points_a_pixel,
        words,
        true,
    ))
}

/// Those in sure words, and all of them.
fn letters(words: &[Word]) -> (usize, usize) {
    let sure = words.iter().filter(|word| word.certainty > 0.75 && word.text.len() > 2);
    (sure.map(|word| word.text.len()).sum(), words.iter().map(|word| word.text.len()).sum())
}

/// For each place, the word that the readings support most. A well-formed amount or date gets the benefit of the doubt.
fn by_vote(words: Vec<Word>) -> Vec<Word> {
    let overlap =
        |one: &Word, other: &Word| one.rect.holds(&other.rect) || other.rect.holds(&one.rect);
    let support = |word: &Word| {
        let votes = words
            .iter()
            .filter(|other| overlap(word, other) && other.text == word.text)
            .map(|other| 0.3 + other.certainty);
        votes.sum::<f32>()
            + if FIGURE.is_match(&word.text) { 0.9 + 0.05 * word.text.len() as f32 } else { 0.0 }
    };
    let mut ranked: Vec<_> = words.iter().map(|word| (support(word), word)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut kept: Vec<Word> = Vec::new();
    for (_, word) in ranked {
        if kept.iter().all(|other| !overlap(word, other)) {
            let is_disputed =
                words.iter().any(|other| overlap(word, other) && other.text != word.text);
            kept.push(Word {
                certainty: if is_disputed { 0.6 * word.certainty } else { word.certainty },
                ..word.clone()
            });
        }
    }
    kept
}

fn recognise(
    reader: &mut Reader,
    level: &Level,
    rendering: &Rendering,
) -> Result<Vec<Word>, Unreadable> {
    (reader.on_progress)();
    let picture = level.render(rendering);
    let points_a_pixel =
        LETTER_POINTS / level.letter_height * level.picture.width() as f32 / picture.width() as f32;
    Ok(words_of(&run_tesseract(reader.limits, &picture)?, points_a_pixel))
}

/// Runs Tesseract on a blank image, which fails as a scan would if a language is not installed.
pub fn check_ocr_languages(limits: &Limits) -> Result<(), Unreadable> {
    run_tesseract(limits, &GrayImage::from_pixel(64, 64, [255].into())).map(drop)
}

/// Returns Tesseract's TSV output.
fn run_tesseract(limits: &Limits, picture: &GrayImage) -> Result<String, Unreadable> {
    // As one block, since its own search for columns parts labels from their amounts.
    let mut command = Command::new(&limits.tesseract);
    command.args([
        "stdin",
        "stdout",
        "--psm",
        "6",
        "--dpi",
        "300",
        "-l",
        &limits.ocr_languages,
        "-c",
        "tessedit_create_tsv=1",
    ]);
    command
        .env("OMP_THREAD_LIMIT", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let output = command.spawn().and_then(|mut tesseract| {
        if let Some(mut input) = tesseract.stdin.take() {
            writeln!(input, "P5 {} {} 255", picture.width(), picture.height())
                .and_then(|()| input.write_all(picture))
                .ok();
        }
        tesseract.wait_with_output()
    });
    let output = output.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            Unreadable("A scan needs OCR, and Tesseract is not installed.".into())
        }
        _ => Unreadable(format!("Tesseract could not be run (intake.limits.tesseract): {error}.")),
    })?;
    // Tesseract exits with 0 as long as one of the languages loads.
    let diagnostics = String::from_utf8_lossy(&output.stderr);
    let missing_languages: Vec<_> = diagnostics
        .lines()
        .filter_map(|line| line.trim_end().strip_prefix("Failed loading language "))
        .collect();
    if !missing_languages.is_empty() {
        return Err(Unreadable(format!(
            "Tesseract has no language data for {} (intake.limits.ocr_languages).",
            missing_languages.join(", ")
        )));
    }
    if !output.status.success() {
        return Err(Unreadable(format!("Tesseract failed on a scan ({}).", output.status)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn words_of(table: &str, points_a_pixel: f32) -> Vec<Word> {
    let mut lines: Vec<Vec<Word>> = Vec::new();
    for row in table.lines() {
        let fields: Vec<_> = row.split('\t').collect();
        let number = |index: usize| fields[index].parse::<f32>().unwrap_or_default();
        match (&fields[..], lines.last_mut()) {
            (["4", ..], _) => lines.push(Vec::new()),
            (["5", _, _, _, _, _, _, _, _, _, _, text], Some(line))
                if !text.trim_matches([' ', '|', '_', '—', '~']).is_empty() =>
            {
                let [left, top, width, height] =
                    [6, 7, 8, 9].map(|index| number(index) * points_a_pixel);
                let rect = Rect { left, top, right: left + width, bottom: top + height };
                line.push(Word {
                    text: text.trim_matches([' ', '|']).to_owned(),
                    rect,
                    certainty: number(10) / 100.0,
                });
            }
            _ => {}
        }
    }
    // A word's own box depends on its letters, so each takes the usual box of its line.
    for line in lines.iter_mut().filter(|line| !line.is_empty()) {
        let median = |measure: fn(&Rect) -> f32| {
            let mut values: Vec<_> = line.iter().map(|word| measure(&word.rect)).collect();
            values.sort_by(f32::total_cmp);
            values[values.len() / 2]
        };
        let (middle, half) = (median(Rect::middle), 0.6 * median(Rect::height));
        line.iter_mut()
            .for_each(|word| (word.rect.top, word.rect.bottom) = (middle - half, middle + half));
    }
    lines.concat()
}
