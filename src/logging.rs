//! The log, on standard error.

use std::io;

use anyhow::Result;
use serde::Deserialize;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn start(format: Format) -> Result<()> {
    let levels: Targets = std::env::var("CHANCERY_LOG")
        .as_deref()
        .unwrap_or("error,chancery=info,rmcp=off")
        .parse()?;
    let layer = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let layer = if format == Format::Json {
        // The default hook prints plain text, which would break a JSON log.
        std::panic::set_hook(Box::new(|info| tracing::error!(cause = %info, "a thread panicked")));
        layer.json().flatten_event(true).boxed()
    } else {
        layer.boxed()
    };
    Ok(tracing_subscriber::registry().with(layer).with(levels).try_init()?)
}
