//! Spells a query again in a form that any reader of SQL splits in the same way: no comments, one
//! kind of string, and parameters in place. Postgres is sent that, and never the caller's text.

use std::fmt;

use chancery_proto::options::{Scalar, scalar::Value};
use chancery_runtime::{Result, text::quote};
use sqlparser::{
    dialect::PostgreSqlDialect,
    tokenizer::{Token, Tokenizer},
};

use crate::{
    catalog::quoted,
    refusal::{failed, no_statement, several_statements, wrong_parameters},
};

/// Postgres cuts a longer name short, so it could stand for another.
const LONGEST_NAME: usize = 63;
const OPERATOR_CHARACTERS: &str = "+-*/<>=~!@#%^&|?";

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// A keyword or a name, in lower case.
    Word(String),
    Quoted(String),
    Text(String),
    /// A number, or a string of bits.
    Literal(String),
    Operator(String),
    Mark(&'static str),
    /// With its number, if it has one.
    Placeholder(Option<usize>),
}

impl Piece {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Word(name) | Self::Quoted(name) => Some(name),
            _ => None,
        }
    }

    fn word(word: &str) -> Self {
        Self::Word(word.to_owned())
    }
}

impl fmt::Display for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Literal(text) | Self::Operator(text) => f.write_str(text),
            Self::Quoted(name) => f.write_str(&quoted(name)),
            Self::Text(text) => f.write_str(&literal(text)),
            Self::Mark(mark) => f.write_str(mark),
            Self::Placeholder(_) => f.write_str("?"),
        }
    }
}

/// On one line, and the same whatever `standard_conforming_strings` is.
pub fn literal(text: &str) -> String {
    let prefix = if text.contains(['\\', '\n']) { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\n', "\\n").replace('\'', "''"))
}

pub fn join(pieces: &[Piece]) -> String {
    pieces.iter().map(Piece::to_string).collect::<Vec<_>>().join(" ")
}

pub fn respell(sql: &str, parameters: &[Scalar]) -> Result<Vec<Piece>> {
    let mut pieces = split(sql)?;
    while pieces.pop_if(|piece| *piece == Piece::Mark(";")).is_some() {}
    if pieces.is_empty() {
        return Err(no_statement());
    }
    if pieces.contains(&Piece::Mark(";")) {
        return Err(several_statements());
    }
    let pieces = fill_in(spell_out_table(pieces), parameters)?;
    let mut depth = 0;
    for piece in &pieces {
        depth += i32::from(*piece == Piece::Mark("(")) - i32::from(*piece == Piece::Mark(")"));
        match piece {
            _ if depth < 0 => return Err(failed("A `)` has no `(`")),
            Piece::Operator(run) if run.contains("--") || run.contains("/*") => {
                return Err(failed("Put a space between an operator and a comment"));
            }
            Piece::Text(text) if text.contains('\0') => {
                return Err(failed("Postgres text cannot hold a NUL character"));
            }
            Piece::Word(name) | Piece::Quoted(name)
                if name.len() > LONGEST_NAME || name.contains('\n') =>
            {
                return Err(failed(format!(
                    "The name {} must be one line of at most {LONGEST_NAME} bytes",
                    quote(name)
                )));
            }
            _ => {}
        }
    }
    if depth > 0 { Err(failed("A `(` has no `)`")) } else { Ok(pieces) }
}

fn split(sql: &str) -> Result<Vec<Piece>> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().map_err(failed)?;
    let (mut pieces, mut run) = (Vec::new(), String::new());
    for token in tokens.into_iter().chain([Token::EOF]) {
        let piece = match token {
            Token::Whitespace(_) | Token::EOF => None,
            Token::Word(word) if word.quote_style == Some('"') => Some(Piece::Quoted(word.value)),
            Token::Word(word) if word.quote_style.is_none() && is_plain_name(&word.value) => {
                Some(Piece::Word(word.value.to_ascii_lowercase()))
            }
            Token::SingleQuotedString(text)
            | Token::EscapedStringLiteral(text)
            | Token::UnicodeStringLiteral(text)
            | Token::NationalStringLiteral(text) => Some(Piece::Text(text)),
            Token::DollarQuotedString(text) => Some(Piece::Text(text.value)),
            Token::Number(digits, false) => Some(Piece::Literal(digits.replace('_', ""))),
            Token::HexStringLiteral(ref digits)
            | Token::SingleQuotedByteStringLiteral(ref digits)
                if digits.chars().all(|it| it.is_ascii_hexdigit()) =>
            {
                Some(Piece::Literal(token.to_string()))
            }
            Token::Placeholder(ref name)
                if let Some(Ok(number @ 1..)) = name.strip_prefix('$').map(str::parse) =>
            {
                Some(Piece::Placeholder(Some(number)))
            }
            other => {
                let text = other.to_string();
                if text.chars().all(|it| OPERATOR_CHARACTERS.contains(it)) {
                    run += &text;
                    continue;
                }
                let mark = ["(", ")", "[", "]", ",", ".", ":", "::", ":=", ";"]
                    .into_iter()
                    .find(|mark| *mark == text);
                Some(Piece::Mark(
                    mark.ok_or_else(|| failed(format!("{} is not Postgres SQL", quote(&text))))?,
                ))
            }
        };
        pieces.extend(operators(&std::mem::take(&mut run)));
        pieces.extend(piece);
    }
    Ok(pieces)
}

fn is_plain_name(name: &str) -> bool {
    let is_letter = |it: char| it.is_ascii_alphabetic() || it == '_' || !it.is_ascii();
    name.starts_with(is_letter)
        && name.chars().all(|it| is_letter(it) || it.is_ascii_digit() || it == '$')
}

/// Splits each `?` out of a run such as `=?`, unless the run is one of jsonb's operators.
fn operators(run: &str) -> Vec<Piece> {
    if ["@?", "?|", "?&"].contains(&run) {
        return vec![Piece::Operator(run.to_owned())];
    }
    let parts = run
        .split('?')
        .flat_map(|part| [Piece::Placeholder(None), Piece::Operator(part.to_owned())]);
    parts.skip(1).filter(|piece| *piece != Piece::Operator(String::new())).collect()
}

/// `TABLE name` is a query that the parser knows only in part.
fn spell_out_table(pieces: Vec<Piece>) -> Vec<Piece> {
    let mut spelled: Vec<Piece> = Vec::with_capacity(pieces.len());
    for piece in pieces {
        let is_label =
            spelled.last().is_some_and(|it| *it == Piece::Mark(".") || *it == Piece::word("as"));
        if piece == Piece::word("table") && !is_label {
            spelled.extend([
                Piece::word("select"),
                Piece::Operator("*".into()),
                Piece::word("from"),
            ]);
        } else {
            spelled.push(piece);
        }
    }
    spelled
}

/// A text parameter becomes a literal without a type, so Postgres reads it as a date or a uuid where one is wanted.
fn fill_in(pieces: Vec<Piece>, parameters: &[Scalar]) -> Result<Vec<Piece>> {
    let (mut filled, mut taken) = (Vec::with_capacity(pieces.len()), 0);
    let mut pieces = pieces.into_iter().peekable();
    while let Some(piece) = pieces.next() {
        let number = match piece {
            // No value can be followed by another, so this is jsonb's operator.
            Piece::Placeholder(None)
                if matches!(pieces.peek(), Some(Piece::Text(_) | Piece::Placeholder(_))) =>
            {
                filled.push(Piece::Operator("?".into()));
                continue;
            }
            Piece::Placeholder(number) => number.unwrap_or(taken + 1),
            other => {
                filled.push(other);
                continue;
            }
        };
        taken = taken.max(number);
        let digits = match parameters.get(number - 1).and_then(|it| it.value.as_ref()) {
            Some(Value::Integer(number)) => number.to_string(),
            Some(Value::Real(number)) if number.is_finite() => format!("{number:?}"),
            other => {
                filled.push(match other {
                    Some(Value::Text(text)) => Piece::Text(text.clone()),
                    Some(Value::Real(number)) => Piece::Text(number.to_string()),
                    Some(Value::Boolean(flag)) => Piece::Word(flag.to_string()),
                    _ => Piece::word("null"),
                });
                continue;
            }
        };
        filled.push(Piece::Mark("("));
        filled.extend(digits.starts_with('-').then(|| Piece::Operator("-".into())));
        filled.extend([Piece::Literal(digits.trim_start_matches('-').into()), Piece::Mark(")")]);
    }
    if taken == parameters.len() {
        Ok(filled)
    } else {
        Err(wrong_parameters(taken, parameters.len()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn text(text: &str) -> Scalar {
        Scalar { value: Some(Value::Text(text.into())) }
    }

    #[test]
    fn placeholders_are_told_from_operators_and_text() {
        let pieces = respell(
            "SELECT '?', j ? 'a', j ?| $$b$$ /* ? */ FROM T WHERE a=? AND j ? ?;",
            &[text("x"), text("y")],
        );
        assert_eq!(
            join(&pieces.unwrap()),
            "select '?' , j ? 'a' , j ?| 'b' from t where a = 'x' and j ? 'y'"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn any_parameter_stays_one_text(value in r#"['"\\;?$\n\rEé*/ -]{0,12}"#) {
            let spelled = join(&respell("SELECT ?", &[text(&value)]).unwrap());
            prop_assert_eq!(respell(&spelled, &[]).unwrap(), [Piece::word("select"), Piece::Text(value)]);
        }

        #[test]
        fn spelling_again_changes_nothing(sql in r#"['"\\;$\nEUXa1.&()*/ =-]{0,12}"#) {
            if let Ok(pieces) = respell(&sql, &[]) {
                prop_assert_eq!(respell(&join(&pieces), &[]).unwrap(), pieces);
            }
        }
    }
}
