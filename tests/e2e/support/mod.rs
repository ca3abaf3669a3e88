pub mod backing;
mod firm;
mod mcp;
pub mod provider;
pub mod shop;
mod stdio;

use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) use self::shop::on_both_engines;
pub use self::{
    firm::{Firm, Folder, Shape},
    mcp::Mcp,
    shop::{Database, Engine, Shop},
    stdio::Stdio,
};

/// Waits for something that another process does in its own time.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// One field of each row.
pub fn column(rows: &Value, field: &str) -> Vec<Value> {
    rows.as_array()
        .unwrap_or_else(|| panic!("not a list: {rows}"))
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

/// Asserts that `actual` has every field of `expected`, at any depth.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match expected {
            Value::Object(fields) => {
                fields.iter().all(|(name, value)| actual.get(name).is_some_and(|it| has(it, value)))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected}\nin {actual}");
}

#[track_caller]
pub fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in {text:?}");
}
