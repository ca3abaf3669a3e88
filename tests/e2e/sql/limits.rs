//! A source under load, behind a connection pooler, and with a large schema.

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use serde_json::{Value, json};

use crate::support::{
    Database, Engine, Firm, Shop, assert_says, backing, column, eventually, shop::on_postgres,
};

const ENDLESS_QUERY: &str =
    "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";

#[tokio::test]
async fn one_users_slow_queries_do_not_block_another_user() {
    let database = Database::new(Engine::Sqlite, "CREATE TABLE items (id INT)").await;
    let shop = Shop::on(database, "tables = ['*']\ntimeout_seconds = 60").await;
    let other = shop.firm.person("quinn", "partner").await;
    // Adds an endless query every 50 ms until one is refused, which shows that the user's queue is overloaded.
    let mut flood = FuturesUnordered::new();
    let refusal = loop {
        flood.push(shop.refusal(ENDLESS_QUERY));
        if let Ok(refusal) =
            tokio::time::timeout(std::time::Duration::from_millis(50), flood.next()).await
        {
            break refusal.unwrap();
        }
    };
    assert_says(&refusal, "RESOURCE_EXHAUSTED");
    assert_eq!(
        other.call("query_database", json!({ "sql_query": "SELECT 1" })).await["rows"],
        json!([[1]])
    );
}

#[tokio::test]
async fn a_large_schema_comes_in_pages_of_a_bounded_size() {
    let create_table = |name: String, column_count| {
        let columns: Vec<_> = (0..column_count).map(|index| format!("c{index} INT")).collect();
        format!("CREATE TABLE {name} ({});", columns.join(", "))
    };
    let script: String = (0..60).map(|index| create_table(format!("t{index:02}"), 25)).collect();
    let database =
        Database::new(Engine::Sqlite, &(script + &create_table("wide".into(), 1500))).await;
    let shop = Shop::on(database, "tables = ['*']").await;

    let (mut tables, mut page_token) = (Vec::<Value>::new(), json!(""));
    while !page_token.is_null() {
        let mut page = shop
            .partner
            .call("database_schema", json!({ "source": "shop", "page_token": page_token }))
            .await;
        assert!(page.to_string().len() < 50_000, "{} characters", page.to_string().len());
        tables.append(page["tables"].as_array_mut().unwrap());
        page_token = page["next_page_token"].take();
    }
    let column_counts = tables.iter().map(|table| {
        column(&table["columns"], "name").len() as u64
            + table["omitted_column_count"].as_u64().unwrap_or(0)
    });
    assert_eq!(Vec::from_iter(column_counts), [vec![25; 60], vec![1500]].concat());
    let wide = shop.partner.call("describe_table", json!({ "table": "wide" })).await;
    assert_eq!(column(&wide["columns"], "name").len(), 1500);
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer; the team suite runs it"]
async fn a_source_works_through_pgbouncer_in_both_pool_modes() {
    let script = "CREATE TYPE size AS ENUM ('small'); CREATE TABLE items (id INT, size size, weight FLOAT8, secret TEXT); \
        INSERT INTO items VALUES (1, 'small', 0.30000000000000004, 'x')";
    let database = Database::new(Engine::Postgres, script).await;
    for pool_mode in ["session", "transaction"] {
        let (_pgbouncer, url) = backing::start_pgbouncer(&database.url(), pool_mode, "").await;
        let settings = format!(
            "[query.sources.shop]\nurl = '{url}'\ntables = ['*']\nhide_columns = ['items.secret']\ntimeout_seconds = 60"
        );
        let firm = Firm::with_settings(&settings).await;
        let pat = firm.person("pat", "partner").await;
        let run_query = async |sql: &str, number: i64| {
            pat.try_call("query_database", json!({ "sql_query": sql, "parameters": [number] }))
                .await
        };
        for _ in 0..3 {
            let results =
                join_all((0..12).map(|number| run_query("SELECT *, id + ? FROM items", number)))
                    .await;
            for (number, result) in results.into_iter().enumerate() {
                assert_eq!(
                    result.unwrap()["rows"],
                    json!([[1, "small", 0.30000000000000004, number + 1]]),
                    "{pool_mode}"
                );
            }
            assert_says(
                &run_query("SELECT id / ? FROM items", 0).await.unwrap_err(),
                "division by zero",
            );
        }

        // A query whose caller has left is cancelled in the server.
        let wait_for_running_count = async |expected: &str| {
            let count = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE '%octet_length%' AND pid <> pg_backend_pid()";
            eventually("the count of running queries changes", async || {
                (on_postgres(&database.url(), count).await == [expected]).then_some(())
            })
            .await;
        };
        tokio::select! {
            result = pat.try_call("query_database", json!({ "sql_query": ENDLESS_QUERY })) => panic!("{result:?}"),
            () = wait_for_running_count("1") => {}
        }
        tokio::time::timeout(std::time::Duration::from_secs(20), wait_for_running_count("0"))
            .await
            .unwrap();
    }
}
