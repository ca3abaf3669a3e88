//! The firm's clients, indexed so that a document is scored only against those it could concern.

use std::collections::{HashMap, HashSet};

use super::name::{Name, words_of};
use crate::words::has_digit;

/// A word that more clients share finds none of them by itself.
const MOST_NAMESAKES: usize = 400;
const SHORTEST_IDENTIFIER: usize = 6;
const LONGEST_IDENTIFIER: usize = 60;
/// Long words, and how addresses abbreviate them.
const ABBREVIATIONS: [(&str, &str); 9] = [
    ("street", "st"),
    ("road", "rd"),
    ("avenue", "ave"),
    ("lane", "ln"),
    ("drive", "dr"),
    ("court", "ct"),
    ("boulevard", "blvd"),
    ("square", "sq"),
    ("strasse", "str"),
];

#[derive(Clone, Debug, Default)]
pub struct Client {
    pub id: i64,
    pub name: String,
    pub aliases: Vec<String>,
    pub tax_id: String,
    pub address: String,
    pub accounts: Vec<String>,
    /// Names, e-mail addresses and telephone numbers.
    pub contacts: Vec<String>,
    pub is_archived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identifier {
    TaxId,
    Account,
    Address,
    Contact,
}

#[derive(Default)]
pub struct Roster {
    pub(super) clients: Vec<Client>,
    /// Each name and alias, with its client's index.
    pub(super) names: Vec<(usize, Name)>,
    /// The text of each of `names`.
    pub(super) name_texts: Vec<String>,
    /// Indexes into `names`, by each word's start and end, so that one slip in a word still finds it.
    pub(super) by_key: HashMap<String, Vec<usize>>,
    by_first_word: HashMap<String, Vec<usize>>,
    clients_with_word: HashMap<String, usize>,
    identifiers: HashMap<String, Vec<(usize, Identifier)>>,
    identifier_starts: HashSet<String>,
}

fn keys(name: &Name) -> impl Iterator<Item = String> {
    let ends = name.words.iter().flat_map(|word| {
        [
            word.clone(),
            word[..word.floor_char_boundary(4)].to_owned(),
            format!("-{}", &word[word.ceil_char_boundary(word.len().saturating_sub(4))..]),
        ]
    });
    ends.chain([name.words.concat()])
}

fn abbreviated(word: &str) -> String {
    let found = ABBREVIATIONS.iter().find_map(|(long, short)| {
        word.strip_suffix(long)
            .filter(|stem| stem.is_empty() || *long == "strasse")
            .map(|stem| [stem, short].concat())
    });
    found.unwrap_or_else(|| word.to_owned())
}

fn start_of(identifier: &str) -> &str {
    &identifier[..identifier.floor_char_boundary(SHORTEST_IDENTIFIER)]
}

impl Roster {
    /// `clients` are in the order of their ids.
    pub fn new(clients: Vec<Client>) -> Self {
        let mut roster = Self::default();
        for (index, client) in clients.iter().enumerate() {
            roster.add_names(index, client);
            roster.add_identifiers(index, client);
        }
        Self { clients, ..roster }
    }

    fn add_names(&mut self, index: usize, client: &Client) {
        let names: Vec<_> = [&client.name]
            .into_iter()
            .chain(&client.aliases)
            .map(|text| (text, Name::new(text)))
            .filter(|(_, name)| !name.words.is_empty())
            .collect();
        for word in names.iter().flat_map(|(_, name)| &name.words).collect::<HashSet<_>>() {
            *self.clients_with_word.entry(word.clone()).or_default() += 1;
        }
        for (text, name) in names {
            let position = self.names.len();
            for key in keys(&name).collect::<HashSet<_>>() {
                self.by_key.entry(key).or_default().push(position);
            }
            self.by_first_word.entry(name.words[0].clone()).or_default().push(position);
            self.names.push((index, name));
            self.name_texts.push(text.clone());
        }
    }

    fn add_identifiers(&mut self, index: usize, client: &Client) {
        let street = client
            .address
            .split([',', '\n'])
            .find(|part| has_digit(part) && part.contains(char::is_alphabetic));
        // A contact who is the client adds nothing to the name.
        let contacts = client.contacts.iter().filter(|it| {
            words_of(it).len() > 1
                && !words_of(&client.name).concat().contains(&words_of(it).concat())
                || has_digit(it)
        });
        let identifiers = [(client.tax_id.as_str(), Identifier::TaxId)]
            .into_iter()
            .chain(street.map(|it| (it, Identifier::Address)))
            .chain(client.accounts.iter().map(|it| (it.as_str(), Identifier::Account)))
            .chain(contacts.map(|it| (it.as_str(), Identifier::Contact)));
        for (text, kind) in identifiers {
            let key: String = words_of(text).iter().map(|word| abbreviated(word)).collect();
            if key.len() >= SHORTEST_IDENTIFIER {
                self.identifier_starts.insert(start_of(&key).to_owned());
                self.identifiers.entry(key).or_default().push((index, kind));
            }
        }
    }

    pub fn client(&self, id: i64) -> Option<&Client> {
        self.clients
            .binary_search_by_key(&id, |client| client.id)
            .ok()
            .map(|index| &self.clients[index])
    }

    /// Each name that is at all like `name`: its index in `names`, and how like.
    pub(super) fn like(&self, name: &Name) -> Vec<(usize, f32)> {
        let mut lists: Vec<_> = keys(name).filter_map(|key| self.by_key.get(&key)).collect();
        lists.sort_by_key(|list| list.len());
        let mut shared = HashMap::<usize, usize>::new();
        for (rank, list) in lists
            .into_iter()
            .enumerate()
            .filter(|(rank, list)| list.len() <= MOST_NAMESAKES || *rank == 0)
        {
            list.iter()
                .for_each(|index| *shared.entry(*index).or_default() += 1 + usize::from(rank == 0));
        }
        let mut nearest: Vec<_> = shared.into_iter().collect();
        nearest.sort_unstable_by_key(|(index, count)| (std::cmp::Reverse(*count), *index));
        // Up to a handful of clients may share a word without making it common.
        let rarity = |word: &str| {
            (5.0 / self.clients_with_word.get(word).copied().unwrap_or(1) as f32)
                .powf(0.25)
                .clamp(0.3, 1.0)
        };
        nearest
            .into_iter()
            .take(60)
            .map(|(index, _)| (index, self.names[index].1.likeness(name, &rarity)))
            .filter(|it| it.1 > 0.3)
            .collect()
    }

    /// The clients whose whole name stands somewhere among these words.
    pub(super) fn mentioned(&self, words: &[String]) -> HashSet<usize> {
        let names = words.iter().enumerate().flat_map(|(at, word)| {
            self.by_first_word
                .get(word)
                .into_iter()
                .flatten()
                .map(move |index| (at, &self.names[*index]))
        });
        names
            .filter(|(at, (_, name))| {
                words[*at..].starts_with(&name.words)
                    && (name.words.len() > 1 || name.words[0].len() > 3)
            })
            .map(|(_, (client, _))| *client)
            .collect()
    }

    /// Each identifier among these words, however it is spaced, with all the clients that have it.
    pub(super) fn identified(&self, words: &[String]) -> Vec<&[(usize, Identifier)]> {
        if self.identifiers.is_empty() {
            return Vec::new();
        }
        let words: Vec<_> = words.iter().map(|word| abbreviated(word)).collect();
        let (mut found, mut key) = (Vec::new(), String::new());
        for start in 0..words.len() {
            key.clear();
            for word in &words[start..] {
                key += word;
                if key.len() > LONGEST_IDENTIFIER
                    || key.len() >= SHORTEST_IDENTIFIER
                        && !self.identifier_starts.contains(start_of(&key))
                {
                    break;
                }
                found.extend(self.identifiers.get(&key).map(Vec::as_slice));
            }
        }
        found
    }
}
