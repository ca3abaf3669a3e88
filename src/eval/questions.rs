//! Documents, and questions whose answering pages are known.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result};
use chancery_paper::samples;
use serde::{Deserialize, de::DeserializeOwned};

use super::sets::Set;
use crate::demo;

/// A name, the client's place in the demo's list, and pages between lines of dashes.
const REPORTS: [(&str, usize, &str); 3] = [
    ("annual-report.pdf", 3, include_str!("reports/annual-report.txt")),
    ("lease.pdf", 0, include_str!("reports/lease.txt")),
    ("policy.pdf", 2, include_str!("reports/policy.txt")),
];
const ONLY_CLIENT: &str = "Zyx Evaluation Set";

#[derive(Default)]
pub struct Quiz {
    pub files: Vec<File>,
    pub questions: Vec<Question>,
}

pub struct File {
    pub name: String,
    pub client: String,
    pub bytes: Vec<u8>,
}

pub struct Question {
    pub text: String,
    /// Empty if the documents hold no answer.
    pub answers: Vec<Answer>,
}

pub struct Answer {
    pub file: String,
    /// Any page, if not given.
    pub page: Option<i64>,
    pub gain: f64,
}

fn json_lines<T: DeserializeOwned>(text: &str, name: &str) -> Result<Vec<T>> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    lines
        .map(|(line, number)| {
            serde_json::from_str(line)
                .with_context(|| format!("Cannot use line {number} of {name}"))
        })
        .collect()
}

fn read(folder: &Path, name: &str) -> Result<String> {
    fs::read_to_string(folder.join(name))
        .with_context(|| format!("Cannot read {name} in {}", folder.display()))
}

fn questions(text: &str) -> Result<Vec<Question>> {
    #[derive(Deserialize)]
    struct Line {
        question: String,
        file: Option<String>,
        page: Option<i64>,
    }
    let lines = json_lines(text, "questions.jsonl")?.into_iter();
    Ok(lines
        .map(|Line { question, file, page }| Question {
            text: question,
            answers: file.map(|file| Answer { file, page, gain: 1.0 }).into_iter().collect(),
        })
        .collect())
}

impl Quiz {
    /// Three longer papers among the bills and forms of `set`, whose numbers and totals are asked for in other spellings.
    pub fn built_in(set: &Set) -> Result<Self> {
        let (clients, mut quiz) = (
            demo::clients(),
            Self {
                questions: questions(include_str!("reports/questions.jsonl"))?,
                ..Self::default()
            },
        );
        for (name, client, text) in REPORTS {
            let bytes = samples::pdf(&text.split("---\n").collect::<Vec<_>>());
            quiz.files.push(File {
                name: name.into(),
                client: clients[client].name.clone(),
                bytes,
            });
        }
        for (index, document) in
            set.documents.iter().filter(|it| !it.name.ends_with(".png")).enumerate()
        {
            let Some(client) = document.clients.first().and_then(|id| set.roster.client(*id))
            else {
                continue;
            };
            let name =
                format!("scan {index}.{}", document.name.rsplit('.').next().unwrap_or_default());
            let field = |wanted| {
                document.fields.iter().find(|(names, _)| names[0] == wanted).map(|(_, value)| value)
            };
            let text = match index % 6 {
                0 => field("number").map(|number| {
                    format!("Who sent {}?", number.replace(['-', '/', '.'], "").to_lowercase())
                }),
                1 => field("total").map(|total| format!("What was the payment of {total} for?")),
                _ => None,
            };
            let answers = vec![Answer { file: name.clone(), page: Some(1), gain: 1.0 }];
            quiz.questions.extend(text.map(|text| Question { text, answers }));
            quiz.files.push(File {
                name,
                client: client.name.clone(),
                bytes: document.bytes.clone(),
            });
        }
        Ok(quiz)
    }

    /// A folder with `questions.jsonl` beside the documents, or one in BEIR's layout.
    pub fn of_folder(folder: &Path) -> Result<Option<Self>> {
        if folder.join("corpus.jsonl").exists() {
            return Self::of_beir(folder).map(Some);
        }
        if !folder.join("questions.jsonl").exists() {
            return Ok(None);
        }
        let mut quiz =
            Self { questions: questions(&read(folder, "questions.jsonl")?)?, ..Self::default() };
        for entry in fs::read_dir(folder)? {
            let (name, path) =
                entry.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path()))?;
            if path.is_file() && name != "questions.jsonl" {
                quiz.files.push(File { name, client: ONLY_CLIENT.into(), bytes: fs::read(path)? });
            }
        }
        Ok(Some(quiz))
    }

    fn of_beir(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Entry {
            _id: String,
            #[serde(default)]
            title: String,
            text: String,
        }
        let (entries, file) = (
            |name| json_lines::<Entry>(&read(folder, name)?, name),
            |id: &str| format!("{id}.txt"),
        );
        let mut answers = HashMap::<String, Vec<Answer>>::new();
        for line in read(folder, "qrels.tsv")?.lines() {
            if let [query, document, gain] = line.split('\t').collect::<Vec<_>>()[..]
                && let Some(gain) = gain.trim().parse().ok().filter(|gain| *gain > 0.0)
            {
                answers.entry(query.into()).or_default().push(Answer {
                    file: file(document),
                    page: None,
                    gain,
                });
            }
        }
        let files = entries("corpus.jsonl")?.into_iter().filter(|it| !it.text.trim().is_empty());
        let questions = entries("queries.jsonl")?.into_iter();
        Ok(Self {
            files: files
                .map(|it| File {
                    name: file(&it._id),
                    client: ONLY_CLIENT.into(),
                    bytes: format!("{}\n{}", it.title, it.text).into(),
                })
                .collect(),
            questions: questions
                .filter_map(|it| {
                    Some(Question { answers: answers.remove(&it._id)?, text: it.text })
                })
                .collect(),
        })
    }
}
