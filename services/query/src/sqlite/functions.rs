//! The functions that queries may call, and those that the bundled SQLite lacks.

use std::{collections::HashSet, panic::AssertUnwindSafe};

use chancery_runtime::text::quote;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use rusqlite::{
    Connection, Error, Result,
    functions::{Aggregate, Context, FunctionFlags},
    types::{Value, ValueRef},
};
use rust_decimal::Decimal;

const PURE: FunctionFlags =
    FunctionFlags::SQLITE_DETERMINISTIC.union(FunctionFlags::SQLITE_INNOCUOUS);
const FULL_TEXT: [&str; 6] = ["match", "bm25", "highlight", "snippet", "offsets", "matchinfo"];

type OfOne = fn(f64) -> f64;
type OfTwo = fn(f64, f64) -> f64;
const ROUNDINGS: [(&str, OfOne); 4] =
    [("floor", f64::floor), ("ceil", f64::ceil), ("ceiling", f64::ceil), ("trunc", f64::trunc)];
const OF_ONE: [(&str, OfOne); 14] = [
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", f64::ln),
    ("log", f64::log10),
    ("log10", f64::log10),
    ("log2", f64::log2),
    ("sin", f64::sin),
    ("cos", f64::cos),
    ("tan", f64::tan),
    ("asin", f64::asin),
    ("acos", f64::acos),
    ("atan", f64::atan),
    ("radians", f64::to_radians),
    ("degrees", f64::to_degrees),
];
const OF_TWO: [(&str, OfTwo); 5] = [
    ("pow", f64::powf),
    ("power", f64::powf),
    ("mod", |left, right| left % right),
    ("atan2", f64::atan2),
    ("log", |base, number| number.log(base)),
];

/// Those that SQLite itself marks as having no side effects.
pub fn harmless(connection: &Connection) -> Result<HashSet<String>> {
    let mut statement = connection.prepare(
        "SELECT name FROM pragma_function_list WHERE flags & ? AND name <> 'sqlite_log'",
    )?;
    let names = statement.query_map([FunctionFlags::SQLITE_INNOCUOUS.bits()], |row| row.get(0))?;
    names.chain(FULL_TEXT.map(|name| Ok(name.to_owned()))).collect()
}

pub fn register(connection: &Connection, time_zone: &TimeZone) -> Result<()> {
    for (name, round) in ROUNDINGS {
        connection.create_scalar_function(name, 1, PURE, move |call| match call.get_raw(0) {
            ValueRef::Integer(whole) => Ok(Value::Integer(whole)),
            other => Ok(number(other).map(round).into()),
        })?;
    }
    for (name, function) in OF_ONE {
        connection.create_scalar_function(name, 1, PURE, move |call| {
            Ok(number(call.get_raw(0)).map(function).filter(|it| *it != f64::NEG_INFINITY))
        })?;
    }
    for (name, function) in OF_TWO {
        connection.create_scalar_function(name, 2, PURE, move |call| {
            Ok(number(call.get_raw(0))
                .zip(number(call.get_raw(1)))
                .map(|(left, right)| function(left, right)))
        })?;
    }
    connection.create_scalar_function("pi", 0, PURE, |_| Ok(std::f64::consts::PI))?;
    let time_zone = AssertUnwindSafe(time_zone.clone());
    connection.create_scalar_function("local_day", 1, PURE, move |call| {
        Ok(local_day(call.get_raw(0), &time_zone)?.map(|day| day.to_string()))
    })?;
    connection.create_aggregate_function("decimal_sum", 1, PURE, DecimalSum)
}

fn number(value: ValueRef) -> Option<f64> {
    match value {
        ValueRef::Integer(number) => Some(number as f64),
        ValueRef::Real(number) => Some(number),
        other => other.as_str().ok()?.trim().parse().ok(),
    }
}

/// The firm's day of ISO 8601 text, Unix time in seconds or milliseconds, or a Julian day number.
fn local_day(value: ValueRef, time_zone: &TimeZone) -> Result<Option<Date>> {
    const JULIAN_DAY_OF_1970: f64 = 2_440_587.5;
    let day_at = |time: Timestamp| time_zone.to_datetime(time).date();
    let day = match value {
        _ if is_blank(value) => return Ok(None),
        ValueRef::Text(_) if number(value).is_none() => value.as_str().ok().and_then(|text| {
            let text = text
                .trim()
                .replace('/', "-")
                .replace(" UTC", "Z")
                .replace(" +", "+")
                .replace(" -", "-");
            text.parse().map(day_at).or_else(|_| text.parse()).ok()
        }),
        _ => number(value).and_then(|number| match number {
            2e6..3e6 => {
                Timestamp::from_second(((number - JULIAN_DAY_OF_1970) * 86_400.0).round() as i64)
                    .ok()
                    .map(day_at)
            }
            // 20240131
            1e7..1e8 => number.to_string().parse().ok(),
            1e8..1e11 => Timestamp::from_second(number as i64).ok().map(day_at),
            1e11.. => Timestamp::from_millisecond(number as i64).ok().map(day_at),
            _ => None,
        }),
    };
    day.map(Some).ok_or_else(|| misfit(value, "a date such as 2024-01-31"))
}

/// Adds without the rounding of binary fractions, and gives text.
struct DecimalSum;

impl Aggregate<Decimal, String> for DecimalSum {
    fn init(&self, _: &mut Context) -> Result<Decimal> {
        Ok(Decimal::ZERO)
    }

    fn step(&self, call: &mut Context, sum: &mut Decimal) -> Result<()> {
        let value = call.get_raw(0);
        let amount = match value {
            _ if is_blank(value) => return Ok(()),
            ValueRef::Integer(number) => Some(number.into()),
            ValueRef::Real(number) => decimal_of(number),
            _ => value.as_str().ok().and_then(|text| Decimal::from_str_exact(text.trim()).ok()),
        };
        *sum = amount
            .and_then(|it| sum.checked_add(it))
            .ok_or_else(|| misfit(value, "an amount such as 1234.56"))?;
        Ok(())
    }

    fn finalize(&self, _: &mut Context, sum: Option<Decimal>) -> Result<String> {
        Ok(sum.unwrap_or_default().to_string())
    }
}

/// The decimal that was meant: a double keeps fifteen digits of it.
fn decimal_of(number: f64) -> Option<Decimal> {
    let cents = (number * 100.0).round();
    if cents / 100.0 == number && cents.abs() < 1e15 {
        return Some(Decimal::new(cents as i64, 2));
    }
    let digits: f64 = format!("{number:.14e}").parse().ok()?;
    digits.to_string().parse().ok()
}

fn is_blank(value: ValueRef) -> bool {
    value == ValueRef::Null || value.as_str().is_ok_and(|text| text.trim().is_empty())
}

fn misfit(value: ValueRef, expected: &str) -> Error {
    let shown = value.as_str().map(quote).ok().or(number(value).map(|it| it.to_string()));
    Error::UserFunctionError(
        format!("{} is not {expected}", shown.as_deref().unwrap_or("A blob")).into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(sql: &str) -> Result<String> {
        let connection = Connection::open_in_memory()?;
        register(&connection, &TimeZone::fixed(jiff::tz::offset(2)))?;
        connection.query_row(sql, [], |row| row.get(0))
    }

    #[test]
    fn a_day_is_read_however_it_is_stored() {
        let spellings = [
            "'2024-01-31'",
            "'2024/01/31'",
            "'2024-01-31 23:59:59'",
            "'2024-01-30T22:30:00Z'",
            "'1706653800'",
            "'2024-01-30 23:30:00 +0100'",
            "1706653800000",
            "20240131",
            "julianday('2024-01-31 12:00')",
        ];
        for spelling in spellings {
            assert_eq!(
                answer(&format!("SELECT local_day({spelling})")).unwrap(),
                "2024-01-31",
                "{spelling}"
            );
        }
        assert!(
            answer("SELECT local_day('03/04/2024')")
                .unwrap_err()
                .to_string()
                .contains("is not a date")
        );
    }

    #[test]
    fn sums_are_exact() {
        let sum = |values| answer(&format!("SELECT decimal_sum(column1) FROM (VALUES {values})"));
        assert_eq!(sum("(0.1), (0.1 + 0.1), ('0.005'), (NULL), ('')").unwrap(), "0.305");
        assert_eq!(sum("(0.1 + 0.2), (9007199254740993)").unwrap(), "9007199254740993.3");
        assert!(sum("('1,5')").unwrap_err().to_string().contains("is not an amount"));
    }
}
