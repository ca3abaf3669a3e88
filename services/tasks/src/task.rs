//! The rules for a task.

use chancery_proto::{
    cases::CaseMove,
    tasks::{CreateTaskRequest, Priority, Status, UpdateTaskRequest},
};
use chancery_runtime::{Caller, Error, Result, access::Person, clock};

/// A task as it is stored, with people as ids.
#[derive(Clone, Default)]
pub struct Record {
    pub id: i64,
    pub title: String,
    pub description: String,
    pub status: i32,
    pub priority: i32,
    pub due_date: Option<String>,
    pub assignee_id: Option<i64>,
    pub client_id: Option<i64>,
    pub case_id: Option<i64>,
    pub archived: bool,
    pub version: i64,
    pub creator_id: i64,
    pub created_at: i64,
    pub updated_at: i64,
    pub completed_at: Option<i64>,
}

/// What a request's `assignee`, `client` and `case_id` turned out to mean.
#[derive(Clone, Copy, Default)]
pub struct Links {
    pub assignee_id: Option<i64>,
    pub client_id: Option<i64>,
    pub case: Option<CaseLink>,
}

#[derive(Clone, Copy)]
pub struct CaseLink {
    pub id: i64,
    pub client_id: Option<i64>,
}

impl Record {
    pub fn new(creator: &Caller, request: CreateTaskRequest, links: Links) -> Result<Self> {
        let now = clock::now();
        let task = Self {
            title: request.title,
            description: request.description,
            status: Status::Todo.into(),
            priority: request.priority,
            due_date: request.due_date,
            version: 1,
            creator_id: creator.id(),
            created_at: now,
            updated_at: now,
            ..Self::default()
        };
        task.linked(links)
    }

    pub fn edited(&self, request: UpdateTaskRequest, links: Links) -> Result<Self> {
        let mut task = self.next_version(request.expected_version)?;
        if self.archived {
            return Err(Error::precondition(
                "TASK_ARCHIVED",
                "The task is archived. Bring it back with restore_task first.",
            ));
        }
        if request.status() != Status::Unspecified && request.status != task.status {
            task.status = request.status;
            task.completed_at = (request.status() == Status::Done).then_some(task.updated_at);
        }
        if request.priority() != Priority::Unspecified {
            task.priority = request.priority;
        }
        task.title = request.title.unwrap_or(task.title);
        task.description = request.description.unwrap_or(task.description);
        task.due_date = request.due_date.or(task.due_date).filter(|_| !request.clear_due_date);
        task.assignee_id = task.assignee_id.filter(|_| !request.clear_assignee);
        task.case_id = task.case_id.filter(|_| !request.clear_case);
        task.linked(links)
    }

    pub fn with_archived(&self, archived: bool, expected_version: i64) -> Result<Self> {
        let task = self.next_version(expected_version)?;
        match (self.archived, archived) {
            (true, true) => {
                Err(Error::precondition("TASK_ARCHIVED", "The task is already archived."))
            }
            (false, false) => Err(Error::precondition(
                "TASK_NOT_ARCHIVED",
                "The task is not archived, so there is nothing to restore.",
            )),
            _ => Ok(Self { archived, ..task }),
        }
    }

    /// A task whose client the successor cannot see is left without an assignee, for its team to pick up.
    pub fn handed_to(&self, successor: &Person) -> Result<Self> {
        let assignee_id = successor.sees(self.client_id).then_some(successor.user.id);
        Ok(Self { assignee_id, ..self.next_version(self.version)? })
    }

    /// The task takes the case's new client if it had the old one and the mover could see it. Any
    /// other task leaves the case instead, so that a move discloses nothing that was hidden from the mover.
    pub fn apply_case_move(&self, case_move: &CaseMove, assignee: Option<&Person>) -> Result<Self> {
        let mut task = self.next_version(self.version)?;
        let is_visible_to_mover = self.client_id.is_some()
            || self.creator_id == case_move.actor_id
            || self.assignee_id == Some(case_move.actor_id);
        if self.client_id != case_move.old_client_id || !is_visible_to_mover {
            return Ok(Self { case_id: None, ..task });
        }
        task.client_id = case_move.new_client_id;
        let is_finished = task.status == Status::Done as i32;
        if !is_finished && assignee.is_some_and(|assignee| !assignee.sees(task.client_id)) {
            task.assignee_id = None;
        }
        Ok(task)
    }

    fn next_version(&self, expected: i64) -> Result<Self> {
        if expected != self.version {
            return Err(Error::version_conflict("task", expected, self.version));
        }
        Ok(Self { version: self.version + 1, updated_at: clock::now(), ..self.clone() })
    }

    /// A task takes the client of the case that it is put in.
    fn linked(mut self, links: Links) -> Result<Self> {
        self.assignee_id = links.assignee_id.or(self.assignee_id);
        if let Some(case) = links.case {
            if case.client_id.is_none() && self.client_id.is_some() {
                let message = format!(
                    "Case {} has no client, so the task would be lost to its client's team. Choose a case of a client.",
                    case.id
                );
                return Err(Error::invalid(message));
            }
            (self.case_id, self.client_id) = (Some(case.id), case.client_id);
        }
        if let Some(case_id) =
            self.case_id.filter(|_| links.client_id.is_some_and(|id| Some(id) != self.client_id))
        {
            return Err(Error::invalid(format!(
                "A task has its case's client, and case {case_id} does not belong to that one. Leave out `client`, or choose another case or none."
            )));
        }
        self.client_id = links.client_id.or(self.client_id);
        Ok(self)
    }
}

/// Refuses an update that says nothing, or contradicts itself.
pub fn check_update(request: &UpdateTaskRequest) -> Result<()> {
    let clashes = [
        (request.clear_due_date && request.due_date.is_some(), "`due_date` or `clear_due_date`"),
        (request.clear_assignee && !request.assignee.is_empty(), "`assignee` or `clear_assignee`"),
        (request.clear_case && request.case_id.is_some(), "`case_id` or `clear_case`"),
    ];
    if let Some((_, either)) = clashes.iter().find(|(clash, _)| *clash) {
        return Err(Error::invalid(format!("Give {either}, not both.")));
    }
    let UpdateTaskRequest { task_id, expected_version, ref request_id, .. } = *request;
    if *request
        == (UpdateTaskRequest {
            task_id,
            expected_version,
            request_id: request_id.clone(),
            ..Default::default()
        })
    {
        return Err(Error::invalid(
            "Nothing to change. Give at least one field, such as `status` or `title`.",
        ));
    }
    Ok(())
}

pub fn check_assignee(assignee: &Person, client_id: Option<i64>) -> Result<()> {
    let email = &assignee.user.email;
    if !assignee.user.active {
        return Err(Error::precondition(
            "USER_DEACTIVATED",
            format!("{email} is deactivated. Assign the task to someone else."),
        ));
    }
    if !assignee.sees(client_id) {
        let message = format!(
            "{email} does not see this task's client. list_people with `client` shows who does."
        );
        return Err(Error::precondition("ASSIGNEE_LACKS_ACCESS", message));
    }
    Ok(())
}
