//! Places and forecasts, from Open-Meteo.

mod forecast;
mod places;
mod provider;
mod quota;
mod rpc;

use std::sync::Arc;

use chancery_proto::weather::weather_service_server::WeatherServiceServer;
use chancery_runtime::{Node, Result, store::Schema};

pub use crate::provider::Config;

pub static SCHEMA: Schema = Schema { service: "weather", migrations: &[], still_visible: None };

pub async fn start(node: &Arc<Node>, config: &Config) -> Result<()> {
    let weather = rpc::Weather::new(provider::Provider::new(config)?);
    node.mount(node.open_store(&SCHEMA).await?, WeatherServiceServer::new(weather));
    Ok(())
}
