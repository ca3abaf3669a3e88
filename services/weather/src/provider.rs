//! Requests to Open-Meteo: bounded in time and size, and repeated only where that can help.

use std::time::Duration;

use chancery_runtime::{Error, Result, https, text::byte_size};
use parking_lot::Mutex;
use reqwest::{Client, StatusCode, Url};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;

use crate::quota::Quota;

pub const SOURCE: &str = "Open-Meteo";
pub const ATTRIBUTION: &str = "Weather data by Open-Meteo.com (https://open-meteo.com/), CC BY 4.0";

const LARGEST_BODY: usize = 1 << 20;
/// Before the second attempt and the third.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(600)];
const LONGEST_REASON: usize = 300;

#[derive(Deserialize)]
#[serde(default)]
pub struct Config {
    forecast_url: Option<String>,
    geocoding_url: Option<String>,
    api_key: Option<String>,
    timeout_seconds: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self { forecast_url: None, geocoding_url: None, api_key: None, timeout_seconds: 10 }
    }
}

#[derive(Clone, Copy)]
pub enum Api {
    Forecast,
    Places,
}

impl Config {
    pub fn check(&self) -> Result<()> {
        if self.timeout_seconds == 0 {
            return Err(Error::invalid("weather.timeout_seconds must be at least 1."));
        }
        self.url(Api::Forecast).and(self.url(Api::Places)).map(drop)
    }

    fn key(&self) -> Option<&str> {
        self.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty())
    }

    fn url(&self, api: Api) -> Result<Url> {
        let (setting, given, free) = match api {
            Api::Forecast => ("forecast_url", &self.forecast_url, "api.open-meteo.com/v1/forecast"),
            Api::Places => {
                ("geocoding_url", &self.geocoding_url, "geocoding-api.open-meteo.com/v1/search")
            }
        };
        // The free hosts take no key, so a key moves them to the customers' hosts even when they are spelled out.
        let url = match given.clone().filter(|url| *url != format!("https://{free}")) {
            Some(url) => url,
            None if self.key().is_some() => format!("https://customer-{free}"),
            None => format!("https://{free}"),
        };
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| Error::invalid(format!("weather.{setting} must be an http(s) address.")))
    }
}

pub struct Provider {
    forecast_url: Url,
    places_url: Url,
    key: Option<String>,
    patience: Duration,
    quota: Mutex<Quota>,
}

/// What a refusal has, whatever its status.
#[derive(Deserialize)]
struct Flagged {
    #[serde(rename = "error")]
    _error: bool,
}

enum Failure {
    Passing(Error),
    Lasting(Error),
}

impl Provider {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            forecast_url: config.url(Api::Forecast)?,
            places_url: config.url(Api::Places)?,
            key: config.key().map(str::to_owned),
            patience: Duration::from_secs(config.timeout_seconds.into()),
            quota: Mutex::new(Quota::new(config.key().is_none())),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, api: Api, query: &[(&str, String)]) -> Result<T> {
        let mut url = match api {
            Api::Forecast => self.forecast_url.clone(),
            Api::Places => self.places_url.clone(),
        };
        url.query_pairs_mut()
            .extend_pairs(query)
            .extend_pairs(self.key.iter().map(|key| ("apikey", key)));
        let body = timeout(self.patience, self.persist(url)).await.map_err(|_| {
            let seconds = self.patience.as_secs();
            let message =
                format!("Open-Meteo timed out: no answer within {seconds} s. Try again later.");
            Error::new(Code::DeadlineExceeded, "PROVIDER_TIMEOUT", message)
        })??;
        serde_json::from_slice(&body).map_err(|error| {
            // A failure after the status was sent shows only as text at the end of the body.
            let text = self.without_key(&String::from_utf8_lossy(&body));
            let end = &text[text.ceil_char_boundary(text.len().saturating_sub(120))..];
            let cause = self.without_key(&error.to_string());
            bad_reply(&format!(
                "it is broken off or is not the expected JSON, and ends with {end:?}"
            ))
            .because(cause)
        })
    }

    async fn persist(&self, url: Url) -> Result<Vec<u8>> {
        let client = https::client().await?;
        let mut pauses = PAUSES.into_iter();
        loop {
            self.quota.lock().spend(Instant::now())?;
            match self.attempt(client, url.clone()).await {
                Ok(body) => return Ok(body),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(error)) => sleep(pauses.next().ok_or(error)?).await,
            }
        }
    }

    async fn attempt(&self, client: &Client, url: Url) -> Result<Vec<u8>, Failure> {
        let cut_off = |error: reqwest::Error| {
            // The address holds the key.
            let cause = format!("{:?}", error.without_url());
            Failure::Passing(outage("cannot be reached").because(cause))
        };
        let mut response = client.get(url).send().await.map_err(cut_off)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(cut_off)? {
            if body.len() + chunk.len() > LARGEST_BODY {
                let problem =
                    format!("it is too large, over the limit of {}", byte_size(LARGEST_BODY));
                return Err(Failure::Lasting(bad_reply(&problem)));
            }
            body.extend_from_slice(&chunk);
        }
        match response.status() {
            StatusCode::OK if serde_json::from_slice::<Flagged>(&body).is_err() => Ok(body),
            status => Err(self.refusal(status, &body)),
        }
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> Failure {
        let body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        let reason = self.without_key(body["reason"].as_str().unwrap_or("It gave no reason"));
        let reason: String =
            reason.trim_end_matches('.').chars().take(LONGEST_REASON).chain(['.']).collect();
        let code = status.as_u16();
        match code {
            500.. => Failure::Passing(outage(&format!("is failing (HTTP {code})"))),
            429 if reason.to_lowercase().contains("concurrent") => {
                Failure::Passing(outage("has too many concurrent requests (HTTP 429)"))
            }
            429 => Failure::Lasting(self.quota.lock().refused(Instant::now(), &reason)),
            _ => Failure::Lasting(Error::precondition(
                "PROVIDER_REFUSED",
                format!(
                    "Open-Meteo refused the request (HTTP {code}): {reason} If the arguments are right, ask an admin to check the weather settings."
                ),
            )),
        }
    }

    fn without_key(&self, text: &str) -> String {
        self.key.as_ref().map_or_else(|| text.to_owned(), |key| text.replace(key, "***"))
    }
}

fn outage(problem: &str) -> Error {
    let message = format!("Open-Meteo {problem}, after three attempts. Try again later.");
    Error::new(Code::Unavailable, "PROVIDER_UNAVAILABLE", message)
}

pub fn bad_reply(problem: &str) -> Error {
    let message = format!("Open-Meteo's reply cannot be used: {problem}. Try again later.");
    Error::new(Code::Unavailable, "PROVIDER_BAD_REPLY", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_moves_the_free_hosts_and_no_others() {
        let hosts = |config: &Config| {
            [Api::Forecast, Api::Places]
                .map(|api| config.url(api).unwrap().host_str().unwrap().to_owned())
        };
        let mut config = Config::default();
        assert_eq!(hosts(&config), ["api.open-meteo.com", "geocoding-api.open-meteo.com"]);
        config.api_key = Some("secret".into());
        config.forecast_url = Some("https://api.open-meteo.com/v1/forecast".into());
        assert_eq!(
            hosts(&config),
            ["customer-api.open-meteo.com", "customer-geocoding-api.open-meteo.com"]
        );
        config.forecast_url = Some("http://weather.example/v1/forecast".into());
        assert_eq!(hosts(&config)[0], "weather.example");
    }
}
