//! Counts and times the calls that this process answers.

use std::{sync::LazyLock, time::Duration};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{Error, Node, audit::outbox};

type Labels<const N: usize> = [(&'static str, String); N];

static CALLS: LazyLock<Family<Labels<2>, Counter>> = LazyLock::new(Family::default);
static SECONDS: LazyLock<Family<Labels<1>, Histogram>> = LazyLock::new(|| {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 4.0, 9)))
});

pub fn count_call(action: &str, failure: Option<&Error>, took: Duration) {
    let action = ("action", action.to_owned());
    CALLS
        .get_or_create(&[
            action.clone(),
            ("result", failure.map_or("OK", Error::reason).to_owned()),
        ])
        .inc();
    SECONDS.get_or_create(&[action]).observe(took.as_secs_f64());
}

/// In OpenMetrics' text format.
pub async fn text(node: &Node) -> String {
    let (mut registry, lags) = (
        Registry::with_prefix("chancery"),
        Family::<Labels<1>, Gauge<f64, std::sync::atomic::AtomicU64>>::default(),
    );
    for store in node.stores() {
        if let Ok(micros) = outbox::lag(&store).await {
            lags.get_or_create(&[("service", store.service().to_owned())]).set(micros as f64 / 1e6);
        }
    }
    registry.register("calls", "Outside calls, by how they ended", CALLS.clone());
    registry.register("call_seconds", "How long outside calls took", SECONDS.clone());
    registry.register("audit_lag_seconds", "The age of the oldest event in an outbox", lags);
    node.actors.register(registry.sub_registry_with_prefix("actor"));
    let mut text = String::new();
    let _ = encode(&mut text, &registry);
    text
}
