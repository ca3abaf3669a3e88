//! Times are stored as microseconds since 1970, which both engines hold exactly.

use prost_types::Timestamp;

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

pub fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

pub fn timestamp(micros: i64) -> Timestamp {
    Timestamp {
        seconds: micros.div_euclid(SECOND),
        nanos: (micros.rem_euclid(SECOND) * 1000) as i32,
    }
}

pub fn micros(time: &Timestamp) -> i64 {
    time.seconds * SECOND + i64::from(time.nanos) / 1000
}
