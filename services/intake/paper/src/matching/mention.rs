//! Finds the clients that a typed question names, in full or as people shorten names.

use std::ops::Range;

use super::{
    name::{has_legal_form, words_of},
    roster::Roster,
};

/// Part of a name that so many clients share names none of them.
const MOST_NAMESAKES: usize = 5;

const MONTHS: &str =
    "january february march april may june july august september october november december";

struct Word {
    plain: String,
    range: Range<usize>,
    is_capital: bool,
    is_possessive: bool,
}

fn words_in(question: &str) -> Vec<Word> {
    let (mut words, mut start) = (Vec::new(), 0);
    for written in question.split_inclusive(char::is_whitespace) {
        let bare = written.trim_end_matches(|it: char| !it.is_alphanumeric() && it != '&');
        let stem = bare.trim_end_matches("'s").trim_end_matches("’s");
        let is_capital =
            stem.chars().find(|it| it.is_alphanumeric()).is_some_and(char::is_uppercase);
        let (range, is_possessive) = (start..start + bare.len(), stem.len() < bare.len());
        words.extend(words_of(stem).into_iter().map(|plain| Word {
            plain,
            range: range.clone(),
            is_capital,
            is_possessive,
        }));
        start += written.len();
    }
    words
}

impl Roster {
    /// Each place in `question` that names clients, with their ids. Only `candidates` count.
    pub fn mentioned_in(
        &self,
        question: &str,
        is_candidate: impl Fn(i64) -> bool,
    ) -> Vec<(Range<usize>, Vec<i64>)> {
        let (words, mut mentions, mut at) =
            (words_in(question), Vec::<(Range<usize>, _)>::new(), 0);
        while at < words.len() {
            let names = self
                .by_key
                .get(&words[at].plain)
                .into_iter()
                .flatten()
                .map(|index| &self.names[*index]);
            let found = names.filter_map(|(client, name)| {
                let id = self.clients[*client].id;
                Some((length_of_mention(&words, at, &name.words).filter(|_| is_candidate(id))?, id))
            });
            let found: Vec<_> = found.collect();
            let longest = found.iter().map(|it| it.0).max();
            let ids: Vec<_> =
                found.iter().filter(|it| Some(it.0) == longest).map(|it| it.1).collect();
            let Some(mut length) = longest.filter(|_| ids.len() <= MOST_NAMESAKES) else {
                at += 1;
                continue;
            };
            let start = words[at].range.start;
            length += usize::from(
                words
                    .get(at + length)
                    .is_some_and(|next| has_legal_form(&format!("name {}", next.plain))),
            );
            if mentions.last().is_none_or(|(earlier, _)| earlier.end <= start) {
                mentions.push((start..words[at + length - 1].range.end, ids));
            }
            at += length;
        }
        mentions
    }
}

/// How many words from `at` name the client. A single word must stand out as a name, since
/// "Total Fitness" is not meant by "the total" or by "Total Revenue".
fn length_of_mention(words: &[Word], at: usize, name: &[String]) -> Option<usize> {
    let is_same = |word: &Word, known: &String| {
        word.plain == *known || word.is_possessive && known.strip_suffix('s') == Some(&word.plain)
    };
    let (word, length) = (
        &words[at],
        words[at..].iter().zip(name).take_while(|(word, known)| is_same(word, known)).count(),
    );
    if length > 1 {
        return (length == name.len() || word.is_capital && words[at + length - 1].is_capital)
            .then_some(length);
    }
    let is_capital = |index: usize| index > 0 && words.get(index).is_some_and(|it| it.is_capital);
    let has_form =
        || words.get(at + 1).is_some_and(|next| has_legal_form(&format!("name {}", next.plain)));
    let stands_out = word.is_possessive
        || is_capital(at) && !is_capital(at - 1) && !is_capital(at + 1)
        || name.len() == 1 && has_form();
    let is_surname = word.is_capital && name.last() == Some(&word.plain);
    let is_month = MONTHS.split(' ').any(|month| month == word.plain);
    (stands_out && word.plain.len() > 2 && !is_month && (length == 1 || is_surname)).then_some(1)
}

#[cfg(test)]
mod tests {
    use crate::matching::{Client, Roster};

    #[test]
    fn only_what_stands_out_as_a_visible_name_is_one() {
        let names = [
            "Total Fitness Ltd",
            "Elena Vasquez",
            "Acme Widgets Inc",
            "Acme Tools Inc",
            "Hidden Cove LLC",
            "First National Bank",
            "Theresa May",
        ];
        let roster = Roster::new(
            names
                .iter()
                .zip(1..)
                .map(|(name, id)| Client { id, name: (*name).into(), ..Client::default() })
                .collect(),
        );
        for (question, expected) in [
            ("Total owed by total fitness ltd?", vec![("total fitness ltd", vec![1])]),
            ("What was the bank's charge in May?", vec![]),
            ("What is the Total Revenue, and the total?", vec![]),
            (
                "Is Vasquez's rent above that of Acme Tools?",
                vec![("Vasquez's", vec![2]), ("Acme Tools", vec![4])],
            ),
            ("What does Acme owe Hidden Cove LLC?", vec![("Acme", vec![3, 4])]),
        ] {
            let found = roster
                .mentioned_in(question, |id| id != 5)
                .into_iter()
                .map(|(range, ids)| (&question[range], ids));
            assert_eq!(found.collect::<Vec<_>>(), expected);
        }
    }
}
