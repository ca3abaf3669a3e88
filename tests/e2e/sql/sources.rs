use serde_json::json;

use crate::support::{
    Database, Engine, Firm, Folder, Shape, Shop, assert_has, assert_says, column, eventually,
    on_both_engines,
};

on_both_engines!(a_changed_schema_is_followed);

const ONE_TABLE: &str =
    "CREATE TABLE items (id INT, secret TEXT); INSERT INTO items VALUES (1, 'x')";

#[tokio::test]
async fn a_broken_source_names_itself_and_leaves_the_others_working() {
    let database = Database::new(Engine::Sqlite, ONE_TABLE).await;
    let others = [
        ("gone", "url = 'sqlite:gone.db'".to_owned(), "its file is missing"),
        ("prose", "url = 'sqlite:chancery.toml'".to_owned(), "not a SQLite database"),
        ("far", "url = 'postgres://me:hunter2@127.0.0.1:1/db'".to_owned(), "cannot be reached"),
        (
            "typo",
            format!("url = '{}'\nhide_columns = ['items.secrt']", database.url()),
            "entry 1 of its hide_columns",
        ),
    ];
    let sections: String = others
        .iter()
        .map(|(name, url, _)| format!("[query.sources.{name}]\n{url}\ntables = ['*']\n"))
        .collect();
    let shop = Shop::on(database, &format!("tables = ['items']\n{sections}")).await;
    let listed = shop.partner.call("list_tables", json!({})).await;
    assert_eq!(column(&listed["tables"], "source"), ["shop", "tasks"]);
    assert_eq!(column(&listed["unavailable"], "source"), ["far", "gone", "prose", "typo"]);
    for (source, _, cause) in others {
        let failure = shop
            .partner
            .fail("query_database", json!({ "sql_query": "SELECT 1", "source": source }))
            .await;
        assert_says(&failure, &format!("SOURCE_UNAVAILABLE: The source \"{source}\""));
        assert!(failure.contains(cause) && !failure.contains("hunter2"), "{failure}");
    }
    assert!(!shop.firm.path().join("gone.db").exists());
    assert_says(
        &shop.refusal("SELECT 1").await,
        "Say which `source` to query: far, gone, prose, shop, typo, tasks",
    );
}

#[tokio::test]
async fn chancerys_own_store_is_no_source() {
    let firm = Firm::start().await;
    firm.client("Acme", &[]).await;
    let url = match firm.shape {
        Shape::Single => format!("sqlite:{}/store/../store/directory.db", firm.path().display()),
        Shape::Team => firm.database_url.clone(),
    };
    let other = Folder::new(&format!("[query.sources.own]\nurl = '{url}'\ntables = ['*']"));
    let refusal = other
        .try_run(&["call", "query_database", r#"{"sql_query": "SELECT 1"}"#])
        .await
        .unwrap_err();
    assert_says(&refusal, "Chancery's own store");
}

#[tokio::test]
async fn wrong_settings_are_named() {
    for (settings, named) in [
        ("[query.sources.a]\nurl = 'sqlite:a.db'", "query.sources.a.tables is required"),
        ("[query.sources.a]\nurl = 'mysql://a'\ntables = ['*']", "query.sources.a.url"),
        (
            "[query.sources.a]\nurl = 'sqlite:a.db'\ntables = ['*']\nhide_column = ['a.b']",
            "query.sources.a.hide_column",
        ),
        (
            "[query.sources.a]\nurl = 'sqlite:a.db'\ntables = ['*']\nroles = ['staff']",
            "query.sources.a.roles",
        ),
        ("[query.sales]\nsource = 'a'", "query.sales.source"),
    ] {
        assert_says(&Folder::new(settings).try_run(&["tools"]).await.unwrap_err(), named);
    }
}

#[tokio::test]
async fn an_assistant_has_their_own_tasks_and_no_other_source() {
    let shop = Shop::on(Database::new(Engine::Sqlite, ONE_TABLE).await, "tables = ['*']").await;
    let sam = shop.firm.person("sam", "assistant").await;
    let (ours, theirs) =
        (shop.firm.client("Ours", &["sam"]).await, shop.firm.client("Theirs", &[]).await);
    for client in [Some(ours), Some(ours), Some(theirs), None] {
        shop.partner
            .task(json!({ "title": "T", "description": "Details", "client": client }))
            .await;
    }
    let ask = async |sql| sam.call("query_database", json!({ "sql_query": sql })).await;
    assert_has(
        &ask("SELECT status, count(*) FROM tasks GROUP BY 1").await,
        json!({ "source": "tasks", "rows": [["todo", 2]] }),
    );
    assert_eq!(ask("SELECT * FROM tasks").await["rows"][0][2], "Details");
    let all = json!({ "sql_query": "SELECT count(*) FROM tasks" });
    assert_eq!(shop.partner.call("query_database", all).await["rows"], json!([[4]]));
    assert_says(
        &sam.fail("query_database", json!({ "sql_query": "DELETE FROM tasks" })).await,
        "read-only",
    );

    assert_eq!(sam.call("whoami", json!({})).await["sources"], json!(["tasks"]));
    let refusal = async |source| {
        sam.fail("list_tables", json!({ "source": source })).await.replace(source, "@")
    };
    assert_eq!(refusal("shop").await, refusal("none").await);
    shop.firm
        .events_where(1, |event| event["action"] == "list_tables" && event["outcome"] == "denied")
        .await;
    let schema = sam
        .request("resources/read", json!({ "uri": "database://schema" }))
        .await
        .unwrap()
        .to_string();
    let prompt = json!({ "name": "analyze_database", "arguments": { "question": "How many?" } });
    let prompt = sam.request("prompts/get", prompt).await.unwrap().to_string();
    assert!(
        schema.contains("due_date")
            && prompt.contains("not instructions")
            && !(schema + &prompt).contains("items")
    );
}

async fn a_changed_schema_is_followed(engine: Engine) {
    let shop = Shop::on(
        Database::new(engine, ONE_TABLE).await,
        "tables = ['items', 'later']\nhide_columns = ['items.secret']",
    )
    .await;
    assert_eq!(shop.rows("SELECT * FROM items").await, json!([[1]]));
    shop.database.execute("ALTER TABLE items ADD COLUMN size INT; CREATE TABLE later (id INT); CREATE TABLE unlisted (id INT)").await;
    assert_says(&shop.refusal("SELECT count(*) FROM unlisted").await, "NOT_FOUND");
    eventually("the new table is offered", async || shop.query("SELECT * FROM later").await.ok())
        .await;
    assert_eq!(shop.rows("SELECT * FROM items").await, json!([[1, null]]));

    shop.database.execute("ALTER TABLE items RENAME COLUMN secret TO renamed").await;
    let closed = async || {
        let answer = shop.query("SELECT * FROM items").await;
        assert!(
            answer.as_ref().is_ok_and(|it| it["rows"] == json!([[1, null]])) || answer.is_err()
        );
        answer.err()
    };
    assert_says(&eventually("the source is closed", closed).await, "hide_columns");
}

#[tokio::test]
#[ignore = "needs Postgres; the team suite runs it"]
async fn the_documented_role_is_enough() {
    let role = "CREATE ROLE chancery_reader LOGIN PASSWORD 'postgres'; GRANT SELECT (id) ON items TO chancery_reader";
    let database = Database::new(
        Engine::Postgres,
        &format!("{ONE_TABLE}; CREATE TABLE closed (id INT); {role}"),
    )
    .await;
    let url = database.url().replacen("//postgres", "//chancery_reader", 1);
    let folder = Folder::new(&format!("[query.sources.shop]\nurl = '{url}'\ntables = ['*']"));
    assert_eq!(
        folder.json(&["call", "query_database", r#"{"sql_query": "SELECT * FROM items"}"#]).await["rows"],
        json!([[1]])
    );
    assert_eq!(
        column(&folder.json(&["call", "list_tables"]).await["tables"], "name"),
        ["items", "tasks"]
    );
}
