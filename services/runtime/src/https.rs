//! The client for calls to outside providers.

use reqwest::{Client, ClientBuilder, redirect};
use tokio::sync::OnceCell;

use crate::{Error, Result};

/// Made on first use, since loading the system's certificates would slow every start.
pub async fn client() -> Result<&'static Client> {
    static CLIENT: OnceCell<Client> = OnceCell::const_new();
    // A redirect would carry a key to another host.
    CLIENT
        .get_or_try_init(async || {
            builder().redirect(redirect::Policy::none()).build().map_err(Error::internal)
        })
        .await
}

/// For a client with rules of its own.
pub fn builder() -> ClientBuilder {
    install_provider();
    Client::builder().user_agent(concat!("chancery/", env!("CARGO_PKG_VERSION")))
}

/// Comes before any library makes a TLS configuration of its own.
pub fn install_provider() {
    // It fails only if one is installed already.
    let _ = provider().install_default();
}

#[expect(
    deprecated,
    reason = "ring is the provider that sqlx, tonic and NATS use, and needs no CMake"
)]
pub(crate) fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
