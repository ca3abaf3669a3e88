use serde_json::json;

use super::shop;
use crate::support::{Database, Engine, Shop, assert_has, assert_says, column, on_both_engines};

on_both_engines!(
    the_reports_are_exact_and_ties_keep_their_order,
    a_firms_own_tables_are_mapped,
    doubtful_data_is_an_error_and_never_a_figure
);

async fn the_reports_are_exact_and_ties_keep_their_order(engine: Engine) {
    let shop = shop(engine, "").await;
    let region = |name, orders, revenue, average| json!({ "region": name, "orders": orders, "revenue": revenue, "average_order_value": average });
    let regions =
        async |arguments| shop.partner.call("revenue_by_region", arguments).await["regions"].take();
    let (north, south) =
        (region(Some("North"), 2, "0.30", "0.15"), region(Some("South"), 1, "0.30", "0.30"));
    assert_eq!(regions(json!({})).await, json!([region(None, 1, "10.05", "10.05"), north, south]));
    assert_eq!(regions(json!({ "from": "2030-01-01", "to": "2030-01-31" })).await, json!([north]));
    assert_eq!(regions(json!({ "from": "2031-01-01" })).await, json!([]));
    assert_says(
        &shop
            .partner
            .fail("revenue_by_region", json!({ "from": "2030-01-02", "to": "2030-01-01" }))
            .await,
        "after",
    );

    let first = shop.partner.call("top_customers", json!({ "limit": 2 })).await;
    assert_eq!(
        first["customers"][1],
        json!({ "name": "Ada", "orders": 2, "lifetime_value": "0.30" })
    );
    let rest =
        shop.partner.call("top_customers", json!({ "page_token": first["next_page_token"] })).await;
    assert_eq!(column(&rest["customers"], "name"), ["Bo"]);
    assert_has(
        &shop.partner.call("run_sql", json!({ "sql": "SELECT count(*) FROM orders" })).await,
        json!({ "source": "shop", "rows": [[4]] }),
    );

    let assistant = shop.firm.person("sam", "assistant").await;
    assert_says(
        &assistant.fail("top_customers", json!({})).await,
        "no sales source that you may use",
    );
}

async fn a_firms_own_tables_are_mapped(engine: Engine) {
    let script = r#"
        CREATE TABLE "Buyer" ("No" INT, "First" TEXT, "Last" TEXT, tax_id TEXT);
        CREATE TABLE "Sale Line" (buyer INT, cents BIGINT, at TIMESTAMPTZ, land TEXT, state TEXT);
        INSERT INTO "Buyer" VALUES (1, 'Al', 'Ng', 'x'), (2, 'Al', 'Ng', 'y'), (3, NULL, 'Oz', 'z');
        INSERT INTO "Sale Line" VALUES (1, 900719925474099301, '2030-01-31T15:00:00Z', 'JP', 'paid'), (2, 2, '2030-01-31T14:59:59Z', 'JP', 'paid'),
            (3, 7, '2030-01-01T00:00:00Z', 'JP', 'void'), (3, 1, '2030-01-01T00:00:00Z', 'FR', 'paid'), (NULL, 2, '2030-01-01T00:00:00Z', 'FR', 'paid');"#;
    let mapping = "tables = ['*']\nhide_columns = ['buyer.tax_id']\n[query.sales]\namount = 'sale line.cents'\namount_decimals = 2\n\
        date = 'Sale Line.at'\norder_customer = 'Sale Line.buyer'\ncustomer_id = 'Buyer.No'\nregion = 'Sale Line.land'\n\
        filter = \"state <> 'void'\"\ncustomer_name = ";
    let shop = Shop::on(
        Database::new(engine, script).await,
        &format!("{mapping}['Buyer.First', 'Buyer.Last']"),
    )
    .await;
    let all = shop.partner.call("revenue_by_region", json!({})).await;
    assert_eq!(column(&all["regions"], "revenue"), ["9007199254740993.03", "0.03"]);
    assert_eq!(column(&all["regions"], "average_order_value"), ["4503599627370496.52", "0.02"]);
    let february_in_tokyo =
        shop.partner.call("revenue_by_region", json!({ "from": "2030-02-01" })).await;
    assert_eq!(column(&february_in_tokyo["regions"], "orders"), [1]);
    assert_eq!(
        column(&shop.partner.call("top_customers", json!({})).await["customers"], "name"),
        ["Al Ng", "Al Ng", "Oz"]
    );

    let shop = Shop::on(shop.database, &format!("{mapping}'Buyer.nickname'")).await;
    assert_says(
        &shop.partner.fail("top_customers", json!({})).await,
        "query.sales.customer_name is \"Buyer.nickname\"",
    );
}

async fn doubtful_data_is_an_error_and_never_a_figure(engine: Engine) {
    let script = "CREATE TABLE customers (id INT, name TEXT, region TEXT); CREATE TABLE orders (customer_id INT, amount TEXT, order_date TEXT);
        INSERT INTO customers VALUES (1, 'A', 'N'); INSERT INTO orders VALUES (1, '1.50', '2030-06-30T15:00:00Z'), (1, '', '2030-07-02')";
    let shop = Shop::on(Database::new(engine, script).await, "tables = ['*']").await;
    let july =
        async || shop.partner.try_call("revenue_by_region", json!({ "from": "2030-07-01" })).await;
    assert_has(&july().await.unwrap()["regions"][0], json!({ "orders": 2, "revenue": "1.50" }));
    shop.database.execute("INSERT INTO orders VALUES (1, '1', '01/07/2030')").await;
    assert_says(&july().await.unwrap_err(), "01/07/2030");
    shop.database.execute("INSERT INTO customers VALUES (1, 'A again', 'S')").await;
    assert_says(&july().await.unwrap_err(), "count twice");
}
