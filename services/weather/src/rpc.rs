use std::{hash::Hash, sync::Arc, time::Duration};

use chancery_proto::weather::{weather_service_server::WeatherService, *};
use chancery_runtime::{Call, Error, Reply, Result};
use moka::future::Cache;
use tonic::Request;

use crate::{
    forecast,
    places::{self, Found},
    provider::{ATTRIBUTION, Api, Provider, SOURCE},
};

const KEPT_FOR: Duration = Duration::from_secs(300);
const MOST_KEPT: u64 = 1000;

pub struct Weather {
    provider: Provider,
    forecasts: Cache<forecast::Question, WeatherForecastResponse>,
    places: Cache<places::Question, Arc<Found>>,
}

impl Weather {
    pub fn new(provider: Provider) -> Self {
        Self { provider, forecasts: cache(), places: cache() }
    }
}

fn cache<K, V>() -> Cache<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    Cache::builder().max_capacity(MOST_KEPT).time_to_live(KEPT_FOR).build()
}

/// The answer, and whether another call fetched it. Calls that ask at the same time share one
/// fetch, and a failure is not kept.
async fn shared<K, V>(
    cache: &Cache<K, V>,
    question: &K,
    fetch: impl Future<Output = Result<V>>,
) -> Result<(V, bool)>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    let entry = cache.entry_by_ref(question).or_try_insert_with(Box::pin(fetch)).await;
    let entry = entry.map_err(Arc::<Error>::unwrap_or_clone)?;
    let cached = !entry.is_fresh();
    Ok((entry.into_value(), cached))
}

#[tonic::async_trait]
impl WeatherService for Weather {
    async fn search_locations(
        &self,
        request: Request<SearchLocationsRequest>,
    ) -> Reply<SearchLocationsResponse> {
        let (_, request) = Call::of(request)?;
        let question = places::Question::new(&request)?;
        let fetch = async { self.provider.get(Api::Places, &question.query()).await.map(Arc::new) };
        let (found, _) = shared(&self.places, &question, fetch).await?;
        let (locations, note) = question.choose(&found);
        let (source, attribution) = (SOURCE.into(), ATTRIBUTION.into());
        Ok(SearchLocationsResponse { locations, note, source, attribution }.into())
    }

    async fn weather_forecast(
        &self,
        request: Request<WeatherForecastRequest>,
    ) -> Reply<WeatherForecastResponse> {
        let (_, request) = Call::of(request)?;
        let question = forecast::Question::new(&request);
        let fetch =
            async { question.read(self.provider.get(Api::Forecast, &question.query()).await?) };
        let (forecast, cached) = shared(&self.forecasts, &question, fetch).await?;
        Ok(WeatherForecastResponse { cached, ..forecast }.into())
    }
}
