//! What any long-running ringcache process needs: a node, or a tailer.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use ringcache_auth::Authenticator;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::metrics::{EXPOSITION_TYPE, recorder};
use crate::net::http;

/// Call it first.
pub fn prepare_process() {
    raise_file_limit();
    recorder();
}

/// The usual soft limit of 1,024 open files is below a node's connections.
pub fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// Serves `/metrics` alone, for a process that is not a cache node.
pub async fn serve_metrics(listener: TcpListener, authenticator: Arc<Authenticator>) {
    let metrics = async || ([(CONTENT_TYPE, EXPOSITION_TYPE)], recorder().render());
    http::serve(listener, Router::new().route("/metrics", get(metrics)), authenticator).await;
}

/// Prints the addresses, tells systemd that the process serves, and waits for SIGTERM or SIGINT.
/// Each SIGHUP calls `reload`.
pub async fn announce_and_wait(addresses: &str, reload: impl Fn()) -> io::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Whoever started the process may not be listening.
    let _ = writeln!(io::stdout(), "{addresses}");
    notify_systemd();
    loop {
        tokio::select! {
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
            _ = hangup.recv() => reload(),
        }
    }
}

/// The `sd-notify` crate cannot reach an abstract socket.
fn notify_systemd() {
    let Some(socket) = std::env::var_os("NOTIFY_SOCKET") else { return };
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(&socket),
    };
    let sent = address.and_then(|to| UnixDatagram::unbound()?.send_to_addr(b"READY=1\n", &to));
    if let Err(error) = sent {
        tracing::warn!("cannot tell systemd at {socket:?} that the service is ready: {error}");
    }
}
