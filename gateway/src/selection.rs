//! The part of the catalog that an address such as `/mcp/tasks+cases/readonly` offers.

use chancery_runtime::{
    Error, Result,
    contract::{Rpc, contract},
    text::quote,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

const READ_ONLY: &str = "readonly";
const COMPACT: &str = "compact";

#[derive(Clone, Default)]
pub struct Selection {
    /// Empty for all.
    pub toolsets: Vec<String>,
    pub read_only: bool,
    /// Three tools are listed, through which the rest are reached.
    pub is_compact: bool,
}

impl Selection {
    /// Each of `upstreams` is a toolset too.
    pub(crate) fn from_path<'a>(
        path: &str,
        upstreams: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        // Some clients escape the plus sign.
        let path = path.trim_start_matches("/mcp").replace("%2B", "+").replace("%2b", "+");
        let words = || path.split(['/', '+']).filter(|word| !word.is_empty());
        let toolsets: Vec<_> = words()
            .filter(|word| ![READ_ONLY, COMPACT].contains(word))
            .map(str::to_owned)
            .collect();
        if !toolsets.is_empty() {
            let known: Vec<_> = upstreams.chain(contract().toolsets()).collect();
            let is_known = |name: &str| {
                known.contains(&name) || contract().rpcs().iter().any(|rpc| rpc.endpoint() == name)
            };
            if let Some(unknown) = toolsets.iter().find(|name| !is_known(name)) {
                return Err(Error::not_found(format!(
                    "There is no toolset {}. There are: {}.",
                    quote(unknown),
                    known.join(", ")
                )));
            }
        }
        Ok(Self {
            toolsets,
            read_only: words().any(|word| word == READ_ONLY),
            is_compact: words().any(|word| word == COMPACT),
        })
    }

    pub fn path(&self) -> String {
        let toolsets: Vec<_> = self
            .toolsets
            .iter()
            .map(|name| {
                utf8_percent_encode(name, const { &NON_ALPHANUMERIC.remove(b'_').remove(b'-') })
                    .to_string()
            })
            .collect();
        let parts = [
            "/mcp",
            &toolsets.join("+"),
            if self.is_compact { COMPACT } else { "" },
            if self.read_only { READ_ONLY } else { "" },
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
    }

    pub(crate) fn admit(&self, rpc: &Rpc) -> Result<()> {
        match rpc.endpoint() {
            "" => self.admit_to(&rpc.rules.toolset, &rpc.action, rpc.read_only),
            endpoint if self.toolsets.iter().any(|it| it == endpoint) => {
                self.admit_to(endpoint, &rpc.action, rpc.read_only)
            }
            endpoint => {
                Err(Error::denied(format!("{} is offered only at /mcp/{endpoint}.", rpc.action)))
            }
        }
    }

    pub(crate) fn admit_to(&self, toolset: &str, action: &str, read_only: bool) -> Result<()> {
        if self.read_only && !read_only {
            return Err(Error::denied(format!(
                "This connection may only read, and {action} makes changes. Connect to /mcp for it."
            )));
        }
        if !self.toolsets.is_empty() && !self.toolsets.iter().any(|it| it == toolset) {
            let offered = self.toolsets.join(", ");
            return Err(Error::denied(format!(
                "This connection offers the toolsets {offered}, and {action} is not in them. Connect to /mcp for it."
            )));
        }
        Ok(())
    }
}
