//! All of the service's SQL. Every way to a row starts from a query that holds the access rule.

pub mod files;
pub mod history;
pub mod moves;

use chancery_proto::cases::{Case, CaseRow, ListCasesRequest, Project, Status};
use chancery_runtime::{
    Call, Caller, Error, Result, clock,
    paging::Page,
    store::{Db, Row, Sql, Transaction, sql},
    text::fold,
};

const PROJECTS: &str = "SELECT id, name, description, client_id, created_at FROM projects";
const CASES: &str = "SELECT id, project_id, client_id, title, description, status, version, created_at, updated_at FROM cases";
const CASE_ROWS: &str =
    "SELECT id, project_id, client_id, title, status, version, updated_at FROM cases";

fn visible(select: &'static str, caller: &Caller) -> Sql {
    sql(select).push(" WHERE ").append(caller.sees_client_or_none_in("client_id"))
}

/// Also names the project's client in the call's event.
pub async fn get_project(db: &Db, call: &Call, id: i64) -> Result<Project> {
    let Some(project) =
        db.lookup(visible(PROJECTS, call.caller()).and("id = ?").bind(id), read_project).await?
    else {
        let error = Error::not_found(format!(
            "Project {id} was not found. list_projects shows the ones you can see."
        ));
        return Err(db.missing_or_hidden("projects", id, error).await);
    };
    call.concerns_client(project.client_id);
    Ok(project)
}

pub async fn list_projects(
    db: &Db,
    caller: &Caller,
    client_id: Option<i64>,
    page: Page,
) -> Result<Vec<Project>> {
    db.rows(
        page.descending(visible(PROJECTS, caller).and_some("client_id = ?", client_id), "id"),
        read_project,
    )
    .await
}

pub async fn insert_project(transaction: &Transaction, mut project: Project) -> Result<Project> {
    let now = clock::now();
    let insert =
        sql("INSERT INTO projects (client_id, name, created_at, description) VALUES (?, ?, ?, ?)");
    project.id = transaction
        .insert(
            insert.bind(project.client_id).bind(&project.name).bind(now).bind(&project.description),
        )
        .await?;
    project.created_at = Some(clock::timestamp(now));
    Ok(project)
}

/// All of the project's cases, and the open ones.
pub async fn count_cases(db: &Db, project: &Project) -> Result<(i64, i64)> {
    let query =
        sql("SELECT count(*), count(*) FILTER (WHERE status = ?) FROM cases WHERE project_id = ?");
    db.summary(query.bind(Status::Open as i32).bind(project.id), |row| {
        Ok((row.take()?, row.take()?))
    })
    .await
}

/// Without its files. Also names the case's client in the call's event.
pub async fn get_case(db: &Db, call: &Call, id: i64) -> Result<Case> {
    let Some(case) =
        db.lookup(visible(CASES, call.caller()).and("id = ?").bind(id), read_case).await?
    else {
        let error = Error::not_found(format!(
            "Case {id} was not found. list_cases shows the ones you can see."
        ));
        return Err(db.missing_or_hidden("cases", id, error).await);
    };
    call.concerns_client(case.client_id);
    Ok(case)
}

pub async fn list_cases(
    db: &Db,
    caller: &Caller,
    filter: &ListCasesRequest,
    client_id: Option<i64>,
    page: Page,
) -> Result<Vec<CaseRow>> {
    let query = visible(CASE_ROWS, caller)
        .and_some("project_id = ?", filter.project_id)
        .and_some("client_id = ?", client_id)
        .and_broad("status", filter.status, caller.is_among_few(client_id.or(filter.project_id)))
        .and_contains("folded", &filter.search);
    db.rows(page.descending(query, "id"), read_case_row).await
}

pub async fn insert_case(
    transaction: &Transaction,
    caller: &Caller,
    mut case: Case,
) -> Result<Case> {
    let insert = sql("INSERT INTO cases (status, version, updated_at, title, folded, description, project_id, client_id, created_at)")
        .push(" VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");
    case.id = transaction.insert(bind_editable(insert, &case).bind(case.created_at)).await?;
    history::insert_event(transaction, caller, None, &case).await;
    Ok(case)
}

/// Stores the next version with its history. A new client also applies to the case's files, and is published to the followers.
pub async fn update_case(
    transaction: &Transaction,
    caller: &Caller,
    before: &Case,
    after: &Case,
) -> Result<()> {
    let update = sql(
        "UPDATE cases SET status = ?, version = ?, updated_at = ?, title = ?, folded = ?, description = ?, project_id = ?, client_id = ? WHERE id = ?",
    );
    transaction.execute(bind_editable(update, after).bind(after.id)).await?;
    if before.client_id != after.client_id {
        files::update_client(transaction, after).await?;
        moves::insert_move(transaction, caller, before, after).await?;
    }
    history::insert_event(transaction, caller, Some(before), after).await;
    Ok(())
}

fn bind_editable(statement: Sql, case: &Case) -> Sql {
    let folded = fold(&format!("{}\n{}", case.title, case.description));
    statement
        .bind(case.status)
        .bind(case.version)
        .bind(case.updated_at)
        .bind(&case.title)
        .bind(folded)
        .bind(&case.description)
        .bind(case.project_id)
        .bind(case.client_id)
}

fn read_project(row: &mut Row) -> Result<Project> {
    Ok(Project {
        id: row.take()?,
        name: row.take()?,
        description: row.take()?,
        client_id: row.take()?,
        created_at: row.take()?,
    })
}

fn read_case(row: &mut Row) -> Result<Case> {
    Ok(Case {
        id: row.take()?,
        project_id: row.take()?,
        client_id: row.take()?,
        title: row.take()?,
        description: row.take()?,
        status: row.take()?,
        version: row.take()?,
        created_at: row.take()?,
        updated_at: row.take()?,
        ..Case::default()
    })
}

fn read_case_row(row: &mut Row) -> Result<CaseRow> {
    Ok(CaseRow {
        id: row.take()?,
        project_id: row.take()?,
        client_id: row.take()?,
        title: row.take()?,
        status: row.take()?,
        version: row.take()?,
        updated_at: row.take()?,
    })
}
