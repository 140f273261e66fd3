//! The HTTP port. It opens only once reads are served, and closes first at shutdown.

mod caller;
mod exposition;
mod nodes;
mod page;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use self::caller::{HttpCaller, login};
use crate::metrics::EXPOSITION_TYPE;
use crate::net::http;
use crate::service::{Service, status};

pub(crate) async fn serve(listener: TcpListener, service: Arc<Service>) {
    let routes = Router::new()
        .route("/", get(status))
        .route("/login", get(login))
        .route("/ready", get(async || "ready\n"))
        .route("/metrics", get(metrics))
        .merge(page::routes())
        .with_state(service.clone());
    http::serve(listener, routes, service.authenticator().clone()).await;
}

async fn status(
    State(service): State<Arc<Service>>,
    HttpCaller(caller): HttpCaller,
    headers: HeaderMap,
) -> impl IntoResponse {
    let response = if page::is_wanted(&headers) {
        page::html()
    } else {
        let background = service.background.clone();
        match background.run_blocking(move || status::json(&service, &caller)).await {
            Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
            Err(failure) => (StatusCode::INTERNAL_SERVER_ERROR, failure.message).into_response(),
        }
    };
    ([(VARY, "accept")], response)
}

async fn metrics(
    State(service): State<Arc<Service>>,
    HttpCaller(caller): HttpCaller,
) -> impl IntoResponse {
    let background = service.background.clone();
    match background.run_blocking(move || exposition::render(&service, &caller)).await {
        Ok(text) => Ok(([(CONTENT_TYPE, EXPOSITION_TYPE)], text)),
        Err(failure) => Err((StatusCode::INTERNAL_SERVER_ERROR, failure.message)),
    }
}
