//! The clients in the audit event of a query on the `tasks` source.

use serde_json::{Value, json};

use crate::support::Firm;

#[tokio::test]
async fn an_event_lists_the_clients_whose_tasks_the_result_was_computed_from() {
    let firm = Firm::start().await;
    let pat = firm.person("pat", "partner").await;
    for name in ["one", "two", "three"] {
        let client = firm.client(name, &[]).await;
        pat.task(json!({ "title": name, "client": client })).await;
    }
    pat.task(json!({ "title": "private" })).await;

    let all = || json!([1, 2, 3]);
    let cases = [
        ("SELECT 1", json!([[1]]), json!([])),
        ("SELECT title FROM tasks", json!([["one"], ["two"], ["three"]]), all()),
        ("SELECT title FROM tasks WHERE client_id = 2", json!([["two"]]), json!([2])),
        ("SELECT title FROM tasks WHERE client_id IS NULL", json!([["private"]]), json!([])),
        (
            "/* a */ select T.title from [TASKS] T where title like 't%';",
            json!([["two"], ["three"]]),
            json!([2, 3]),
        ),
        (
            "SELECT title FROM tasks ORDER BY 1 DESC LIMIT 1 OFFSET 1",
            json!([["three"]]),
            json!([3]),
        ),
        (
            "SELECT title FROM tasks WHERE status = \"todo\" AND id = 1",
            json!([["one"]]),
            json!([1]),
        ),
        (
            "SELECT title FROM tasks WHERE id = ? OR id = ?",
            json!([["one"], ["three"]]),
            json!([1, 3]),
        ),
        ("SELECT count(*) FROM tasks", json!([[4]]), all()),
        ("SELECT max(title) FROM tasks", json!([["two"]]), all()),
        ("SELECT count(*) FROM tasks WHERE title = 'none'", json!([[0]]), json!([])),
        ("SELECT DISTINCT status FROM tasks WHERE id < 3", json!([["todo"]]), json!([1, 2])),
        (
            "SELECT sum(julianday('now') >= julianday(created_at) - 1) FROM tasks WHERE client_id = 1",
            json!([[1]]),
            json!([1]),
        ),
        (
            "SELECT count(*) FROM tasks GROUP BY client_id HAVING client_id = 3",
            json!([[1]]),
            json!([3]),
        ),
        (
            "SELECT lead(title) OVER (ORDER BY id) FROM tasks WHERE id < 3 LIMIT 1",
            json!([["two"]]),
            json!([1, 2]),
        ),
        (
            "WITH t AS (SELECT * FROM tasks) SELECT title FROM t WHERE client_id = 2",
            json!([["two"]]),
            json!([2]),
        ),
        (
            "SELECT title FROM tasks WHERE id = 1 UNION SELECT title FROM tasks WHERE id = 3",
            json!([["one"], ["three"]]),
            json!([1, 3]),
        ),
        (
            "SELECT b.title FROM tasks a JOIN tasks b ON b.id = a.id + 1 WHERE a.id = 1",
            json!([["two"]]),
            json!([1, 2]),
        ),
        (
            "SELECT count(b.id) FROM tasks a LEFT JOIN tasks b ON b.id = a.id + 1 WHERE a.id = 2",
            json!([[1]]),
            json!([2, 3]),
        ),
        (
            "SELECT (SELECT title FROM tasks WHERE id = 3) FROM tasks WHERE id = 1",
            json!([["three"]]),
            json!([1, 3]),
        ),
        // These cannot be instrumented.
        (
            "SELECT a.title FROM (tasks a JOIN tasks b USING (id)) WHERE a.id = 1",
            json!([["one"]]),
            all(),
        ),
        (
            "SELECT (WITH tasks AS (SELECT 'x' title, 9 client_id) SELECT title FROM tasks) FROM tasks LIMIT 1",
            json!([["x"]]),
            all(),
        ),
        // A failure while running can quote any row in its message, and one while compiling reads none.
        ("SELECT 1 FROM tasks WHERE id = 2 AND json_extract('{}', title)", Value::Null, all()),
        ("SELECT missing FROM tasks", Value::Null, json!([])),
    ];
    for (sql, rows, _) in &cases {
        let parameters = if sql.contains('?') { json!([1, 3]) } else { json!([]) };
        let request = json!({ "sql_query": sql, "parameters": parameters, "max_rows": 3 });
        let result = pat.try_call("query_database", request).await;
        assert_eq!(
            result.as_ref().map_or(&Value::Null, |reply| &reply["rows"]),
            rows,
            "{sql}: {result:?}"
        );
    }
    let events = firm.events_where(cases.len(), |event| event["action"] == "query_database").await;
    for (sql, _, client_ids) in &cases {
        let event = events.iter().find(|event| event["inputs"]["sql_query"] == *sql).unwrap();
        assert_eq!(event["client_ids"], *client_ids, "{sql}");
    }

    let reply = pat
        .call("query_database", json!({ "sql_query": "SELECT id+1, count( * ) FROM tasks" }))
        .await;
    assert_eq!(reply["columns"], json!(["id+1", "count( * )"]));
}
