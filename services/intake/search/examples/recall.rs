//! How many of the ten truly nearest vectors the index finds. Takes two files of little-endian
//! floats with 384 dimensions: the passages' vectors and the questions'.

use std::{env, error::Error, fs, io::Write};

use chancery_search::{
    Facets, Place, Scope,
    vectors::{Vector, Vectors},
};

const DIMENSIONS: usize = 384;
const TOP: usize = 10;

fn read(path: Option<String>) -> Result<Vec<Vec<f32>>, Box<dyn Error>> {
    let bytes = fs::read(path.ok_or("usage: recall PASSAGES QUESTIONS")?)?;
    let floats =
        |vector: &[u8]| vector.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)).collect();
    Ok(bytes.as_chunks::<{ 4 * DIMENSIONS }>().0.iter().map(|vector| floats(vector)).collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (passages, questions) = (read(env::args().nth(1))?, read(env::args().nth(2))?);
    let mut vectors = Vectors::default();
    for (document_id, values) in (0..).zip(&passages) {
        let mut stored = Vec::new();
        Vector::new(values).write(Place::default(), &mut stored);
        vectors.revise(document_id, 1, 1, Some(Facets::default()));
        vectors.add(document_id, 1, DIMENSIONS, &stored, true);
    }
    let mut found = 0;
    for question in &questions {
        let exact: Vec<f32> =
            passages.iter().map(|it| it.iter().zip(question).map(|(a, b)| a * b).sum()).collect();
        let least = *exact.clone().select_nth_unstable_by(TOP - 1, |a, b| b.total_cmp(a)).1;
        let near = vectors.nearest(&Vector::new(question), &Scope::default(), TOP);
        found += near.iter().filter(|place| exact[place.document_id as usize] >= least).count();
    }
    Ok(writeln!(std::io::stdout(), "{:.3}", found as f64 / (TOP * questions.len()) as f64)?)
}
