//! The status page. Its files are compiled in; all under `/ui` is its own, and may change.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::caller::HttpCaller;
use super::nodes::Nodes;
use crate::service::Service;

/// Tables' names are users' text, so the browser is to run and load nothing but these files.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'";
const JSON: &str = "application/json";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! assets {
    ($($name:literal: $kind:expr),* $(,)?) => {
        [$((concat!("/ui/", $name), $kind, include_str!(concat!("../../../page/assets/", $name)))),*]
    };
}

pub(crate) fn routes() -> Router<Arc<Service>> {
    let assets = assets![
        "icon.svg": "image/svg+xml",
        "style.css": "text/css; charset=utf-8",
        "main.js": SCRIPT,
        "chart.js": SCRIPT,
        "dom.js": SCRIPT,
        "format.js": SCRIPT,
        "graphs.js": SCRIPT,
        "panels.js": SCRIPT,
        "summary.js": SCRIPT,
    ];
    let surveys = Arc::new(Nodes::default());
    let nodes = move |State(service): State<Arc<Service>>, HttpCaller(caller)| async move {
        match &service.membership {
            Some(membership) => respond(JSON, surveys.json(membership, &caller).await),
            None => respond(JSON, "null"),
        }
    };
    let data = Router::new()
        .route("/ui/nodes", get(nodes))
        .route("/ui/history/{span}", get(history))
        .route("/ui/advice", get(advice))
        .route("/ui/is-admin", get(is_admin));
    assets.into_iter().fold(data, |routes, (path, kind, text)| {
        routes.route(path, get(async move || respond(kind, text)))
    })
}

/// Browsers name HTML. Programs, which send `*/*` or nothing, expect the status as JSON.
pub(crate) fn is_wanted(headers: &HeaderMap) -> bool {
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    accepted.any(|types| types.to_ascii_lowercase().contains("text/html"))
}

pub(crate) fn html() -> Response {
    respond("text/html; charset=utf-8", include_str!("../../../page/assets/index.html"))
}

fn respond(kind: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, body).into_response()
}

async fn history(State(service): State<Arc<Service>>, Path(span): Path<String>) -> Response {
    match service.metrics.time_series.points(&span) {
        Some(points) => respond(JSON, serde_json::json!(points).to_string()),
        None => (StatusCode::NOT_FOUND, "the spans are 5m, 1h and 24h\n").into_response(),
    }
}

async fn is_admin(HttpCaller(caller): HttpCaller) -> Response {
    respond(JSON, caller.is_admin().to_string())
}

async fn advice(State(service): State<Arc<Service>>, HttpCaller(caller): HttpCaller) -> Response {
    if !caller.is_admin() {
        return (StatusCode::FORBIDDEN, "only admins may see advice\n").into_response();
    }
    match service.rules.queries.advice_json(0).await {
        Ok(advice) => respond(JSON, advice),
        Err(failure) => (StatusCode::INTERNAL_SERVER_ERROR, failure.message).into_response(),
    }
}
