//! The HTTP port. It opens only once reads are served, and closes first at shutdown.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_TYPE, VARY};
use axum::response::IntoResponse;
use axum::routing::get;
use ringcache_auth::Authenticator;
use tokio::net::TcpListener;
use tokio::time::MissedTickBehavior;

use crate::access::{Visitor, login};
use crate::service::Service;
use crate::{history, page, telemetry};

/// Latency samples pile up in memory until they are counted into their buckets.
const UPKEEP: Duration = Duration::from_secs(1);
const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) async fn serve(listener: TcpListener, service: Arc<Service>) {
    let routes = Router::new()
        .route("/", get(status))
        .route("/login", get(login))
        .route("/ready", get(async || "ready\n"))
        .route("/metrics", get(metrics))
        .merge(page::routes())
        .with_state(service.clone());
    let upkeep = async {
        loop {
            tokio::time::sleep(UPKEEP).await;
            telemetry::install().run_upkeep();
        }
    };
    let sampling = async {
        let mut steps = tokio::time::interval(history::STEP);
        steps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            steps.tick().await;
            service.add_to_history();
        }
    };
    tokio::join!(
        crate::http::serve(listener, routes, service.authenticator.clone()),
        upkeep,
        sampling
    );
}

/// Serves `/metrics` alone, with the authenticator's TLS, for a process that is not a cache node.
pub async fn serve_metrics_behind(listener: TcpListener, authenticator: Arc<Authenticator>) {
    let metrics = async || ([(CONTENT_TYPE, METRICS_TYPE)], telemetry::install().render());
    crate::http::serve(listener, Router::new().route("/metrics", get(metrics)), authenticator)
        .await;
}

async fn status(
    State(service): State<Arc<Service>>,
    Visitor(caller): Visitor,
    headers: HeaderMap,
) -> impl IntoResponse {
    let answer = if page::is_wanted(&headers) {
        page::html()
    } else {
        ([(CONTENT_TYPE, "application/json")], service.status_json(&caller)).into_response()
    };
    ([(VARY, "accept")], answer)
}

async fn metrics(
    State(service): State<Arc<Service>>,
    Visitor(caller): Visitor,
) -> impl IntoResponse {
    ([(CONTENT_TYPE, METRICS_TYPE)], telemetry::render(&service, &caller))
}
