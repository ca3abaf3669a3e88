use std::time::Duration;

use serde_json::json;

use super::shop;
use crate::support::{
    Database, Engine, assert_has, assert_says, eventually, on_both_engines, shop::on_postgres,
};

on_both_engines!(
    ordinary_analysis_runs,
    values_come_back_exact,
    the_shape_is_kept_and_a_cut_is_told,
    a_query_stops_in_the_engine,
);

const FOREVER: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

async fn ordinary_analysis_runs(engine: Engine) {
    let shop = shop(engine, "").await;
    let mut queries = vec![
        ("SELECT 'live update'", json!("live update")),
        (
            "-- DROP TABLE orders\n/* ; */ SELECT id FROM orders WHERE note = 'it''s; -- fine' ; -- done",
            json!(3),
        ),
        (
            "SELECT 'sqlite_master pg_stats ? \\' AS \"delete\"",
            json!("sqlite_master pg_stats ? \\"),
        ),
        ("WITH big AS (SELECT * FROM orders WHERE amount > 1) SELECT count(*) FROM big", json!(1)),
        ("WITH salaries AS (SELECT 5 AS ssn) SELECT ssn FROM salaries", json!(5)),
        (
            "WITH RECURSIVE version (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM version WHERE i < 100) SELECT sum(i) FROM version",
            json!(5050),
        ),
        ("SELECT sum(id) OVER (ORDER BY id) FROM ORDERS ORDER BY id DESC", json!(10)),
        (
            "SELECT c.name FROM customers c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY c.name HAVING count(*) > 1",
            json!("Ada"),
        ),
        ("SELECT count(*) FROM customers", json!(3)),
        (
            "SELECT count(*) FILTER (WHERE id IN (SELECT id FROM customers)) FROM orders JOIN order_totals ON orders = 2",
            json!(3),
        ),
        (
            "SELECT upper(substr(trim(coalesce(region, ' x')), 1, 1)) || CAST(id AS text) FROM customers ORDER BY id DESC",
            json!("X3"),
        ),
        (
            "SELECT CASE WHEN floor(sqrt(power(2, 4))) = 4 AND current_date > '2000-01-01' THEN 'yes' END",
            json!("yes"),
        ),
        (
            "SELECT c.name, count(*) FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.id ORDER BY 2 DESC",
            json!("Ada"),
        ),
        (
            "SELECT lower(name), id, round(1.25, 1) FROM customers GROUP BY 2 ORDER BY 2",
            json!("ada"),
        ),
        (
            "SELECT sum(top.id) OVER (ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) FROM orders top WHERE note ISNULL ORDER BY id DESC",
            json!(2),
        ),
        ("VALUES (1), (2)", json!(1)),
        ("SELECT id FROM orders EXCEPT SELECT id FROM customers", json!(4)),
    ];
    queries.extend(match engine {
        Engine::Sqlite => vec![
            ("SELECT strftime('%Y-%m', date(order_date, '+1 day')) FROM orders WHERE id = 2", json!("2030-02")),
            ("SELECT sum(value ->> 'a') FROM json_each('[{\"a\": 1}, {\"a\": 2}]')", json!(3)),
            ("SELECT group_concat([name], '') FROM `customers` WHERE name GLOB '[AB]*'", json!("AdaBo")),
            ("SELECT decimal_sum(amount) FROM orders WHERE id < 3", json!("0.30")),
            ("SELECT id FROM customers WHERE name = \"Bo\"", json!(2)),
        ],
        Engine::Postgres => vec![
            ("SELECT instant AT TIME ZONE 'America/New_York' FROM kinds", json!("2030-01-31T18:30:00")),
            ("SELECT k.instant::date FROM kinds k WHERE k.flag", json!("2030-02-01")),
            ("SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM orders", json!(2.5)),
            ("SELECT to_char(date_trunc('month', order_date + interval '1 day'), 'YYYY-MM') FROM orders WHERE id = 2", json!("2030-02")),
            ("SELECT extract(year FROM age(date '2031-01-01', order_date))::numeric(4, 0) FROM orders WHERE id = 1", json!(1)),
            ("SELECT doc -> 'a' ->> 1 FROM kinds WHERE doc ? 'a' AND doc @> '{}' AND doc ?| array['a'] AND doc @? '$.a'", json!("1.5")),
            ("SELECT sum(x.a) FROM jsonb_to_recordset('[{\"a\": 1}, {\"a\": 2}]') AS x (a int)", json!(3)),
            ("SELECT DISTINCT ON (customer_id) id FROM orders ORDER BY customer_id, id DESC", json!(2)),
            ("SELECT string_agg(name, '' ORDER BY name DESC) FROM customers WHERE name ILIKE ANY (ARRAY['a%', 'b%']) AND name ~* '^.'", json!("BoAda")),
            ("SELECT o.note FROM orders o, LATERAL generate_series(1, o.id) g GROUP BY o.id ORDER BY o.id", json!("live update")),
            ("SELECT count(*) FROM orders GROUP BY ROLLUP (customer_id) ORDER BY 1 DESC FETCH FIRST 1 ROW ONLY", json!(4)),
            ("SELECT position('a' IN name) + length(substring(name FROM 2 FOR 1)) + greatest(1, 2)-1 FROM customers WHERE id=1", json!(5)),
            ("SELECT n FROM unnest(ARRAY[5, 6]) WITH ORDINALITY AS t (v, n) WHERE v <> 5 AND now() IS DISTINCT FROM NULL", json!(2)),
            ("SELECT json_agg(json_build_object('n', c.name)) -> 0 FROM customers c WHERE mood 'calm' = 'calm'::mood", json!({ "n": "Ada" })),
        ],
    });
    for (sql, first) in queries {
        assert_eq!(shop.rows(sql).await[0][0], first, "{sql}");
    }

    let sql = "SELECT id FROM orders WHERE order_date>=? AND (note = ? OR id = -?) AND amount > ? AND ? AND ? IS NULL ORDER BY id LIMIT ?";
    let parameters = json!(["2030-01-02", "it's; -- fine", -4, 0.25, true, null, 5]);
    let answer = shop
        .partner
        .call("query_database", json!({ "sql_query": sql, "parameters": parameters }))
        .await;
    assert_has(&answer, json!({ "rows": [[3], [4]], "source": "shop" }));
    assert_says(&shop.refusal("SELECT ?").await, "takes 1 parameters, and 0 were given");
    assert_says(&shop.refusal("-- nothing").await, "no statement");
    assert_says(&shop.refusal("SELECT nme FROM customers").await, "nme");
    assert_says(
        &shop.refusal(&format!("SELECT {}1{}", "(".repeat(4000), ")".repeat(4000))).await,
        "QUERY_FAILED",
    );
    assert_says(&shop.refusal(&format!("SELECT zzz{}", "+1".repeat(4990))).await, "QUERY_FAILED");
}

async fn values_come_back_exact(engine: Engine) {
    let shop = shop(engine, "").await;
    let expected = match engine {
        Engine::Sqlite => json!([
            "9007199254740993",
            0.300_000_000_000_000_04,
            "é\"\\",
            "\\x00ff",
            "\\xc328",
            "Infinity"
        ]),
        Engine::Postgres => json!([
            "9007199254740993", "12345678901234567890.123456789", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
            { "a": ["9007199254740993", 1.5] }, [[1, 2], [3, null]], "\\x00ff", "2030-01-31", "2030-01-31T23:30:00",
            "2030-01-31T23:30:00Z", "1 day", "calm", "192.0.2.1", "NaN", true, null,
        ]),
    };
    assert_eq!(shop.rows("SELECT * FROM kinds").await[0], expected);
    let by_id = json!({ "sql_query": "SELECT count(*) FROM kinds WHERE big = ?", "parameters": [9_007_199_254_740_993_i64] });
    assert_eq!(shop.partner.call("query_database", by_id).await["rows"], json!([[1]]));

    let columns =
        &shop.partner.call("describe_table", json!({ "table": "ORDERS" })).await["columns"];
    assert_has(&columns[0], json!({ "name": "id", "primary_key": true, "nullable": false }));
    assert_has(
        &columns[1],
        json!({ "name": "customer_id", "references": "customers.id", "nullable": true }),
    );
}

async fn the_shape_is_kept_and_a_cut_is_told(engine: Engine) {
    let shop = shop(engine, "").await;
    let ask = async |sql: &str, max_rows| {
        shop.partner.call("query_database", json!({ "sql_query": sql, "max_rows": max_rows })).await
    };
    let twice = "SELECT o.id, c.id FROM orders o JOIN customers c ON c.id = customer_id";
    assert_has(
        &ask(&format!("{twice} WHERE o.id = 4"), 1).await,
        json!({ "columns": ["id", "id"], "rows": [[4, 3]] }),
    );
    assert_has(
        &ask(&format!("{twice} WHERE o.id = 9"), 1).await,
        json!({ "columns": ["id", "id"], "rows": [], "truncated": false }),
    );
    assert_has(
        &ask(twice, 4).await,
        json!({ "returned_rows": 4, "truncated": false, "note": null }),
    );
    assert_has(&ask(twice, 3).await, json!({ "returned_rows": 3, "truncated": true }));
    let endless = ask(&format!("{FOREVER} SELECT i FROM n"), 5000).await;
    assert_has(&endless, json!({ "returned_rows": 200, "truncated": true }));
    assert_says(endless["note"].as_str().unwrap(), "200 at most");

    let text = |length| {
        if engine == Engine::Sqlite {
            format!("hex(zeroblob({length} / 2))")
        } else {
            format!("repeat('0', {length})")
        }
    };
    for (length, max_rows, returned) in
        [(10_000, 100, 4), (10_000, 200, 9), (90_000, 100, 1), (110_000, 100, 0), (900_000, 100, 0)]
    {
        let answer = ask(&format!("{FOREVER} SELECT {} FROM n", text(length)), max_rows).await;
        assert_has(&answer, json!({ "returned_rows": returned, "truncated": true }));
    }
    assert_says(&shop.refusal(&format!("SELECT {}", text(2_000_000))).await, "VALUE_TOO_LARGE");
    assert_says(
        &shop.refusal(&format!("SELECT '{}'", "x".repeat(10_000))).await,
        "10000 characters",
    );
}

async fn a_query_stops_in_the_engine(engine: Engine) {
    let endless = format!("{FOREVER} SELECT max(i) FROM n, orders");
    assert_says(&shop(engine, "").await.refusal(&endless).await, "QUERY_TIMEOUT");

    // Twice as many callers as there are workers leave, and none of their queries would end by itself.
    let shop = shop(engine, "timeout_seconds = 3600").await;
    let callers = futures_util::future::join_all((0..16).map(|_| shop.query(&endless)));
    let others = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        shop.partner.task(json!({ "title": "Meanwhile" })).await;
    };
    tokio::select! {
        _ = callers => panic!("an endless query ended"),
        () = others => {}
    }
    // Until the server has seen them leave, it refuses others.
    let answer = eventually("a worker is free", async || shop.query("SELECT 1").await.ok()).await;
    assert_eq!(answer["rows"], json!([[1]]));
    if let Database::Postgres { url, .. } = &shop.database {
        let running = "SELECT query FROM pg_stat_activity WHERE application_name = 'chancery query' AND state <> 'idle'";
        eventually("Postgres is idle", async || {
            on_postgres(url, running).await.is_empty().then_some(())
        })
        .await;
    }
}
