//! What every page for a browser shares: forms, guarding headers and the embedded assets.

use std::sync::LazyLock;

use askama::Template;
use axum::{
    Router,
    body::Body,
    response::{IntoResponse, Response},
    routing::get,
};
use chancery_runtime::{Error, Result, transport::read_body};
use http::{HeaderName, HeaderValue, StatusCode, header, request::Parts};
use url::form_urlencoded;

use crate::{Gateway, endpoint::status_of, is_safe_for_secrets};

const LARGEST_FORM: usize = 1 << 20;
/// Nothing runs or loads but Chancery's own files, and no other page may frame these.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'; form-action 'self'";
const ASSETS: [(&str, &str, &str); 8] = [
    ("app.css", "text/css", include_str!("../assets/app.css")),
    ("app.js", "text/javascript", include_str!("../assets/app.js")),
    ("dom.js", "text/javascript", include_str!("../assets/dom.js")),
    ("drafts.js", "text/javascript", include_str!("../assets/drafts.js")),
    ("submissions.js", "text/javascript", include_str!("../assets/submissions.js")),
    ("uploads.js", "text/javascript", include_str!("../assets/uploads.js")),
    ("htmx.js", "text/javascript", include_str!("../assets/htmx-4.0.2.min.js")),
    ("icons.svg", "image/svg+xml", include_str!("../assets/icons.svg")),
];

/// Contains a hash of all assets, so that a browser never combines cached scripts of two releases.
pub fn get_asset_url(name: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let contents = ASSETS.map(|(_, _, text)| text).concat();
        blake3::hash(contents.as_bytes()).to_hex()[..12].to_owned()
    });
    format!("/assets/{}/{name}", *VERSION)
}

/// Any version is served, since during a rolling upgrade a page can come from another replica.
pub fn assets() -> Router {
    ASSETS.into_iter().fold(Router::new(), |router, (name, content_type, text)| {
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CACHE_CONTROL, "max-age=600"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        let route = get(async move || (headers, text));
        router
            .route(&format!("/assets/{name}"), route.clone())
            .route(&format!("/assets/{{version}}/{name}"), route)
    })
}

/// A query string's or a form's values, in order.
#[derive(Clone, Default)]
pub struct Form(pub Vec<(String, String)>);

impl Form {
    pub fn parse(text: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(text)
                .map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    pub fn of_query(head: &Parts) -> Self {
        Self::parse(head.uri.query().unwrap_or_default().as_bytes())
    }

    pub async fn of_body(body: Body) -> Result<Self> {
        Ok(Self::parse(&read_body(body, LARGEST_FORM).await?))
    }

    /// Empty if it is not there.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(given, _)| given == name).map(|(_, value)| value.as_str())
    }
}

/// `path` with those of the pairs that have a value.
pub fn address<'a>(path: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs.into_iter().filter(|(_, value)| !value.is_empty()))
        .finish();
    let joint = if path.contains('?') { '&' } else { '?' };
    if query.is_empty() { path.to_owned() } else { format!("{path}{joint}{query}") }
}

/// Where to go next, if that is one of this server's own pages.
pub fn local(path: &str) -> Option<&str> {
    let is_ours = path.starts_with("/dashboard") || path.starts_with("/oauth/authorize?");
    (is_ours && path.bytes().all(|byte| byte.is_ascii_graphic())).then_some(path)
}

pub fn header_text<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn html(page: impl Template) -> Result<Response> {
    Ok((
        [(header::CONTENT_TYPE, "text/html; charset=utf-8")],
        page.render().map_err(Error::internal)?,
    )
        .into_response())
}

pub fn redirect(to: &str) -> Response {
    (StatusCode::SEE_OTHER, [(header::LOCATION, to)]).into_response()
}

/// Leads back to the page that was asked for.
pub fn redirect_to_sign_in(head: &Parts) -> Response {
    let here = head.uri.path_and_query().map_or("", |it| it.as_str());
    redirect(&address("/sign-in", [("next", here)]))
}

/// Adds the headers that every page has, unless it has set its own.
pub fn guarded(mut response: Response) -> Response {
    let guards = [
        ("content-security-policy", POLICY),
        ("cache-control", "no-store"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ];
    for (name, value) in guards {
        response
            .headers_mut()
            .entry(HeaderName::from_static(name))
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

/// A failure, for someone who is not signed in.
pub fn refusal(error: &Error, is_for_staff: bool) -> Response {
    #[derive(Template)]
    #[template(path = "public/refusal.html")]
    struct Refusal<'a> {
        message: &'a str,
        is_for_staff: bool,
    }
    if let Some(cause) = error.cause() {
        tracing::warn!(cause, "{}", error.message());
    }
    (status_of(error), html(Refusal { message: error.message(), is_for_staff }).unwrap_or_default())
        .into_response()
}

impl Gateway {
    /// The address at which this request's sender knows the gateway.
    pub(crate) fn origin_for(&self, head: &Parts) -> Result<String> {
        let authority = self.config.trusted.check_host(head)?;
        Ok(self.config.public_url.clone().unwrap_or_else(|| format!("http://{authority}")))
    }

    /// The same, if passwords and tokens can safely be sent there.
    pub(crate) fn safe_origin_for(&self, head: &Parts) -> Result<String> {
        let unsafe_origin = || {
            Error::denied(
                "From another machine, signing in needs https. An admin sets public_url to the https address.",
            )
        };
        Some(self.origin_for(head)?)
            .filter(|origin| is_safe_for_secrets(origin))
            .ok_or_else(unsafe_origin)
    }

    /// Also refuses a form that another site, or another port of this host, made the browser send.
    pub(crate) fn check_browser(&self, head: &Parts) -> Result<()> {
        let own = self.safe_origin_for(head)?;
        let (site, origin) = (header_text(head, "sec-fetch-site"), header_text(head, "origin"));
        let is_own = match (site, origin.split_once("://")) {
            ("", Some((_, host))) => origin == own || host == header_text(head, "host"),
            ("", None) => origin.is_empty(),
            _ => site == "same-origin",
        };
        (is_own || head.method.is_safe())
            .then_some(())
            .ok_or_else(|| Error::denied("This form came from another site."))
    }
}
