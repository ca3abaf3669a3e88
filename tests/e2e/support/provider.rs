//! Stands in for an outside provider.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, response::IntoResponse};
use http::{StatusCode, Uri};
use serde_json::json;
use tokio::net::TcpListener;

#[derive(Clone)]
pub enum Canned {
    Reply(u16, String),
    Slow(String),
    Endless,
    Silence,
}

pub struct Provider {
    /// The `[weather]` section that points here.
    pub settings: String,
    pub url: String,
    state: Arc<Mutex<(Vec<Canned>, Vec<String>)>>,
}

impl Provider {
    pub async fn start() -> Self {
        let state = Arc::new(Mutex::new((vec![Canned::Reply(200, forecast())], Vec::new())));
        let shared = state.clone();
        let answer = async move |uri: Uri, headers: http::HeaderMap, body: String| {
            let canned = {
                let (replies, requests) = &mut *shared.lock().unwrap();
                requests.push(format!("{uri} {headers:?} {body}"));
                if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() }
            };
            match canned {
                Canned::Reply(status, body) => {
                    (StatusCode::from_u16(status).unwrap(), body).into_response()
                }
                Canned::Slow(body) => {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                    body.into_response()
                }
                Canned::Endless => {
                    Body::from_stream(futures_util::stream::repeat(Ok::<_, Infallible>(
                        " ".repeat(8192),
                    )))
                    .into_response()
                }
                Canned::Silence => std::future::pending().await,
            }
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self {
            settings: format!(
                "[weather]\nforecast_url = '{base}/forecast'\ngeocoding_url = '{base}/search'\n"
            ),
            url: base,
            state,
        }
    }

    /// The last one is repeated. Earlier requests are forgotten.
    pub fn will_give(&self, replies: impl Into<Vec<Canned>>) {
        *self.state.lock().unwrap() = (replies.into(), Vec::new());
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().1.clone()
    }
}

pub fn forecast() -> String {
    json!({
        "timezone": "Europe/Oslo",
        "utc_offset_seconds": 3600,
        "current": { "time": "2031-01-05T00:15", "temperature_2m": -3.5, "weather_code": 71 },
        "daily": { "time": ["2031-01-05", "2031-01-06"], "weather_code": [73, null], "temperature_2m_max": [-1.0, null] },
    })
    .to_string()
}
