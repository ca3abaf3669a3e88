//! Parses `nats_url`: `[CREDENTIALS@]SERVER[,SERVER…][?PARAMETER=VALUE&…]`.

use std::path::PathBuf;

use async_nats::ServerAddr;
use percent_encoding::percent_decode_str;

use crate::{Error, Result};

const PARAMETERS: [&str; 3] = ["credentials_file=", "max_bytes=", "replicas="];
const SCHEMES: [&str; 2] = ["nats://", "tls://"];

#[derive(Default)]
pub struct NatsConfig {
    pub servers: Vec<ServerAddr>,
    pub credentials: Credentials,
    pub limits: StreamLimits,
}

#[derive(Debug, Default, PartialEq)]
pub enum Credentials {
    #[default]
    None,
    Token(String),
    Password {
        user: String,
        password: String,
    },
    File(PathBuf),
}

#[derive(Clone, Copy, Default)]
pub struct StreamLimits {
    pub max_bytes: Option<i64>,
    pub replicas: Option<usize>,
}

impl NatsConfig {
    /// A password may hold unescaped `,`, `?` and `@`, so these delimit only in context.
    pub fn parse(url: &str) -> Result<Self> {
        let (mut remaining, query) = split_before(url.trim(), '?', &PARAMETERS);
        let mut config = Self::default();
        loop {
            let (server, rest) = split_before(remaining, ',', &SCHEMES);
            config.add_servers(server)?;
            if rest.is_empty() {
                break;
            }
            remaining = rest;
        }
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            config.set_parameter(parameter)?;
        }
        Ok(config)
    }

    fn add_servers(&mut self, url: &str) -> Result<()> {
        let (scheme, authority) = url.split_once("://").unwrap_or(("nats", url));
        let (user_info, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        match user_info.split_once(':') {
            Some((user, password)) => self.set_credentials(Credentials::Password {
                user: decode_component(user),
                password: decode_component(password),
            })?,
            None if user_info.is_empty() => {}
            None => self.set_credentials(Credentials::Token(decode_component(user_info)))?,
        }
        for host in hosts.split(',').map(str::trim) {
            if host.contains('?') {
                return Err(unknown_parameter_error());
            }
            let server = format!("{scheme}://{host}").parse::<ServerAddr>().ok();
            self.servers.push(server.filter(|server| !server.host().is_empty()).ok_or_else(
                || Error::invalid("nats_url is not an address such as nats://host:4222."),
            )?);
        }
        Ok(())
    }

    fn set_credentials(&mut self, credentials: Credentials) -> Result<()> {
        if self.credentials != Credentials::None && self.credentials != credentials {
            return Err(Error::invalid(
                "nats_url must have one set of credentials for all servers.",
            ));
        }
        self.credentials = credentials;
        Ok(())
    }

    fn set_parameter(&mut self, parameter: &str) -> Result<()> {
        match parameter.split_once('=') {
            Some(("credentials_file", path)) => {
                self.set_credentials(Credentials::File(decode_component(path).into()))?;
            }
            Some(("max_bytes", value)) => {
                let bytes = value.parse().ok().filter(|bytes| *bytes >= 1 << 20);
                self.limits.max_bytes = Some(bytes.ok_or_else(|| {
                    Error::invalid("max_bytes in nats_url must be an integer of at least 1048576.")
                })?);
            }
            Some(("replicas", value)) => {
                let count = value.parse().ok().filter(|count| (1..=5).contains(count));
                self.limits.replicas =
                    Some(count.ok_or_else(|| {
                        Error::invalid("replicas in nats_url must be from 1 to 5.")
                    })?);
            }
            _ => return Err(unknown_parameter_error()),
        }
        Ok(())
    }
}

fn unknown_parameter_error() -> Error {
    Error::invalid("nats_url takes only the parameters credentials_file, max_bytes and replicas.")
}

/// Splits at the first `delimiter` that is followed by one of `prefixes`.
fn split_before<'a>(text: &'a str, delimiter: char, prefixes: &[&str]) -> (&'a str, &'a str) {
    text.match_indices(delimiter)
        .map(|(index, _)| (&text[..index], text[index + 1..].trim_start()))
        .find(|(_, rest)| prefixes.iter().any(|prefix| rest.starts_with(prefix)))
        .unwrap_or((text, ""))
}

fn decode_component(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_password_is_the_same_escaped_or_not(password in "[a-c=@,?#/:&é]{1,12}") {
            for spelling in [utf8_percent_encode(&password, NON_ALPHANUMERIC).to_string(), password.clone()] {
                let url = format!("tls://u:{spelling}@one:1,two, nats://u:{spelling}@[::1]:3?replicas=3");
                let config = NatsConfig::parse(&url).unwrap();
                let servers: Vec<_> = config.servers.iter().map(ServerAddr::as_url_str).collect();
                prop_assert_eq!(servers, ["tls://one:1", "tls://two", "nats://[::1]:3"]);
                prop_assert_eq!(config.limits.replicas, Some(3));
                let expected = Credentials::Password { user: "u".into(), password: password.clone() };
                prop_assert_eq!(config.credentials, expected);
            }
        }
    }
}
