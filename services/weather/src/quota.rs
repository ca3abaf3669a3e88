//! Keeps this process within the provider's free quota, and quiet after the provider has said stop.

use std::{collections::VecDeque, time::Duration};

use chancery_runtime::{Error, Result};
use tokio::time::Instant;
use tonic::Code;

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);
const FREE_QUOTA: [(usize, Duration, &str); 3] = [
    (600, MINUTE, "a minute"),
    (5_000, Duration::from_secs(3600), "an hour"),
    (10_000, DAY, "a day"),
];

pub struct Quota {
    is_free: bool,
    /// Every request's time, because a token bucket would let a window hold up to twice its share.
    sent: VecDeque<Instant>,
    refusal: Option<(Instant, Error)>,
}

impl Quota {
    pub fn new(is_free: bool) -> Self {
        Self { is_free, sent: VecDeque::new(), refusal: None }
    }

    /// Counts one request, or says how long to wait.
    pub fn spend(&mut self, now: Instant) -> Result<()> {
        if let Some((_, error)) = self.refusal.as_ref().filter(|(time, _)| now - *time < MINUTE) {
            return Err(error.clone());
        }
        if !self.is_free {
            return Ok(());
        }
        while self.sent.pop_front_if(|time| now - *time >= DAY).is_some() {}
        for (most, window, name) in FREE_QUOTA.into_iter().rev() {
            let oldest = self.sent.len().checked_sub(most).map(|index| now - self.sent[index]);
            if let Some(age) = oldest.filter(|age| *age < window) {
                return Err(exhausted(format!(
                    "Open-Meteo's free quota of {most} requests {name} is used up. Try again in {} s, or ask an admin to set weather.api_key.",
                    (window - age).as_secs() + 1
                )));
            }
        }
        self.sent.push_back(now);
        Ok(())
    }

    /// The provider does not say when its window ends, so it is asked again once a minute.
    pub fn refused(&mut self, now: Instant, reason: &str) -> Error {
        let error = exhausted(format!(
            "Open-Meteo's request limit is reached (HTTP 429): {reason} Try again later."
        ));
        self.refusal = Some((now, error.clone()));
        error
    }
}

fn exhausted(message: String) -> Error {
    Error::new(Code::ResourceExhausted, "PROVIDER_RATE_LIMITED", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_window_holds_more_than_its_share() {
        let (mut quota, start) = (Quota::new(true), Instant::now());
        let every_50_ms = (0..20 * 3600 * 4).map(|step| start + Duration::from_millis(50) * step);
        let sent: Vec<_> = every_50_ms.filter(|now| quota.spend(*now).is_ok()).collect();
        assert_eq!(sent.len(), 10_000);
        for (most, window, _) in FREE_QUOTA {
            assert!(sent.windows(most + 1).all(|run| run[most] - run[0] >= window));
        }
        assert!(quota.spend(start + DAY).is_ok());
    }

    #[test]
    fn a_key_lifts_the_quota_but_not_a_refusal() {
        let (mut quota, now) = (Quota::new(false), Instant::now());
        assert!((0..20_000).all(|_| quota.spend(now).is_ok()));
        quota.refused(now, "Enough.");
        assert!(quota.spend(now + MINUTE / 2).unwrap_err().message().contains("Enough."));
        assert!(quota.spend(now + MINUTE).is_ok());
    }
}
