//! Serving HTTP in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use ringcache_auth::Authenticator;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};

use super::listen::pause_after;
use crate::metrics::count_cut_off;

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// For a request's line and headers, and so also for an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn limits() -> http1::Builder {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    http
}

/// At the limit the oldest connection makes way, so that idle ones cannot shut out a health check.
/// Each request carries its peer and the authenticator as extensions.
pub(crate) async fn serve(
    listener: TcpListener,
    routes: Router,
    authenticator: Arc<Authenticator>,
) {
    let (mut connections, mut oldest_first) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                pause_after(error).await;
                continue;
            }
        };
        while connections.try_join_next().is_some() {}
        oldest_first.retain(|connection| !connection.is_finished());
        if oldest_first.len() == MAX_CONNECTIONS
            && let Some(oldest) = oldest_first.pop_front()
        {
            count_cut_off("too_many_http");
            oldest.abort();
            connections.join_next().await;
        }
        let (peer, routes, authenticator) =
            (authenticator.peer(&stream, peer), routes.clone(), authenticator.clone());
        let connection = async move {
            let stream = TokioIo::new(authenticator.secure_http(stream).await.ok()?);
            let routes = routes.layer((Extension(peer), Extension(authenticator)));
            limits().serve_connection(stream, TowerToHyperService::new(routes)).await.ok()
        };
        oldest_first.push_back(connections.spawn(connection));
    }
}
