//! All upstreams' offers as one unchanging catalog.

use std::{collections::BTreeMap, sync::Arc};

use percent_encoding::percent_decode_str;
use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};

use super::{
    Entry, Upstream,
    config::{matches, pattern_of},
};
use crate::{catalog::Catalog, dispatch::Visit};

pub type Offered<Listing> = (Arc<Upstream>, Arc<Entry<Listing>>);

#[derive(Default)]
pub struct Merged {
    pub tools: BTreeMap<String, Offered<Tool>>,
    pub prompts: BTreeMap<String, Offered<Prompt>>,
    resources: BTreeMap<String, (Arc<Upstream>, Resource)>,
    templates: BTreeMap<String, (Arc<Upstream>, ResourceTemplate)>,
    /// Each names both sides.
    pub(super) clashes: Vec<String>,
}

/// Put before a URI that another has too. Others stay as they are, so that links in results lead somewhere.
fn marker(upstream: &Upstream) -> String {
    format!("{}+", upstream.name.replace('_', "-"))
}

fn readable<T: Clone>(all: &BTreeMap<String, (Arc<Upstream>, T)>, visit: &Visit) -> Vec<T> {
    all.values()
        .filter(|(upstream, _)| upstream.admit(visit, "", true).is_ok())
        .map(|it| it.1.clone())
        .collect()
}

type ByName<Listing> = BTreeMap<String, Offered<Listing>>;

/// Whoever has had a name keeps it against a newcomer.
fn merge<Listing>(
    kind: &str,
    name_of: fn(&Listing) -> &str,
    mut offered: Vec<Offered<Listing>>,
    is_built_in: impl Fn(&str) -> bool,
    before: &ByName<Listing>,
    clashes: &mut Vec<String>,
) -> ByName<Listing> {
    let side = |(upstream, entry): &Offered<Listing>| {
        format!("`{}` of the upstream {}", entry.original, upstream.name)
    };
    offered.sort_by_key(|it| {
        before.get(name_of(&it.1.listing)).is_none_or(|holder| side(holder) != side(it))
    });
    let mut merged = BTreeMap::new();
    for one in offered {
        let name = name_of(&one.1.listing).to_owned();
        match merged.get(&name).map(side).or(is_built_in(&name).then(|| format!("Chancery's own {kind}"))) {
            Some(other) => clashes.push(format!("The {kind} name `{name}` is taken by both {other} and {}. Set prefix, rename or hide.", side(&one))),
            None => drop(merged.insert(name, one)),
        }
    }
    merged
}

impl Upstream {
    /// Results may link to resources that no list has, so what is hidden must be refused by its URI.
    fn offers_unlisted(&self, uri: &str) -> bool {
        let (offer, spellings) = (
            self.offer.load(),
            [uri.to_owned(), percent_decode_str(uri).decode_utf8_lossy().into_owned()],
        );
        let templates: Vec<_> =
            offer.templates.iter().map(|it| pattern_of(&it.uri_template)).collect();
        let is_allowed = self.config.allow.is_empty()
            || matches(&self.config.allow, &spellings)
            || matches(&templates, &spellings);
        is_allowed
            && !matches(&self.config.hide, &spellings)
            && !matches(&offer.withheld, &spellings)
    }
}

impl Merged {
    pub(super) fn of(upstreams: &[Arc<Upstream>], own: &Catalog, before: &Self) -> Self {
        let (mut merged, mut tools, mut prompts) = (Self::default(), Vec::new(), Vec::new());
        for upstream in upstreams {
            let offer = upstream.offer.load();
            tools.extend(offer.tools.iter().map(|entry| (upstream.clone(), entry.clone())));
            prompts.extend(offer.prompts.iter().map(|entry| (upstream.clone(), entry.clone())));
            for mut resource in offer.resources.iter().cloned() {
                if merged.resources.contains_key(&resource.uri)
                    || own.resources.get(&resource.uri).is_some()
                {
                    resource.uri.insert_str(0, &marker(upstream));
                }
                merged.resources.insert(resource.uri.clone(), (upstream.clone(), resource));
            }
            for mut template in offer.templates.iter().cloned() {
                if merged.templates.contains_key(&template.uri_template) {
                    template.uri_template.insert_str(0, &marker(upstream));
                }
                merged
                    .templates
                    .insert(template.uri_template.clone(), (upstream.clone(), template));
            }
        }
        let is_own_tool =
            |name: &str| own.tools.get(name).is_some_and(|rpc| rpc.endpoint().is_empty());
        merged.tools = merge(
            "tool",
            |it: &Tool| &it.name,
            tools,
            is_own_tool,
            &before.tools,
            &mut merged.clashes,
        );
        merged.prompts = merge(
            "prompt",
            |it: &Prompt| &it.name,
            prompts,
            |name| own.prompts.get(name).is_some(),
            &before.prompts,
            &mut merged.clashes,
        );
        merged
    }

    pub fn list<Listing: Clone>(
        shelf: &BTreeMap<String, Offered<Listing>>,
        visit: &Visit,
    ) -> Vec<Listing> {
        shelf
            .values()
            .filter(|(upstream, entry)| upstream.admit(visit, "", entry.read_only).is_ok())
            .map(|(_, entry)| entry.listing.clone())
            .collect()
    }

    pub fn resources(&self, visit: &Visit) -> Vec<Resource> {
        readable(&self.resources, visit)
    }

    pub fn templates(&self, visit: &Visit) -> Vec<ResourceTemplate> {
        readable(&self.templates, visit)
    }

    /// The upstream that lists it, or else the one whose resources and templates begin most like it,
    /// from the scheme on. With what that upstream calls it.
    pub fn holder_of<'a>(&self, uri: &'a str) -> Option<(&Arc<Upstream>, &'a str)> {
        let exact =
            self.resources.get(uri).map(|it| &it.0).or(self.templates.get(uri).map(|it| &it.0));
        let upstream = exact.or_else(|| {
            let known = self
                .templates
                .iter()
                .map(|(uri, it)| (uri, &it.0))
                .chain(self.resources.iter().map(|(uri, it)| (uri, &it.0)));
            let shared = known.map(|(known, upstream)| {
                (
                    known.bytes().zip(uri.bytes()).take_while(|(one, other)| one == other).count(),
                    upstream,
                )
            });
            shared
                .filter(|(length, _)| Some(*length) > uri.find(':').or(Some(usize::MAX)))
                .min_by_key(|(length, _)| std::cmp::Reverse(*length))
                .map(|it| it.1)
        })?;
        let uri = uri.strip_prefix(&marker(upstream)).unwrap_or(uri);
        (exact.is_some() || upstream.offers_unlisted(uri)).then_some((upstream, uri))
    }
}
