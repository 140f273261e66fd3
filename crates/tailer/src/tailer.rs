use std::sync::Arc;
use std::time::Duration;

use metrics::{counter, describe_counter, describe_gauge, gauge};
use ringcache_auth::Authenticator;
use ringcache_origin::{EditLog, Error};
use ringcache_protocol::Resync;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::Limits;
use crate::origins::Origins;
use crate::session::{self, Session};

/// Lets an error such as a lack of descriptors pass.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Stops when it is dropped.
pub struct Tailer {
    origins: Arc<Origins>,
    limits: Limits,
    tasks: JoinSet<()>,
}

impl Tailer {
    /// Begins to follow the logs. Fails if a NameNode refuses this user, but not if HDFS is down.
    pub async fn start(logs: Vec<Arc<dyn EditLog>>, limits: Limits) -> Result<Self, Error> {
        describe_metrics();
        let origins = Arc::new(Origins::new(logs, limits));
        futures::future::try_join_all(origins.feeds().map(|feed| feed.first_probe())).await?;
        let mut tasks = JoinSet::new();
        for feed in origins.feeds() {
            tasks.spawn(feed.clone().probe_forever());
            tasks.spawn(feed.clone().follow());
        }
        Ok(Self { origins, limits, tasks })
    }

    /// Serves, for ever, the watchers whom the authenticator knows as admins.
    pub async fn serve(mut self, listener: TcpListener, authenticator: Arc<Authenticator>) {
        let path_permits = Arc::new(Semaphore::new(self.limits.watched_paths));
        let mut sessions = JoinSet::new();
        loop {
            gauge!("ringcache_tailer_watchers").set(sessions.len() as f64);
            let accepted = tokio::select! {
                Some(_) = sessions.join_next() => continue,
                // A feed ends only by a panic. Watchers do better at another tailer.
                Some(Err(ended)) = self.tasks.join_next() => panic!("a feed failed: {ended}"),
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((socket, _)) if sessions.len() >= self.limits.watchers => {
                    if !authenticator.encrypts() {
                        session::reject(socket, self.limits.watchers);
                    }
                }
                Ok((socket, _)) => {
                    let session = Session::new(self.origins.clone(), path_permits.clone());
                    sessions.spawn(session.run(
                        socket,
                        authenticator.clone(),
                        authenticator.handshake_permit().await,
                    ));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a watcher: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

fn describe_metrics() {
    describe_gauge!("ringcache_tailer_lag_seconds", "Since the tailer was last provably current");
    describe_gauge!("ringcache_tailer_lag_transactions", "Known to exist but not yet read");
    describe_gauge!("ringcache_tailer_position", "The last transaction read");
    describe_gauge!("ringcache_tailer_backlog_bytes", "Memory that holds recent events");
    describe_gauge!("ringcache_tailer_watchers", "Open connections");
    describe_gauge!("ringcache_tailer_watched_paths", "Prefixes and the directories above them");
    describe_counter!("ringcache_tailer_events_total", "Events read from the log");
    describe_counter!("ringcache_tailer_gaps_total", "Times that the tailer skipped edits");
    describe_counter!("ringcache_tailer_resyncs_total", "Times that a watcher was told to resync");
    for reason in [Resync::Gap, Resync::TooSlow, Resync::UnknownPosition] {
        counter!("ringcache_tailer_resyncs_total", "reason" => reason.name()).increment(0);
    }
}
