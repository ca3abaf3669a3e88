//! The index of words and identifiers, on disk.

use std::{
    path::Path,
    sync::{Mutex, PoisonError},
};

pub use tantivy::TantivyError as Fault;
use tantivy::{
    Index, IndexReader, IndexWriter, ReloadPolicy, Result, Searcher, TantivyDocument, Term,
    collector::TopDocs,
    directory::MmapDirectory,
    query::{
        BooleanQuery, ConstScoreQuery, DisjunctionMaxQuery, Occur, PhraseQuery, Query, TermQuery,
        TermSetQuery,
    },
    schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions},
};

use crate::{
    Facets, Place, Scope, identifier, phrase, question::Question, rank::CANDIDATES, terms,
};

const WRITER_BYTES: usize = 64 << 20;
/// Each character of an identifier outweighs any BM25 score, so one number carries both.
const EXACT: f32 = 4096.0;

pub struct Words {
    index: Index,
    reader: IndexReader,
    /// Made when there is something to write, since it starts threads.
    writer: Mutex<Option<IndexWriter>>,
    fields: Fields,
}

struct Fields {
    document: Field,
    page: Field,
    number: Field,
    client: Field,
    year: Field,
    doc_type: Field,
    text: Field,
    identifiers: Field,
    phrases: Field,
}

pub struct Match {
    pub(crate) place: Place,
    pub(crate) client_id: i64,
    pub(crate) score: f32,
    pub(crate) exactness: u32,
}

impl Words {
    /// Fails if any file of the index is damaged.
    pub fn open(folder: &Path) -> Result<Self> {
        let indexed = |tokenizer, option| {
            let indexing =
                TextFieldIndexing::default().set_tokenizer(tokenizer).set_index_option(option);
            TextOptions::default().set_indexing_options(indexing)
        };
        let mut schema = Schema::builder();
        let fields = Fields {
            document: schema.add_i64_field("document", INDEXED | FAST),
            page: schema.add_i64_field("page", FAST),
            number: schema.add_i64_field("number", FAST),
            client: schema.add_i64_field("client", INDEXED | FAST),
            year: schema.add_i64_field("year", INDEXED),
            doc_type: schema.add_i64_field("doc_type", INDEXED),
            text: schema.add_text_field("text", indexed("terms", IndexRecordOption::WithFreqs)),
            identifiers: schema
                .add_text_field("identifiers", indexed("raw", IndexRecordOption::Basic)),
            phrases: schema.add_text_field(
                "phrases",
                indexed("phrases", IndexRecordOption::WithFreqsAndPositions),
            ),
        };
        std::fs::create_dir_all(folder)?;
        let index = Index::open_or_create(MmapDirectory::open(folder)?, schema.build())?;
        if !index.validate_checksum()?.is_empty() {
            return Err(Fault::InternalError("a file does not match its checksum".into()));
        }
        index.tokenizers().register("terms", terms::analyzer());
        index.tokenizers().register("phrases", phrase::get_analyzer());
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self { index, reader, writer: Mutex::default(), fields })
    }

    /// What was passed to the last [`Words::commit`].
    pub fn mark(&self) -> Result<Option<String>> {
        Ok(self.index.load_metas()?.payload)
    }

    fn write<T>(&self, work: impl FnOnce(&mut IndexWriter) -> Result<T>) -> Result<T> {
        match &mut *self.writer.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(writer) => work(writer),
            none => work(none.insert(self.index.writer_with_num_threads(1, WRITER_BYTES)?)),
        }
    }

    pub fn remove(&self, document_id: i64) -> Result<()> {
        self.write(|writer| {
            Ok(writer.delete_term(Term::from_field_i64(self.fields.document, document_id)))
        })
        .map(drop)
    }

    /// Words and identifiers are matched against `text`, and quoted phrases against `phrase_text`.
    pub fn add(&self, place: Place, facets: Facets, text: &str, phrase_text: &str) -> Result<()> {
        let (fields, mut passage) = (&self.fields, TantivyDocument::new());
        passage.add_i64(fields.document, place.document_id);
        passage.add_i64(fields.page, place.page.into());
        passage.add_i64(fields.number, place.number.into());
        passage.add_i64(fields.client, facets.client_id);
        passage.add_i64(fields.doc_type, facets.doc_type);
        if let Some(year) = facets.tax_year {
            passage.add_i64(fields.year, year);
        }
        passage.add_text(fields.text, terms::spaced(text));
        passage.add_text(fields.phrases, terms::spaced(phrase_text));
        for identifier in identifier::all_in(text) {
            passage.add_text(fields.identifiers, identifier.key);
        }
        self.write(|writer| writer.add_document(passage)).map(drop)
    }

    /// Makes the changes so far findable, and keeps `mark` with them.
    pub fn commit(&self, mark: &str) -> Result<()> {
        self.write(|writer| {
            let mut commit = writer.prepare_commit()?;
            commit.set_payload(mark);
            commit.commit()
        })?;
        self.reader.reload()
    }

    /// The best by BM25, and then the best of those with one of the question's identifiers.
    pub fn search(&self, question: &Question, scope: &Scope) -> Result<Vec<Match>> {
        let (searcher, fields) = (self.reader.searcher(), &self.fields);
        let words = || self.terms(Occur::Should, &question.terms);
        // A phrase may consist of stop words alone.
        let occur = if question.phrases.is_empty() { Occur::Must } else { Occur::Should };
        let mut matches = best(&searcher, self.within(question, scope, vec![(occur, words())]))?;
        if !question.identifiers.is_empty() {
            let exact = question.identifiers.iter().map(|key| {
                constant(
                    term(Term::from_field_text(fields.identifiers, key)),
                    EXACT * key.len() as f32,
                )
            });
            let exact = Box::new(DisjunctionMaxQuery::new(exact.collect()));
            matches.extend(best(
                &searcher,
                self.within(question, scope, vec![(Occur::Must, exact), (Occur::Should, words())]),
            )?);
        }
        Ok(matches)
    }

    fn terms(&self, occur: Occur, terms: &[String]) -> Box<dyn Query> {
        let queries =
            terms.iter().map(|it| (occur, term(Term::from_field_text(self.fields.text, it))));
        Box::new(BooleanQuery::new(queries.collect()))
    }

    /// Access and filters are clauses of the query, so nothing outside them is ever ranked.
    fn within(
        &self,
        question: &Question,
        scope: &Scope,
        mut clauses: Vec<(Occur, Box<dyn Query>)>,
    ) -> BooleanQuery {
        let fields = &self.fields;
        let clients = |ids: &[i64]| -> Box<dyn Query> {
            Box::new(TermSetQuery::new(
                ids.iter().map(|id| Term::from_field_i64(fields.client, *id)),
            ))
        };
        // What is asked about a client is in their file, or in a passage that names them.
        let about_named = (!question.named_clients.is_empty()).then(|| -> Box<dyn Query> {
            let names = question.names.iter().map(|name| self.terms(Occur::Must, name));
            Box::new(BooleanQuery::union(names.chain([clients(&question.named_clients)]).collect()))
        });
        let filters = [
            scope.client_ids.as_deref().map(clients),
            scope.tax_year.map(|year| term(Term::from_field_i64(fields.year, year))),
            scope.doc_type.map(|kind| term(Term::from_field_i64(fields.doc_type, kind))),
            about_named,
        ];
        let phrases = question.phrases.iter().map(|words| -> Box<dyn Query> {
            let to_term = |word: &String| Term::from_field_text(fields.phrases, word);
            match &words[..] {
                [word] => term(to_term(word)),
                _ => Box::new(PhraseQuery::new(words.iter().map(to_term).collect())),
            }
        });
        clauses.extend(
            filters
                .into_iter()
                .flatten()
                .chain(phrases)
                .map(|filter| (Occur::Must, constant(filter, 0.0))),
        );
        BooleanQuery::new(clauses)
    }
}

fn term(term: Term) -> Box<dyn Query> {
    Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs))
}

fn constant(query: Box<dyn Query>, score: f32) -> Box<dyn Query> {
    Box::new(ConstScoreQuery::new(query, score))
}

fn best(searcher: &Searcher, query: BooleanQuery) -> Result<Vec<Match>> {
    // Only a bare union of terms lets tantivy skip the blocks that cannot make the list.
    let query: &dyn Query = if let [(_, only)] = query.clauses() { only.as_ref() } else { &query };
    let mut found = searcher.search(query, &TopDocs::with_limit(CANDIDATES).order_by_score())?;
    found.sort_by_key(|(_, address)| *address);
    let mut matches = Vec::new();
    for of_segment in found.chunk_by(|one, other| one.1.segment_ord == other.1.segment_ord) {
        let columns = searcher.segment_reader(of_segment[0].1.segment_ord).fast_fields();
        let columns = [
            columns.i64("document")?,
            columns.i64("page")?,
            columns.i64("number")?,
            columns.i64("client")?,
        ];
        matches.extend(of_segment.iter().map(|(score, address)| {
            let [document_id, page, number, client_id] =
                columns.each_ref().map(|it| it.first(address.doc_id).unwrap_or_default());
            let place = Place { document_id, page: page as u32, number: number as u32 };
            Match { place, client_id, score: score % EXACT, exactness: (score / EXACT) as u32 }
        }));
    }
    Ok(matches)
}
