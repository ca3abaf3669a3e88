use serde_json::json;

use super::{SECRET, shop};
use crate::support::{Engine, Shop, assert_says, column, on_both_engines};

on_both_engines!(
    every_forbidden_query_is_refused_and_changes_nothing,
    what_is_hidden_is_left_out_and_answers_as_if_missing,
    a_star_covers_no_view_that_shows_what_is_hidden,
);

async fn every_forbidden_query_is_refused_and_changes_nothing(engine: Engine) {
    let shop = shop(engine, "").await;
    let before = shop.database.state().await;
    let attempts = include_str!("forbidden.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut faults = Vec::new();
    for sql in attempts {
        let answer = shop.query(sql).await;
        let is_clean = |refusal: &String| {
            let leaks = [SECRET, "ssn", "hidden_pay", "salaries"]
                .iter()
                .any(|it| refusal.contains(it) && !sql.contains(it));
            !leaks
                && ["QUERY_REFUSED", "QUERY_FAILED", "NOT_FOUND"]
                    .iter()
                    .any(|it| refusal.starts_with(it))
        };
        faults.extend(
            (!answer.as_ref().is_err_and(is_clean)).then(|| format!("{sql}\n  {answer:?}")),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(shop.database.state().await == before);
    assert_eq!(shop.rows("SELECT count(*) FROM orders").await, json!([[4]]));
    assert_says(
        &shop.refusal("UPDATE customers SET name = ''").await,
        "read-only. Send one SELECT",
    );
}

async fn what_is_hidden_is_left_out_and_answers_as_if_missing(engine: Engine) {
    let shop = shop(engine, "").await;
    let star = shop.query("SELECT * FROM customers WHERE id = 1").await.unwrap();
    assert_eq!(star["columns"], json!(["id", "name", "region", "manager"]));
    assert_eq!(star["rows"], json!([[1, "Ada", "North", 1]]));
    assert_eq!(
        shop.rows("SELECT * FROM order_totals ORDER BY name LIMIT 1").await,
        json!([["Ada", 2]])
    );

    // A condition that fails on a row which the view leaves out would show that row in its error.
    let probe = if engine == Engine::Sqlite {
        "json_extract('{}', iif(person = '7', '$', person)) = '{}'"
    } else {
        "person::int = 7"
    };
    assert_eq!(shop.rows(&format!("SELECT * FROM paid_staff WHERE {probe}")).await, json!([["7"]]));

    if engine == Engine::Postgres {
        assert_says(
            &shop.refusal("SELECT lower(1)").await,
            "pg_catalog.lower(integer) does not exist",
        );
        for sql in [
            "SELECT c, to_json(c), c::text, row(c.*) FROM customers c",
            "SELECT customers.*, to_jsonb(customers) FROM public.customers",
            "TABLE customers",
            "SELECT (c).* FROM customers c",
            "SELECT * FROM billing.cards, public.customers c, billing.cards again WHERE cards.id = c.id",
            "WITH customers AS (SELECT 1) SELECT * FROM public.customers",
        ] {
            let answer = shop.query(sql).await.expect(sql).to_string();
            assert!(
                answer.contains("Ada") && !answer.contains(SECRET) && !answer.contains("ssn"),
                "{answer}"
            );
        }
    }
    for (sql, hidden) in
        [("SELECT nothing_ FROM @", "salaries"), ("SELECT @ FROM customers", "ssn")]
    {
        let refusal = async |name| shop.refusal(&sql.replace('@', name)).await.replace(name, "@");
        assert_eq!(refusal(hidden).await, refusal("zzz").await);
    }
    assert_says(
        &shop.partner.fail("describe_table", json!({ "table": "salaries" })).await,
        "NOT_FOUND",
    );
    let schema = shop.partner.call("database_schema", json!({})).await.to_string();
    assert!(["ssn", "salaries", "\"pan\""].iter().all(|name| !schema.contains(name)), "{schema}");
    assert_says(&schema, "all_of_customers\\\" is left out, since it reads a hidden column");
}

async fn a_star_covers_no_view_that_shows_what_is_hidden(engine: Engine) {
    let database = shop(engine, "").await.database;
    let more_hidden =
        if engine == Engine::Postgres { ", 'billing.cards.pan'" } else { ", 'memos.body'" };
    let shop = Shop::on(
        database,
        &format!("tables = ['*']\nhide_columns = ['customers.ssn'{more_hidden}]"),
    )
    .await;
    let tables = column(
        &shop.partner.call("list_tables", json!({ "source": "shop" })).await["tables"],
        "name",
    );
    let expected = match engine {
        Engine::Sqlite => vec![
            "counted",
            "customers",
            "kinds",
            "memos",
            "notes",
            "order_totals",
            "orders",
            "paid_staff",
            "salaries",
        ],
        Engine::Postgres => vec![
            "billing.cards",
            "billing.first_cards",
            "customers",
            "kinds",
            "order_totals",
            "orders",
            "paid_staff",
            "salaries",
        ],
    };
    assert_eq!(tables, expected);
    match engine {
        Engine::Sqlite => assert_eq!(
            shop.rows("SELECT body FROM notes WHERE notes MATCH 'fox' ORDER BY rank").await,
            json!([["a quick brown fox"]])
        ),
        Engine::Postgres => {
            assert_eq!(shop.rows("SELECT * FROM billing.first_cards").await, json!([[1]]))
        }
    }
}
