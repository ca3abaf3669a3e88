//! Originals, kept unchanged. Each document has its own copy, named by its SHA-256, so deleting one never touches another.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use chancery_runtime::{Error, Result, Store, access::new_secret, clock, https};
use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{
    ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    buffered::BufWriter,
    local::LocalFileSystem,
    path::Path,
    prefix::PrefixStore,
};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use crate::{provider::format_error_chain, store::pending_blobs};

const INCOMING: &str = "incoming";
/// The smallest part that S3 takes.
const PART_BYTES: usize = 5 << 20;
/// object_store's default `timeout` of 30 s covers a whole body, which a large download exceeds.
/// The read timeout detects a stalled connection instead.
const S3_TIMEOUTS: [(ClientConfigKey, &str); 2] =
    [(ClientConfigKey::Timeout, "24h"), (ClientConfigKey::ReadTimeout, "30s")];

pub struct Blobs(Arc<dyn ObjectStore>);

pub struct Blob {
    pub name: String,
    pub sha256: String,
    pub size: u64,
}

/// Bytes that are stored, but not yet under their name.
struct Draft {
    path: Path,
    /// The last part of the path.
    unique: String,
    sha256: String,
    size: u64,
}

fn fault(cause: impl std::error::Error + 'static) -> Error {
    let causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |it| it.source());
    let mut kinds = causes.filter_map(|it| it.downcast_ref().map(std::io::Error::kind));
    if kinds.any(|kind| kind == std::io::ErrorKind::StorageFull) {
        return Error::disk_full().because(cause);
    }
    Error::unavailable("The document storage is unreachable. Try again shortly.")
        .because(format_error_chain(&cause))
}

impl Blobs {
    pub fn in_folder(folder: &std::path::Path) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(fault)?;
        Ok(Self(Arc::new(
            LocalFileSystem::new_with_prefix(folder).map_err(fault)?.with_fsync(true),
        )))
    }

    /// `options` come on top of the usual AWS variables, and have their names in lower case without `aws_`.
    pub fn on_s3(url: &str, options: &BTreeMap<String, String>) -> Result<Self> {
        let place = url.strip_prefix("s3://").ok_or_else(|| {
            Error::invalid(
                "storage_url must be like s3://bucket/prefix. Leave it out for the data folder.",
            )
        })?;
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        for (key, duration) in S3_TIMEOUTS {
            if std::env::var_os(format!("AWS_{}", key.as_ref().to_uppercase())).is_none() {
                builder = builder.with_config(AmazonS3ConfigKey::Client(key), duration);
            }
        }
        for (name, value) in options {
            builder = builder.with_config(
                name.parse()
                    .map_err(|_| Error::invalid(format!("Unknown setting `storage.{name}`.")))?,
                value,
            );
        }
        https::install_provider();
        Ok(Self(Arc::new(PrefixStore::new(
            builder
                .build()
                .map_err(|error| Error::invalid(format!("Cannot use storage_url: {error}.")))?,
            prefix,
        ))))
    }

    /// Stores the bytes as they come. The sweeper deletes the blob unless a document that refers to
    /// it is committed to `store`.
    pub(crate) async fn put(
        &self,
        store: &Store,
        parts: impl Stream<Item = Result<Bytes>>,
    ) -> Result<Blob> {
        let Draft { path, unique, sha256, size } = self.draft(parts).await?;
        let name = format!("{}/{sha256}-{unique}", &sha256[..2]);
        let (pending_name, pending_sha256) = (name.clone(), sha256.clone());
        let registration = store.maintain(async move |transaction| {
            pending_blobs::insert(transaction, &pending_name, &pending_sha256).await
        });
        if let Err(error) = registration.await {
            let _ = self.delete(path.as_ref()).await;
            return Err(error);
        }
        self.0.rename(&path, &Path::from(&*name)).await.map_err(fault)?;
        Ok(Blob { name, sha256, size })
    }

    /// From a backup, if the bytes are those that the name stands for.
    pub async fn put_back(
        &self,
        name: &str,
        parts: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let Draft { path, sha256, .. } = self.draft(parts).await?;
        if !name.contains(&sha256) {
            return Err(Error::invalid(format!(
                "The backup is damaged: the original {name} has other bytes."
            )));
        }
        self.0.rename(&path, &Path::from(name)).await.map_err(fault)
    }

    pub async fn probe(&self) -> Result<()> {
        let Draft { path, .. } =
            self.draft(futures_util::stream::iter([Ok(Bytes::from("probe"))])).await?;
        self.get(path.as_ref()).await.map(drop).and(self.delete(path.as_ref()).await)
    }

    async fn draft(&self, parts: impl Stream<Item = Result<Bytes>>) -> Result<Draft> {
        let mut parts = std::pin::pin!(parts);
        let unique = hex::encode(&new_secret().as_bytes()[..12]);
        let path = Path::from_iter([INCOMING, &unique]);
        let mut writer = BufWriter::with_capacity(self.0.clone(), path.clone(), PART_BYTES)
            .with_max_concurrency(1);
        let (mut hash, mut size) = (Sha256::new(), 0);
        let written = async {
            while let Some(part) = parts.try_next().await? {
                hash.update(&part);
                size += part.len() as u64;
                writer.put(part).await.map_err(fault)?;
            }
            Ok(())
        };
        if let Err(error) = written.await {
            let _ = writer.abort().await;
            return Err(error);
        }
        writer.shutdown().await.map_err(fault)?;
        Ok(Draft { path, unique, sha256: hex::encode(hash.finalize()), size })
    }

    pub async fn get(&self, name: &str) -> Result<BoxStream<'static, Result<Bytes>>> {
        match self.0.get(&Path::from(name)).await {
            Ok(found) => Ok(found.into_stream().map_err(fault).boxed()),
            Err(cause @ object_store::Error::NotFound { .. }) => Err(Error::precondition(
                "ORIGINAL_MISSING",
                "The document's file is missing from the storage.",
            )
            .because(cause)),
            Err(cause) => Err(fault(cause)),
        }
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        match self.0.delete(&Path::from(name)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(fault(cause)),
        }
    }

    /// Removes what uploads that broke off have left.
    pub async fn sweep(&self) -> Result<()> {
        let mut drafts = self.0.list(Some(&Path::from(INCOMING)));
        while let Some(draft) = drafts.try_next().await.map_err(fault)? {
            if draft.last_modified.timestamp_micros() < clock::now() - clock::DAY {
                self.delete(draft.location.as_ref()).await?;
            }
        }
        Ok(())
    }
}
