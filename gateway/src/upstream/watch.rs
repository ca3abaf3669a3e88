//! The actors that keep each upstream's offer current, and the last known one while it is away.

use std::{sync::Arc, time::Duration};

use chancery_runtime::{
    Error, Result,
    store::{Row, sql},
};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{
    Backend, Merged, Offer, Upstream, grpc, mcp,
    names::{Given, Namer},
};
use crate::Gateway;

/// How long a start waits for an upstream whose offer is known, and for one whose is not.
const PATIENCE: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];
/// Between two looks, however often an upstream says that it has changed.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Default, Deserialize, Serialize)]
struct Snapshot {
    description: Value,
    names: Given,
}

impl Upstream {
    /// What was known of another address says nothing of this one.
    fn source(&self) -> String {
        blake3::hash(
            format!("{:?}", (&self.config.grpc, &self.config.mcp, &self.config.command)).as_bytes(),
        )
        .to_hex()
        .to_string()
    }

    fn take_up(&self, snapshot: &mut Snapshot) -> Result<()> {
        let namer = Namer { config: &self.config, prefix: self.config.prefix(&self.name) };
        let offer: Offer = match self.backend {
            Backend::Grpc(_) => grpc::offer(&snapshot.description, &namer, &mut snapshot.names)?,
            Backend::Mcp(_) => mcp::offer(&snapshot.description, &namer, &mut snapshot.names),
        };
        for remark in offer.remarks.iter().filter(|it| !self.offer.load().remarks.contains(it)) {
            tracing::warn!(upstream = self.name, "{remark}");
        }
        self.offer.store(Arc::new(offer));
        Ok(())
    }
}

impl Gateway {
    /// Starts the upstreams on first use, so that a command which needs none starts no program.
    pub async fn upstream_catalog(self: &Arc<Self>) -> Result<Arc<Merged>> {
        self.upstreams
            .started
            .get_or_init(|| self.start_upstreams())
            .await
            .clone()
            .map(|()| self.upstreams.now())
    }

    async fn start_upstreams(self: &Arc<Self>) -> Result<()> {
        let mut first_looks = Vec::new();
        for upstream in &self.upstreams.all {
            let query = sql("SELECT snapshot FROM upstream_schemas WHERE name = ? AND source = ?")
                .bind(&upstream.name)
                .bind(upstream.source());
            let known = self
                .store
                .lookup(query, Row::take::<String>)
                .await?
                .and_then(|it| serde_json::from_str::<Snapshot>(&it).ok());
            let known = known.and_then(|mut it| upstream.take_up(&mut it).ok().map(|()| it));
            let (patience, looked) =
                (PATIENCE[usize::from(known.is_none())], Arc::new(Notify::new()));
            let (gateway, upstream, snapshot, signal) = (
                self.clone(),
                upstream.clone(),
                Arc::new(tokio::sync::Mutex::new(known.unwrap_or_default())),
                looked.clone(),
            );
            self.node.actors.spawn(&format!("upstream {}", upstream.name), move || {
                let (gateway, upstream, snapshot, signal) =
                    (gateway.clone(), upstream.clone(), snapshot.clone(), signal.clone());
                async move { gateway.follow(&upstream, &mut *snapshot.lock().await, &signal).await }
            });
            first_looks.push(async move { timeout(patience, looked.notified()).await });
        }
        join_all(first_looks).await;
        match &self.publish().clashes[..] {
            [] => Ok(()),
            clashes => Err(Error::precondition("NAME_CLASH", clashes.join("\n"))),
        }
    }

    fn publish(&self) -> Arc<Merged> {
        self.upstreams.merged.rcu(|before| Merged::of(&self.upstreams.all, &self.catalog, before));
        self.upstreams.changes.send_modify(|count| *count += 1);
        self.upstreams.now()
    }

    async fn follow(
        &self,
        upstream: &Upstream,
        snapshot: &mut Snapshot,
        looked: &Notify,
    ) -> Result<()> {
        let refresh = Duration::from_secs_f64(upstream.config.refresh_seconds);
        loop {
            let result = self.look(upstream, snapshot).await;
            *upstream.trouble.lock() = result
                .as_ref()
                .err()
                .map(|error| error.cause().unwrap_or(error.message()).to_owned());
            looked.notify_one();
            result?;
            sleep(SHORTEST_PAUSE).await;
            match &upstream.backend {
                Backend::Grpc(_) => sleep(refresh).await,
                Backend::Mcp(client) => drop(timeout(refresh, client.changed()).await),
            }
        }
    }

    async fn look(&self, upstream: &Upstream, snapshot: &mut Snapshot) -> Result<()> {
        // A program that does one thing at a time may be busy for as long as a call may take.
        let patience = upstream.config.timeout() + PATIENCE[1];
        let description = match &upstream.backend {
            Backend::Grpc(client) => timeout(patience, client.describe(&upstream.config)).await,
            Backend::Mcp(client) => {
                timeout(patience, client.describe()).await.inspect_err(|_| client.disconnect())
            }
        };
        let description = description
            .map_err(|_| Error::unavailable("It does not say what it offers in time."))??;
        if description == snapshot.description {
            return Ok(());
        }
        let mut new = Snapshot { description, names: snapshot.names.clone() };
        upstream.take_up(&mut new)?;
        if self.upstreams.started.initialized() {
            self.publish()
                .clashes
                .iter()
                .for_each(|clash| tracing::warn!("{clash} The second is left out."));
        } else {
            self.publish();
        }
        let keep = sql(
            "INSERT INTO upstream_schemas VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET source = excluded.source, snapshot = excluded.snapshot",
        );
        let keep = keep
            .bind(&upstream.name)
            .bind(upstream.source())
            .bind(serde_json::to_string(&new).map_err(Error::internal)?);
        self.store.maintain(async move |transaction| transaction.execute(keep).await).await?;
        *snapshot = new;
        Ok(())
    }
}
