//! TLS between Chancery's processes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

use crate::{Error, Result, https};

/// The `[tls]` settings.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// Trusted for other services and for NATS, in place of the system's authorities.
    pub ca_file: Option<PathBuf>,
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path)
        .map_err(|error| Error::invalid(format!("Cannot read {}: {error}.", path.display())))
}

impl Config {
    /// Relative paths are beside the settings file.
    pub fn locate(&mut self, beside: &Path) {
        [&mut self.cert_file, &mut self.key_file, &mut self.ca_file]
            .into_iter()
            .flatten()
            .for_each(|path| *path = beside.join(&*path));
    }

    pub fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        let (certificates, key) = match (&self.cert_file, &self.key_file) {
            (None, None) => return Ok(None),
            (Some(certificates), Some(key)) => (read(certificates)?, read(key)?),
            _ => {
                return Err(Error::invalid("[tls] needs both cert_file and key_file, or neither."));
            }
        };
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!(
                "tls.cert_file and tls.key_file are not a certificate and its key in PEM: {cause}."
            ))
        };
        let certificates = CertificateDer::pem_slice_iter(&certificates)
            .collect::<Result<_, _>>()
            .map_err(|it| unusable(&it))?;
        let key = PrivateKeyDer::from_pem_slice(&key).map_err(|it| unusable(&it))?;
        let mut config = ServerConfig::builder_with_provider(Arc::new(https::provider()))
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?
            .with_no_client_auth()
            .with_single_cert(certificates, key)
            .map_err(|it| unusable(&it))?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(Some(Arc::new(config).into()))
    }
}
