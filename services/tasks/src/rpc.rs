use std::sync::Arc;

use chancery_proto::{
    cases::{ResolveCaseRequest, case_service_client::CaseServiceClient},
    tasks::{task_service_server::TaskService, *},
};
use chancery_runtime::{
    Call, Error, Node, Reply, Result, Store, access::Roster, paging::Page, store::Transaction,
};
use tonic::Request;

use crate::{
    handover,
    people::People,
    plan,
    store::{self, case_moves, history},
    task::{self, CaseLink, Links, Record},
    view,
};

const TASKS_IN_OVERVIEW: usize = 20;
const TASKS_IN_PLAN: usize = 50;
const TASKS_IN_EXPORT: usize = 2000;

pub struct Tasks {
    pub node: Arc<Node>,
    pub store: Store,
}

impl Tasks {
    async fn most_urgent(
        &self,
        call: &Call,
        only_own: bool,
        limit: usize,
    ) -> Result<(Vec<TaskRow>, bool)> {
        let page = Page::first(limit);
        let tasks = store::most_urgent(&self.store, call.caller(), only_own, page).await?;
        let (rows, more) = page.cut(view::rows(&self.node.roster, tasks).await?, |task| task.id);
        call.record_clients(rows.iter().filter_map(|task| task.client_id));
        Ok((rows, more.is_some()))
    }

    /// Loads the users of the stored task, and the assignee that `edit` gives it. The transaction
    /// reads the task again, and reports a missing task or an invalid edit.
    async fn load_people(
        &self,
        call: &Call,
        task_id: i64,
        edit: impl FnOnce(&Record) -> Option<Record>,
    ) -> Result<People> {
        let Some(before) = store::find_task(&self.store, call.caller(), task_id).await? else {
            return Ok(People::from_cache(&self.node.roster));
        };
        let after = edit(&before).filter(|after| needs_assignee_check(&before, after));
        if let Some(after) = &after {
            refresh_assignee(&self.node.roster, after).await?;
        }
        let new_assignee_id = after.and_then(|after| after.assignee_id);
        People::load(
            &self.node.roster,
            &[Some(before.creator_id), before.assignee_id, new_assignee_id],
        )
        .await
    }
}

/// Asks the other services what the names mean. They answer only for what the caller sees. A write
/// leaves a failure for inside its change, so that a replay does not depend on the names still fitting.
async fn resolve(call: &Call, assignee: &str, client: &str, case_id: Option<i64>) -> Result<Links> {
    let mut links = Links {
        client_id: call.resolve_client(client).await?,
        assignee_id: call.resolve_user(assignee).await?,
        case: None,
    };
    if let Some(id) = case_id {
        let case = CaseServiceClient::new(call.nested())
            .resolve_case(ResolveCaseRequest { case_id: id })
            .await?
            .into_inner();
        call.concerns_client(case.client_id.or(links.client_id));
        links.case = Some(CaseLink { id, client_id: case.client_id });
    }
    Ok(links)
}

fn needs_assignee_check(before: &Record, after: &Record) -> bool {
    (after.assignee_id, after.client_id) != (before.assignee_id, before.client_id)
}

/// The assignee may have joined the client's team a moment ago. If the directory is unreachable, the cache decides.
async fn refresh_assignee(roster: &Roster, task: &Record) -> Result<()> {
    if let Some(assignee_id) = task.assignee_id
        && !roster.person(assignee_id).await?.sees(task.client_id)
    {
        let _ = roster.refresh().await;
    }
    Ok(())
}

fn check_assignee(people: &People, task: &Record) -> Result<()> {
    let Some(assignee_id) = task.assignee_id else { return Ok(()) };
    task::check_assignee(&*people.get(assignee_id)?, task.client_id)
}

async fn set_archived(
    transaction: &Transaction,
    people: &People,
    call: &Call,
    (id, version): (i64, i64),
    archived: bool,
) -> Result<Task> {
    let before = store::get(transaction, call, id).await?;
    let after = before.with_archived(archived, version)?;
    let action = if archived { "archived" } else { "restored" };
    store::update(transaction, people, (action, call.caller().email()), before, after).await
}

#[tonic::async_trait]
impl TaskService for Tasks {
    async fn create_task(&self, request: Request<CreateTaskRequest>) -> Reply<CreateTaskResponse> {
        let (call, request) = Call::of(request)?;
        let links = resolve(&call, &request.assignee, &request.client, request.case_id).await;
        let prepared: Result<_> = async {
            let (links, roster) = (links?, &self.node.roster);
            let task = Record::new(call.caller(), request, links)?;
            refresh_assignee(roster, &task).await?;
            let people = People::load(roster, &[Some(task.creator_id), task.assignee_id]).await?;
            Ok((task, links.case, people))
        }
        .await;
        let created = self.store.write(&call, async move |transaction, call| {
            let (task, case, people) = prepared?;
            case_moves::check_link(transaction, case).await?;
            check_assignee(&people, &task)?;
            let task = store::insert(transaction, &people, call.caller(), task).await?;
            call.concerns(task.id, task.client_id);
            Ok(CreateTaskResponse { task: Some(task) })
        });
        Ok(created.await?.into())
    }

    async fn list_tasks(&self, request: Request<ListTasksRequest>) -> Reply<ListTasksResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let links = resolve(&call, &request.assignee, &request.client, request.case_id).await?;
        let today = self.node.today().to_string();
        let (tasks, total) =
            store::list(&self.store, call.caller(), &request, links, &today, page).await?;
        let (tasks, next_page_token) =
            page.cut(view::rows(&self.node.roster, tasks).await?, |task| task.id);
        Ok(ListTasksResponse {
            tasks,
            total,
            truncated: next_page_token.is_some(),
            next_page_token,
        }
        .into())
    }

    async fn get_task(&self, request: Request<GetTaskRequest>) -> Reply<GetTaskResponse> {
        let (call, request) = Call::of(request)?;
        let task = store::get(&self.store, &call, request.task_id).await?;
        Ok(GetTaskResponse { task: Some(view::full(&self.node.roster, task).await?) }.into())
    }

    async fn update_task(&self, request: Request<UpdateTaskRequest>) -> Reply<UpdateTaskResponse> {
        let (call, request) = Call::of(request)?;
        task::check_update(&request)?;
        let links = resolve(&call, &request.assignee, &request.client, request.case_id).await;
        let edit = |task: &Record| task.edited(request.clone(), *links.as_ref().ok()?).ok();
        let people = self.load_people(&call, request.task_id, edit).await;
        let updated = self.store.write(&call, async move |transaction, call| {
            let before = store::get(transaction, call, request.task_id).await?;
            let (links, people) = (links?, people?);
            let after = before.edited(request, links)?;
            case_moves::check_link(transaction, links.case).await?;
            if needs_assignee_check(&before, &after) {
                check_assignee(&people, &after)?;
            }
            call.concerns(after.id, after.client_id.or(before.client_id));
            let task = store::update(
                transaction,
                &people,
                ("updated", call.caller().email()),
                before,
                after,
            )
            .await?;
            Ok(UpdateTaskResponse { task: Some(task) })
        });
        Ok(updated.await?.into())
    }

    async fn archive_task(
        &self,
        request: Request<ArchiveTaskRequest>,
    ) -> Reply<ArchiveTaskResponse> {
        let (call, request) = Call::of(request)?;
        let target = (request.task_id, request.expected_version);
        let people = self.load_people(&call, request.task_id, |_| None).await;
        let archived = self.store.write(&call, async move |transaction, call| {
            Ok(ArchiveTaskResponse {
                task: Some(set_archived(transaction, &people?, call, target, true).await?),
            })
        });
        Ok(archived.await?.into())
    }

    async fn restore_task(
        &self,
        request: Request<RestoreTaskRequest>,
    ) -> Reply<RestoreTaskResponse> {
        let (call, request) = Call::of(request)?;
        let target = (request.task_id, request.expected_version);
        let people = self.load_people(&call, request.task_id, |_| None).await;
        let restored = self.store.write(&call, async move |transaction, call| {
            Ok(RestoreTaskResponse {
                task: Some(set_archived(transaction, &people?, call, target, false).await?),
            })
        });
        Ok(restored.await?.into())
    }

    async fn task_history(
        &self,
        request: Request<TaskHistoryRequest>,
    ) -> Reply<TaskHistoryResponse> {
        let (call, request) = Call::of(request)?;
        let page = Page::new(&call, request.limit(), &request.page_token)?;
        let task = store::get(&self.store, &call, request.task_id).await?;
        let (events, next_page_token) =
            history::list_events(&self.store, &call, &task, page).await?;
        Ok(TaskHistoryResponse { events, truncated: next_page_token.is_some(), next_page_token }
            .into())
    }

    async fn task_overview(
        &self,
        request: Request<TaskOverviewRequest>,
    ) -> Reply<TaskOverviewResponse> {
        let (call, _) = Call::of(request)?;
        let counts =
            store::overview(&self.store, call.caller(), self.node.today().to_string()).await?;
        let (most_urgent, truncated) = self.most_urgent(&call, false, TASKS_IN_OVERVIEW).await?;
        Ok(TaskOverviewResponse { most_urgent, truncated, ..counts }.into())
    }

    async fn get_handover(
        &self,
        request: Request<GetHandoverRequest>,
    ) -> Reply<GetHandoverResponse> {
        let (call, request) = Call::of(request)?;
        let user_id = call
            .resolve_user(&request.email)
            .await?
            .ok_or_else(|| Error::invalid("`email` cannot be blank."))?;
        Ok(handover::build_report(&self.node.roster, &self.store, call.caller(), user_id)
            .await?
            .into())
    }

    async fn export_tasks(
        &self,
        request: Request<ExportTasksRequest>,
    ) -> Reply<ExportTasksResponse> {
        let (call, request) = Call::of(request)?;
        let records =
            store::export(&self.store, call.caller(), &request, TASKS_IN_EXPORT + 1).await?;
        let (truncated, mut tasks) = (records.len() > TASKS_IN_EXPORT, Vec::new());
        for record in records.into_iter().take(TASKS_IN_EXPORT) {
            tasks.push(view::full(&self.node.roster, record).await?);
        }
        Ok(ExportTasksResponse { tasks, truncated }.into())
    }

    async fn plan_day(&self, request: Request<PlanDayRequest>) -> Reply<PlanDayResponse> {
        let (call, request) = Call::of(request)?;
        let day = request.day.unwrap_or_else(|| self.node.today().to_string());
        let (tasks, has_more) = self.most_urgent(&call, true, TASKS_IN_PLAN).await?;
        Ok(PlanDayResponse { text: plan::prompt(&day, call.caller().email(), &tasks, has_more) }
            .into())
    }
}
