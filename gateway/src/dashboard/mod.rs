//! The dashboard. Each page and form makes ordinary calls as the person who is signed in, so the
//! services check access and write the audit events.

mod audit;
mod checklist;
mod clients;
mod corrections;
mod documents;
mod forms;
mod history;
mod home;
mod labels;
mod people;
mod side_effects;
mod submissions;
mod system;
mod tools;
mod viewer;
mod work;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::{MethodFilter, MethodRouter, get, on},
};
use chancery_runtime::{Error, Result};
use tonic::Code;

use self::viewer::Viewer;
use crate::{
    Gateway,
    endpoint::status_of,
    web::{self, Form},
};

const SIGNED_OUT_MESSAGE: &str =
    "Nothing was saved, because your login had ended. Once you are signed in, try again.";

type Route = MethodRouter<Arc<Gateway>>;

pub fn routes(gateway: Arc<Gateway>) -> Router {
    let pages = [
        ("", page(home::overview)),
        ("/", page(home::overview)),
        ("/search", page(documents::search)),
        ("/inbox", page(documents::inbox)),
        ("/upload", file(documents::upload)),
        ("/review", page(documents::next_to_review)),
        ("/documents/{id}", page(documents::one)),
        ("/documents/{id}/picture", page(documents::picture)),
        ("/clients", page(clients::list)),
        ("/clients/options", page(clients::options)),
        ("/clients/import", page(clients::import_page).merge(file(clients::import))),
        ("/clients/{id}", page(clients::one)),
        ("/checklist", page(checklist::compose).merge(form(checklist::send))),
        ("/owed", page(checklist::owed).merge(form(checklist::remind))),
        ("/projects", page(work::projects)),
        ("/projects/options", page(work::list_project_options)),
        ("/cases/{id}", page(work::case)),
        ("/tasks", page(work::tasks)),
        ("/tasks/{id}", page(work::task)),
        ("/audit", page(audit::log)),
        ("/audit/tail", page(audit::tail)),
        ("/audit/checkpoint", page(audit::checkpoint)),
        ("/audit/export", page(audit::export)),
        ("/accuracy", page(system::accuracy)),
        ("/health", page(system::health)),
        ("/connect", page(system::connect)),
        ("/people", page(people::list).merge(form(people::invite))),
        ("/people/first", form(people::become_admin)),
        ("/people/{id}", page(people::one)),
        ("/tokens", page(people::tokens).merge(form(people::create_token))),
        ("/sign-out", form(people::sign_out)),
        ("/tools", page(tools::choose).merge(form(tools::call))),
        ("/do/save_corrections", form(corrections::save_corrections)),
        ("/do/{action}", form(forms::submit)),
        ("/{*unknown}", page(|_| async { Err(Error::not_found("There is no such page.")) })),
    ];
    let home = Router::new().route("/", get(async || web::redirect("/dashboard")));
    pages
        .into_iter()
        .fold(home, |router, (path, route)| router.route(&format!("/dashboard{path}"), route))
        .with_state(gateway)
}

fn page<Answer: Future<Output = Result<Response>> + Send + 'static>(
    handler: fn(Viewer) -> Answer,
) -> Route {
    signed_in(MethodFilter::GET, move |viewer, _| handler(viewer))
}

fn form<Answer: Future<Output = Result<Response>> + Send + 'static>(
    handler: fn(Viewer, Form) -> Answer,
) -> Route {
    signed_in(MethodFilter::POST, move |viewer: Viewer, body| async move {
        let form = Form::of_body(body).await?;
        check_csrf_token(&viewer, form.get("csrf"))?;
        submissions::run_idempotent(viewer, form, handler).await
    })
}

fn file<Answer: Future<Output = Result<Response>> + Send + 'static>(
    handler: fn(Viewer, Body) -> Answer,
) -> Route {
    signed_in(MethodFilter::PUT, move |viewer: Viewer, body| async move {
        check_csrf_token(&viewer, web::header_text(&viewer.head, "x-csrf"))?;
        handler(viewer, body).await
    })
}

/// A page that was rendered for an earlier login has a stale token, which a reload replaces.
fn check_csrf_token(viewer: &Viewer, token: &str) -> Result<()> {
    viewer.login.check_form(token).map_err(|_| {
        let message = "Nothing was saved, because this page was from an earlier login. Try again.";
        Error::new(Code::PermissionDenied, "STALE_CSRF_TOKEN", message)
    })
}

/// The only way to a dashboard handler.
fn signed_in<Answer>(
    method: MethodFilter,
    handler: impl Fn(Viewer, Body) -> Answer + Clone + Send + Sync + 'static,
) -> Route
where
    Answer: Future<Output = Result<Response>> + Send,
{
    on(method, move |State(gateway): State<Arc<Gateway>>, request: Request| async move {
        let (head, body) = request.into_parts();
        let login = async {
            gateway.check_browser(&head)?;
            gateway.login(&head).await
        };
        web::guarded(match login.await {
            Ok(Some(login)) => {
                let viewer = Viewer::new(gateway, login, head);
                handler(viewer.clone(), body).await.unwrap_or_else(|error| failure(viewer, &error))
            }
            Ok(None) if head.method.is_safe() && !viewer::is_scripted(&head) => {
                web::redirect_to_sign_in(&head)
            }
            Ok(None) => {
                let error = Error::unauthenticated(SIGNED_OUT_MESSAGE);
                create_script_error(&error, error.message())
            }
            Err(error) if viewer::is_scripted(&head) => {
                create_script_error(&error, error.message())
            }
            Err(error) => web::refusal(&error, true),
        })
    })
}

/// Without the sentences that send an assistant to a tool, or an admin to a command.
fn for_people(message: &str) -> String {
    let is_pointer =
        |sentence: &&str| sentence.starts_with("`chancery ") || sentence.starts_with("list_");
    message
        .split_inclusive(". ")
        .flat_map(|it| it.split_inclusive('\n'))
        .filter(|it| !is_pointer(it))
        .collect()
}

/// Plain text, with the reason in a header on which `submissions.js` dispatches.
fn create_script_error(error: &Error, message: &str) -> Response {
    (status_of(error), [("x-error-reason", error.reason())], message.to_owned()).into_response()
}

fn failure(v: Viewer, error: &Error) -> Response {
    #[derive(Template)]
    #[template(path = "failure.html")]
    struct Failure<'a> {
        v: Viewer,
        heading: &'a str,
        message: &'a str,
    }
    if let Some(cause) = error.cause() {
        tracing::error!(cause, path = v.head.uri.path(), "a page failed");
    }
    let (heading, message) = match error.code() {
        Code::NotFound if v.head.method.is_safe() => {
            ("Not found", "It does not exist, or it belongs to a client whose team you are not on.")
        }
        Code::PermissionDenied => ("Not for your role", error.message()),
        Code::Aborted => (
            "Someone was quicker",
            "This changed while you had it open. Nothing was saved: check the current state, and try again.",
        ),
        Code::AlreadyExists if error.reason() == "REQUEST_ID_REUSED" => (
            "Saved already",
            "Your earlier attempt was saved, but not what you changed since. Check the result before you submit again.",
        ),
        _ => ("That did not work", error.message()),
    };
    let message = &for_people(message);
    if viewer::is_scripted(&v.head) {
        return create_script_error(error, message);
    }
    (status_of(error), web::html(Failure { v, heading, message }).unwrap_or_default())
        .into_response()
}
