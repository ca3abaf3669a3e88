//! A result as JSON text, written while rows are fetched and cut at its limits.

use std::io::Write;

use serde::Serialize;

/// Beyond this, a client that reads numbers as doubles would change a whole number.
const LARGEST_EXACT_INTEGER: u64 = 1 << 53;
/// JSON readers refuse deep nesting, so a deeper value is given as text.
const DEEPEST_VALUE: usize = 32;

#[derive(Clone, Copy)]
pub struct Bounds {
    pub rows: usize,
    pub bytes: usize,
    /// Where a reply of several rows stops. At most `bytes`.
    pub comfortable_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    Rows,
    Bytes,
}

pub struct Answer {
    pub columns: Vec<String>,
    /// An array of arrays.
    pub json: String,
    pub count: usize,
    pub cut: Option<Cut>,
    /// How the query was read, if that was in doubt.
    pub note: Option<String>,
}

pub struct Rows {
    json: Vec<u8>,
    count: usize,
    cut: Option<Cut>,
    bounds: Bounds,
}

impl Rows {
    pub fn new(bounds: Bounds) -> Self {
        let mut json = Vec::with_capacity(4096);
        json.push(b'[');
        Self { json, count: 0, cut: None, bounds }
    }

    /// Adds a row whose values `write` gives one by one, and says whether there was room for it.
    pub fn add<E>(
        &mut self,
        width: usize,
        mut write: impl FnMut(usize, &mut Cell) -> Result<(), E>,
    ) -> Result<bool, E> {
        if self.count == self.bounds.rows {
            self.cut = Some(Cut::Rows);
            return Ok(false);
        }
        let start = self.json.len();
        let room = if self.count == 0 { self.bounds.bytes } else { self.bounds.comfortable_bytes };
        self.json.extend_from_slice(if self.count == 0 { b"[" } else { b",[" });
        for index in 0..width {
            if index > 0 {
                self.json.push(b',');
            }
            write(index, &mut Cell(&mut self.json))?;
            if self.json.len() + "]]".len() > room {
                self.json.truncate(start);
                self.cut = Some(Cut::Bytes);
                return Ok(false);
            }
        }
        self.json.push(b']');
        self.count += 1;
        Ok(true)
    }

    /// Notes that a row follows which is too large to fetch.
    pub fn leave_out(&mut self) {
        self.cut = Some(if self.count == self.bounds.rows { Cut::Rows } else { Cut::Bytes });
    }

    pub fn finish(mut self, columns: Vec<String>) -> Answer {
        self.json.push(b']');
        let json = String::from_utf8(self.json).expect("cells are written as UTF-8");
        Answer { columns, json, count: self.count, cut: self.cut, note: None }
    }
}

/// Takes one value.
pub struct Cell<'a>(&'a mut Vec<u8>);

impl Cell<'_> {
    pub fn plain(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut *self.0, &value).expect("a plain value fits in memory");
    }

    pub fn integer(&mut self, number: i64) {
        if number.unsigned_abs() < LARGEST_EXACT_INTEGER {
            self.plain(number);
        } else {
            self.plain(number.to_string());
        }
    }

    pub fn real(&mut self, number: f64) {
        match number {
            f64::INFINITY => self.plain("Infinity"),
            f64::NEG_INFINITY => self.plain("-Infinity"),
            _ => self.plain(number),
        }
    }

    pub fn blob(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(br#""\\x"#);
        for byte in bytes {
            let _ = write!(self.0, "{byte:02x}");
        }
        self.0.push(b'"');
    }

    /// Copies JSON text onto one line, turning each number that a double would change into text.
    pub fn json(&mut self, text: &str) {
        let (start, mut depth, mut deepest, mut rest) = (self.0.len(), 0_usize, 0, text);
        while let Some(first) = rest.bytes().next() {
            let length = match first {
                b'"' => string_length(rest),
                b'-' | b'0'..=b'9' => rest
                    .bytes()
                    .take_while(|it| it.is_ascii_digit() || b"+-.eE".contains(it))
                    .count(),
                _ => 1,
            };
            let (token, after) = rest.split_at(length);
            match first {
                b'-' | b'0'..=b'9' if !survives_as_double(token) => self.plain(token),
                _ if first.is_ascii_whitespace() => {}
                _ => self.0.extend_from_slice(token.as_bytes()),
            }
            depth =
                depth + usize::from(b"[{".contains(&first)) - usize::from(b"]}".contains(&first));
            (deepest, rest) = (deepest.max(depth), after);
        }
        // Postgres's `json` type lets half of a surrogate pair through, which readers refuse.
        let is_unreadable = text.contains("\\u")
            && serde_json::from_slice::<serde_json::Value>(&self.0[start..]).is_err();
        if deepest > DEEPEST_VALUE || is_unreadable {
            self.0.truncate(start);
            self.plain(text);
        }
    }
}

/// Of the JSON string that `text` starts with.
fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    let end = text.bytes().position(|byte| {
        let ends = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        ends
    });
    end.map_or(text.len(), |end| end + 1)
}

fn survives_as_double(number: &str) -> bool {
    let has_exponent = number.contains(['e', 'E']);
    if number.len() <= 15 && !has_exponent {
        return true;
    }
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    number.parse::<f64>().is_ok_and(|double| {
        (has_exponent || double.abs() < LARGEST_EXACT_INTEGER as f64)
            && digits(number) == digits(&serde_json::Value::from(double).to_string())
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    fn copied(text: &str) -> String {
        let mut json = Vec::new();
        Cell(&mut json).json(text);
        String::from_utf8(json).unwrap()
    }

    #[test]
    fn numbers_become_text_only_where_a_double_would_change_them() {
        for kept in [
            "0",
            "-12.50",
            "9007199254740991",
            "0.30000000000000004",
            "1e+300",
            "1.5000000000000000",
        ] {
            assert_eq!(copied(kept), kept);
        }
        for changed in [
            "9007199254740993",
            "0.1234567890123456789",
            "1e400",
            "1e-400",
            "100000000000000000000",
        ] {
            assert_eq!(
                copied(&format!("{{\"a\":\n [{changed}]}}")),
                format!("{{\"a\":[\"{changed}\"]}}")
            );
        }
    }

    #[test]
    fn json_that_readers_refuse_becomes_text() {
        for text in [r#"["\ud800"]"#.to_owned(), "[".repeat(200) + &"]".repeat(200)] {
            assert_eq!(copied(&text), json!(text).to_string());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn copying_keeps_any_text_and_double(text in r#"[\\" 9e.\n\PC]{0,20}"#, number in -1e15..1e15) {
            let value = json!({ &text: [&text, number, true, null] });
            prop_assert_eq!(serde_json::from_str::<Value>(&copied(&format!("{value:#}"))).unwrap(), value);
        }

        #[test]
        fn a_result_is_a_prefix_and_says_when_it_is_not_all(texts in prop::collection::vec("\\PC{0,30}", 0..20), most in 1..20_usize, bytes in 10..400_usize) {
            let mut rows = Rows::new(Bounds { rows: most, bytes, comfortable_bytes: bytes });
            let _ = texts.iter().all(|text| rows.add(1, |_, cell| { cell.plain(text); Ok::<_, ()>(()) }).unwrap());
            let answer = rows.finish(Vec::new());
            let kept = serde_json::from_str::<Vec<Vec<String>>>(&answer.json).unwrap().concat();
            prop_assert!(texts.starts_with(&kept) && kept.len() <= most && answer.json.len() <= bytes);
            prop_assert_eq!((answer.count, answer.cut.is_some()), (kept.len(), kept.len() < texts.len()));
        }
    }
}
