//! The names under which an upstream's tools and prompts are offered.

use std::collections::BTreeMap;

use super::config::{Config, matches};

/// With "chancery" before it, this stays under Cursor's limit of 60.
const LONGEST: usize = 51;

/// What the upstream calls each, and the name that it was given.
pub type Given = BTreeMap<String, String>;

pub struct Candidate {
    pub original: String,
    pub short: String,
    /// For when another has the same short name.
    pub long: String,
    /// Further ways in which the settings may refer to it.
    pub aliases: Vec<String>,
}

pub struct Namer<'a> {
    pub config: &'a Config,
    pub prefix: String,
}

fn fingerprint(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..6].to_owned()
}

impl Candidate {
    pub fn of(name: &str) -> Self {
        let long = if super::config::is_plain(name) {
            name.to_owned()
        } else {
            format!("{name}_{}", fingerprint(name))
        };
        Self { original: name.into(), short: name.into(), long, aliases: Vec::new() }
    }
}

impl Namer<'_> {
    fn valid(&self, name: &str) -> String {
        let whole = format!("{}{name}", self.prefix);
        let plain = whole.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
        if plain.len() > LONGEST {
            format!("{}_{}", &plain[..LONGEST - 7], fingerprint(&whole))
        } else {
            plain
        }
    }

    fn spellings(&self, candidate: &Candidate) -> Vec<String> {
        [candidate.original.clone(), candidate.short.clone(), self.valid(&candidate.short)]
            .into_iter()
            .chain(candidate.aliases.clone())
            .collect()
    }

    pub fn is_declared_read_only(&self, candidate: &Candidate) -> bool {
        matches(&self.config.read_only, &self.spellings(candidate))
    }

    pub fn is_offered(&self, candidate: &Candidate) -> bool {
        let spellings = self.spellings(candidate);
        (self.config.allow.is_empty() || matches(&self.config.allow, &spellings))
            && !matches(&self.config.hide, &spellings)
    }

    /// One that had its short or long name before keeps it, so a namesake that appears later renames nothing.
    pub fn assign<'a>(
        &self,
        candidates: impl Iterator<Item = &'a Candidate> + Clone,
        before: &Given,
    ) -> Given {
        let mut wanted = BTreeMap::<String, usize>::new();
        candidates.clone().for_each(|it| *wanted.entry(self.valid(&it.short)).or_default() += 1);
        let named = candidates.map(|candidate| {
            let (short, long) = (self.valid(&candidate.short), self.valid(&candidate.long));
            let renamed =
                self.spellings(candidate).iter().find_map(|it| self.config.rename.get(it));
            let name = match (renamed, before.get(&candidate.original)) {
                (Some(name), _) => self.valid(name.strip_prefix(&self.prefix).unwrap_or(name)),
                (_, Some(earlier)) if [&short, &long].contains(&earlier) => earlier.clone(),
                _ if wanted[&short] > 1 => long,
                _ => short,
            };
            (candidate.original.clone(), name)
        });
        named.collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn names_are_valid_distinct_and_stay(names in prop::collection::btree_set("[a.é/ ]{1,3}|x{60}[ab]", 1..12)) {
            let (config, candidates): (_, Vec<_>) = (Config::default(), names.iter().map(|it| Candidate::of(it)).collect());
            let namer = Namer { config: &config, prefix: "up_".into() };
            let first = namer.assign(candidates.iter().take(3), &Given::new());
            let all = namer.assign(candidates.iter(), &first);
            prop_assert!(all.values().all(|name| name.len() <= LONGEST && crate::upstream::config::is_plain(name)));
            prop_assert_eq!(all.values().collect::<std::collections::BTreeSet<_>>().len(), names.len());
            prop_assert!(first.iter().all(|(original, name)| all[original] == *name));
        }
    }
}
