//! Proof of how far a log has got.
//!
//! One NameNode's word is not enough: a deposed one goes on answering until it next writes. So a
//! probe asks them all. A new writer's first act is to sync a transaction, which puts it ahead of
//! any that it deposed, and so the highest head is the true one. Probes are numbered rather than
//! timed, so that a proof does not rest on this machine's clock.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use metrics::counter;
use ringcache_origin::{Error, ErrorKind};
use ringcache_protocol::TxId;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Feed, Proof, RETRY_PAUSE};

const PERIOD: Duration = Duration::from_millis(500);
/// A NameNode that is silent for this long is taken to be down.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// At start a late refusal is better than none.
const FIRST_PROBE_TIMEOUT: Duration = Duration::from_secs(5);

impl Feed {
    /// Fails only where waiting cannot help.
    pub async fn first_probe(&self) -> Result<(), Error> {
        for total in ["ringcache_tailer_gaps_total", "ringcache_tailer_events_total"] {
            counter!(total, &self.label()).increment(0);
        }
        let outcome = self.probe(FIRST_PROBE_TIMEOUT).await;
        match outcome {
            Err(error) if error.kind != ErrorKind::Unavailable => return Err(error),
            outcome => self.report(outcome),
        }
        Ok(())
    }

    pub async fn probe_forever(self: Arc<Self>) {
        loop {
            let began = Instant::now();
            self.report(self.probe(PROBE_TIMEOUT).await);
            sleep(RETRY_PAUSE).await;
            let _ = timeout_at(began + PERIOD, self.probe_now.notified()).await;
        }
    }

    async fn probe(&self, limit: Duration) -> Result<(), Error> {
        let began = Instant::now();
        let (round, known_head) = {
            let mut state = self.state.lock();
            state.probes.round += 1;
            let proven = state.probes.proof.map(|proof| proof.head).unwrap_or_default();
            (state.probes.round, proven.max(state.backlog.position))
        };
        let names = self.log.name_nodes();
        let heads = join_all(names.iter().enumerate().map(async |(index, name)| {
            let head = timeout(limit, self.log.head(index)).await;
            head.unwrap_or_else(|_| Err(unavailable(format!("NameNode {name}: no reply"))))
        }));
        let heads = heads.await;
        let claims = heads.iter().enumerate();
        let writer =
            claims.filter_map(|(index, head)| Some(((*head.as_ref().ok()?)?, index))).max();
        let errors: Vec<_> = heads.into_iter().filter_map(Result::err).collect();
        let (head, name_node) = match writer {
            // A head that has fallen back is a deposed NameNode's, unless there is no other.
            Some((head, index)) if head >= known_head.0 || errors.is_empty() => (TxId(head), index),
            _ => return Err(no_writer(errors)),
        };

        let mut state = self.state.lock();
        let before = state.probes.proof.replace(Proof { round, head, name_node });
        if before.is_none() {
            state.backlog.restart_at(head);
        } else if head < known_head {
            self.skip_to(&mut state, head, "the log has gone back, as after a format");
            state.probes.ahead = None;
        }
        state.probes.ahead.get_or_insert((began, head));
        if before.is_none_or(|before| before.name_node != name_node) {
            tracing::info!("{}: following {}", self.log.file_system(), names[name_node]);
        }
        Ok(())
    }

    fn report(&self, outcome: Result<(), Error>) {
        let problem = outcome.err().map(|error| error.message);
        let mut state = self.state.lock();
        match &problem {
            same if *same == state.probes.problem => {}
            Some(problem) => tracing::warn!("{}: {problem}", self.log.file_system()),
            None => tracing::info!("{}: its NameNode answers again", self.log.file_system()),
        }
        state.probes.problem = problem;
        self.announce(&mut state);
    }
}

/// A refusal says more than a silence.
fn no_writer(errors: Vec<Error>) -> Error {
    if let Some(refusal) = errors.iter().find(|error| error.kind != ErrorKind::Unavailable) {
        return refusal.clone();
    }
    let causes = errors.iter().map(|error| format!("; {error}"));
    unavailable(format!("found no active NameNode{}", causes.collect::<String>()))
}

fn unavailable(message: String) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}
