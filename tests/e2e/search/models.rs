use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, response::IntoResponse};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{files_found, search};
use crate::{
    documents::{ACME, Desk},
    support::{Folder, assert_says, eventually, provider::Provider},
};

/// Stands in for a provider. Its vectors count words, and know that a lorry is a truck; each model orders them differently.
pub struct Embeddings {
    url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
    is_down: Arc<AtomicBool>,
}

fn vector(model: &str, text: &str) -> Vec<f32> {
    let mut vector = vec![0.0; 256];
    for word in text
        .to_lowercase()
        .replace("lorry", "truck")
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| it.len() > 3)
    {
        vector[model
            .bytes()
            .chain(word.bytes())
            .fold(0_usize, |hash, byte| (hash * 31 + usize::from(byte)) % 251)] += 1.0;
    }
    vector
}

impl Embeddings {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            requests: Arc::default(),
            is_down: Arc::default(),
        };
        let (requests, is_down) = (provider.requests.clone(), provider.is_down.clone());
        let answer = async move |headers: HeaderMap, body: String| {
            if is_down.load(Ordering::Relaxed) {
                return StatusCode::TOO_MANY_REQUESTS.into_response();
            }
            let body: Value = serde_json::from_str(&body).unwrap();
            let texts = body["input"].as_array().unwrap().iter().enumerate().rev();
            let data = texts.map(|(index, text)| json!({ "index": index, "embedding": vector(body["model"].as_str().unwrap(), text.as_str().unwrap()) }));
            let reply = json!({ "data": data.collect::<Vec<_>>() }).to_string();
            requests.lock().unwrap().push((headers, body));
            reply.into_response()
        };
        tokio::spawn(
            axum::serve(
                listener,
                Router::new().route("/v1/embeddings", axum::routing::post(answer)),
            )
            .into_future(),
        );
        provider
    }

    pub fn settings(&self, model: &str) -> String {
        format!(
            "[search]\nembeddings = 'voyage'\nurl = '{}'\nmodel = '{model}'\napi_key = 'key-1'\n",
            self.url
        )
    }

    fn times_embedded(&self, text: &str) -> usize {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|(_, body)| body["input"].to_string().contains(text))
            .count()
    }
}

#[tokio::test]
async fn vectors_are_kept_until_the_model_changes() {
    let provider = Embeddings::start().await;
    let mut desk = Desk::open(&provider.settings("one")).await;
    desk.file(ACME, "1.txt", "A red truck.").await;
    desk.file(ACME, "2.txt", "Some blue paint.").await;
    assert_eq!(files_found(&desk.sam, "lorry").await, ["1.txt"]);
    let (headers, body) = provider.requests.lock().unwrap().last().cloned().unwrap();
    assert_eq!(
        (headers["authorization"].to_str().unwrap(), body),
        ("Bearer key-1", json!({ "model": "one", "input": ["lorry"], "input_type": "query" }))
    );

    desk.firm.kill("intake").await;
    std::fs::remove_dir_all(desk.firm.path().join("store/search")).unwrap();
    desk.firm.restart("intake").await;
    assert_eq!(search(&desk.sam, "lorry").await["note"], Value::Null);
    assert_eq!(provider.times_embedded("red truck"), 1);

    desk.firm.kill("intake").await;
    let settings = desk.firm.path().join("chancery.toml");
    std::fs::write(
        &settings,
        std::fs::read_to_string(&settings).unwrap().replace("'one'", "'two'"),
    )
    .unwrap();
    desk.firm.restart("intake").await;
    eventually("it is embedded anew", async || {
        (files_found(&desk.sam, "lorry").await == ["1.txt"]).then_some(())
    })
    .await;
    assert_eq!(provider.times_embedded("red truck"), 2);
}

#[tokio::test]
async fn words_work_while_the_provider_is_down() {
    let provider = Embeddings::start().await;
    provider.is_down.store(true, Ordering::Relaxed);
    let desk = Desk::open(&provider.settings("one")).await;
    desk.file(ACME, "1.txt", "A red truck.").await;
    let found = search(&desk.sam, "trucks").await;
    assert_eq!(found["passages"][0]["filename"], "1.txt");
    assert_says(
        found["note"].as_str().unwrap(),
        "Only words were searched, not meaning. The embeddings provider answered 429",
    );
    provider.is_down.store(false, Ordering::Relaxed);
    eventually("it is embedded", async || files_found(&desk.sam, "lorry").await.pop()).await;
}

#[tokio::test]
async fn a_download_that_is_not_the_model_is_not_kept() {
    let hub = Provider::start().await;
    let desk =
        Desk::open(&format!("[search]\nurl = '{}'\ncache_folder = 'cache'\n", hub.url)).await;
    desk.file(ACME, "1.txt", "A red truck.").await;
    assert_says(
        search(&desk.sam, "truck").await["note"].as_str().unwrap(),
        "The search model could not be fetched",
    );
    assert_says(
        &hub.requests()[0],
        "/Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9/tokenizer.json",
    );
    assert!(
        walkdir::WalkDir::new(desk.firm.path().join("cache"))
            .into_iter()
            .flatten()
            .all(|it| it.path().is_dir())
    );
}

#[tokio::test]
#[ignore = "needs the search model from Hugging Face"]
async fn the_default_model_meets_the_built_in_targets() {
    let report = Folder::new("[search]").json(&["eval"]).await["search"].take();
    let share =
        |name: &str| report[name]["right"].as_f64().unwrap() / report[name]["of"].as_f64().unwrap();
    assert!(
        report["note"].is_null() && report["hit_in_top_5"]["of"].as_u64() >= Some(30),
        "{report}"
    );
    assert!(
        share("hit_in_top_5") >= 0.95
            && share("citations") == 1.0
            && share("rightly_empty") >= 0.85,
        "{report}"
    );
}

#[tokio::test]
#[ignore = "needs the search model, and the public sets in CHANCERY_TEST_DATA"]
async fn cranfield_is_ranked_better_than_by_plain_fusion() {
    let set = format!("{}/cranfield", std::env::var("CHANCERY_TEST_DATA").unwrap());
    let report = Folder::new("[search]").json(&["eval", &set]).await["search"].take();
    assert!(report["ndcg_at_10"].as_f64() >= Some(0.44), "{}", report["ndcg_at_10"]);
}
