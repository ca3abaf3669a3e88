//! Checks against public data that is not part of the project. `CHANCERY_TEST_DATA` names its folder.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{
    Database, Engine, Folder, Shop, assert_has, assert_says, column, provider::Canned,
};

fn data(file: &str) -> PathBuf {
    PathBuf::from(std::env::var("CHANCERY_TEST_DATA").expect("CHANCERY_TEST_DATA")).join(file)
}

fn read(file: &str) -> String {
    std::fs::read_to_string(data(file)).expect(file)
}

async fn chinook(engine: Engine) -> Shop {
    let (database, gap) = if engine == Engine::Sqlite {
        let database = Database::new(engine, "").await;
        std::fs::copy(data("chinook/Chinook_Sqlite.sqlite"), &database.url()["sqlite:".len()..])
            .unwrap();
        (database, "")
    } else {
        let script = read("chinook/Chinook_PostgreSql.sql");
        (Database::new(engine, script.split_once("\\c chinook;").unwrap().1).await, "_")
    };
    let mapping = "amount = 'invoice.total'\ndate = 'invoice.invoice~date'\norder_customer = 'invoice.customer~id'\n\
        customer_id = 'customer.customer~id'\ncustomer_name = ['customer.first~name', 'customer.last~name']\nregion = 'customer.country'";
    Shop::on(database, &format!("tables = ['*']\n[query.sales]\n{}", mapping.replace('~', gap)))
        .await
}

#[tokio::test]
#[ignore = "needs the reference data"]
async fn spiders_queries_give_their_rows() {
    // Versions of SQLite add fractions differently in the last digits.
    let spelled = |row: &Value| {
        let cells = row.as_array().unwrap().iter();
        cells
            .map(|it| it.as_f64().map_or(it.to_string(), |number| format!("{number:.9}")))
            .collect::<Vec<_>>()
    };
    let (shop, gold) = (chinook(Engine::Sqlite).await, read("chinook/spider_gold.jsonl"));
    assert_eq!(gold.lines().count(), 42);
    for gold in gold.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let answer = shop
            .partner
            .call("query_database", json!({ "sql_query": gold["sql"], "max_rows": 200 }))
            .await;
        let [mut actual, mut expected] = [&answer, &gold]
            .map(|it| it["rows"].as_array().unwrap().iter().map(spelled).collect::<Vec<_>>());
        assert_has(
            &answer,
            json!({ "columns": gold["columns"], "truncated": expected.len() > 200 }),
        );
        expected.truncate(200);
        if gold["ordered"] == false {
            actual.sort();
            expected.sort();
        }
        assert_eq!(actual, expected, "{}", gold["sql"]);
    }
}

#[tokio::test]
#[ignore = "needs the reference data and Postgres"]
async fn chinooks_reports_agree_on_both_engines() {
    let mut reports = Vec::new();
    for engine in [Engine::Sqlite, Engine::Postgres] {
        let shop = chinook(engine).await;
        let regions = shop.partner.call("revenue_by_region", json!({})).await["regions"].take();
        assert_has(&regions[0], json!({ "region": "USA", "orders": 91, "revenue": "523.06" }));
        assert_has(&regions[1], json!({ "region": "Canada", "orders": 56, "revenue": "303.96" }));
        let cents = column(&regions, "revenue")
            .into_iter()
            .map(|it| it.as_str().unwrap().replace('.', "").parse::<i64>().unwrap());
        assert_eq!(cents.sum::<i64>(), 232_860);
        let year = shop
            .partner
            .call("revenue_by_region", json!({ "from": "2022-01-01", "to": "2022-12-25" }))
            .await;
        reports.push((regions, year, shop.partner.call("top_customers", json!({})).await));
    }
    assert_eq!(reports[0], reports[1]);
}

#[tokio::test]
#[ignore = "needs the reference data"]
async fn open_meteos_recorded_replies_are_read() {
    let (provider, _firm, sam) = crate::weather::firm().await;
    let replay = async |name: &str| {
        provider.will_give([Canned::Reply(200, read(&format!("open-meteo/{name}.json")))]);
        if name.starts_with("forecast") {
            return sam
                .call("weather_forecast", json!({ "latitude": name.len(), "longitude": 0 }))
                .await;
        }
        sam.call("search_locations", json!({ "name": name })).await["locations"].take()
    };
    let new_york = replay("forecast_current_daily_new_york").await;
    assert_has(
        &new_york["current"],
        json!({ "time": "2026-02-06T21:30:00.000000Z", "temperature": -1.4, "humidity": 60.0, "conditions": "overcast" }),
    );
    assert_has(
        &new_york["daily"][0],
        json!({ "date": "2026-02-06", "temperature_min": -9.2, "precipitation": 0.0 }),
    );
    let sparse = replay("forecast_16_days").await;
    assert_eq!(column(&sparse["daily"], "temperature_max"), [json!(18.3), Value::Null]);
    assert_eq!(sparse["current"], Value::Null);
    assert_has(
        &replay("geocoding").await[0],
        json!({ "name": "Enschede", "region": "Overijssel", "population": 153_655 }),
    );
    assert_eq!(replay("geocoding_empty").await, json!([]));
    assert_eq!(
        column(&replay("geocoding_missing_fields").await, "country"),
        [Value::Null, Value::Null, json!("United States")]
    );
}

async fn evaluated(set: &str, more: &[&str]) -> Value {
    Folder::new("").json(&[&["eval", data(set).to_str().unwrap()], more].concat()).await
}

fn percent(share: &Value) -> f64 {
    100.0 * share["right"].as_f64().unwrap() / share["of"].as_f64().unwrap()
}

/// `eval` itself fails on any wrong filing.
#[tokio::test]
#[ignore = "needs the reference data and Tesseract"]
async fn real_documents_are_read_and_never_misfiled() {
    assert_eq!(percent(&evaluated("en16931-xml", &[]).await["fields"]), 100.0);
    let broadcasters = evaluated("fcc-invoices", &[]).await;
    assert!(
        percent(&broadcasters["by_field"]["total"]) >= 90.0
            && percent(&broadcasters["filed"]) >= 85.0,
        "{broadcasters}"
    );
    assert!(percent(&evaluated("zugferd", &["--page-only"]).await["fields"]) >= 85.0);
    assert!(percent(&evaluated("kleister-nda", &[]).await["fields"]) >= 70.0);
    assert!(
        Folder::new("")
            .run(&["eval", data("names").to_str().unwrap()])
            .await
            .ends_with("Wrong filings   0")
    );
}

#[tokio::test]
#[ignore = "needs the reference data and Tesseract"]
async fn every_format_is_read_or_refused_with_its_reason() {
    let folder = Folder::new("");
    let taken_in = folder.run(&["ingest", data("formats").to_str().unwrap(), "--json"]).await;
    for line in taken_in
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|it| it["status"] != "duplicate")
    {
        let (path, id) = (
            line["path"].as_str().unwrap(),
            json!({ "document_id": line["document_id"] }).to_string(),
        );
        let read =
            folder.try_run(&["call", "read_document", &id]).await.map(|text| text.to_lowercase());
        match path.rsplit('/').next().unwrap() {
            "encrypted.pdf" | "password-is-test.pdf" => {
                assert_says(&read.unwrap_err(), "encrypted")
            }
            name if name.ends_with(".msg") => assert_says(&read.unwrap_err(), "not supported"),
            name if name.starts_with("multi-page") => assert_says(&read.expect(path), "page 3"),
            name => {
                let words = std::fs::read_to_string(format!("{path}.md"))
                    .unwrap_or_default()
                    .to_lowercase();
                // The reference text puts its own label before each comment.
                let lines = words.lines().map(|line| {
                    line.strip_prefix("[author")
                        .and_then(|it| it.split_once("]:"))
                        .map_or(line, |it| it.1)
                });
                let (text, words) = (
                    read.expect(path),
                    lines
                        .flat_map(|line| line.split(|it: char| !it.is_alphabetic()))
                        .filter(|it| it.len() > 5)
                        .collect::<Vec<_>>(),
                );
                assert!(
                    10 * words.iter().filter(|word| text.contains(**word)).count()
                        >= 9 * words.len()
                        && serde_json::from_str::<Value>(&text).unwrap()["pages"][0]["text"] != "",
                    "{name}: {text}"
                );
            }
        }
    }
}
