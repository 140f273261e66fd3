//! Proof of how far a log has got.
//!
//! One NameNode's word is not enough: a deposed one goes on answering until it next writes. So a
//! survey asks them all. A new writer's first act is to sync a transaction, which puts it ahead of
//! any that it deposed, and so the highest head is the true one. Surveys are numbered rather than
//! timed, so that a proof does not rest on this machine's clock.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use metrics::counter;
use ringcache_origin::{Error, ErrorKind};
use ringcache_protocol::TxId;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::feed::{Feed, RETRY_PAUSE};

const PERIOD: Duration = Duration::from_millis(500);
/// A NameNode that is silent for this long is taken to be down.
const PATIENCE: Duration = Duration::from_secs(1);
/// At start a late refusal is better than none.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);

/// Everything that HDFS had acknowledged when survey `round` began lies at or before `head`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Proof {
    pub round: u64,
    pub head: TxId,
    pub name_node: usize,
}

pub(crate) struct Surveys {
    /// The last that has begun.
    pub round: u64,
    pub proof: Option<Proof>,
    /// Why the last one proved nothing.
    pub problem: Option<String>,
    /// When the last survey began whose head has been read, and an early one whose head has not.
    reached: Instant,
    ahead: Option<(Instant, TxId)>,
}

impl Surveys {
    pub fn new() -> Self {
        Self { round: 0, proof: None, problem: None, reached: Instant::now(), ahead: None }
    }

    /// In seconds, for the metric only.
    pub fn lag_at(&mut self, position: TxId) -> f64 {
        if let Some((began, _)) = self.ahead.take_if(|(_, head)| *head <= position) {
            self.reached = began;
        }
        self.reached.elapsed().as_secs_f64()
    }
}

impl Feed {
    /// Fails only where waiting cannot help.
    pub async fn first_survey(&self) -> Result<(), Error> {
        for total in ["ringcache_tailer_gaps_total", "ringcache_tailer_events_total"] {
            counter!(total, &self.label()).increment(0);
        }
        let outcome = self.survey(FIRST_PATIENCE).await;
        match outcome {
            Err(error) if error.kind != ErrorKind::Unavailable => return Err(error),
            outcome => self.report(outcome),
        }
        Ok(())
    }

    pub async fn survey_forever(self: Arc<Self>) {
        loop {
            let began = Instant::now();
            self.report(self.survey(PATIENCE).await);
            sleep(RETRY_PAUSE).await;
            let _ = timeout_at(began + PERIOD, self.survey_now.notified()).await;
        }
    }

    async fn survey(&self, patience: Duration) -> Result<(), Error> {
        let began = Instant::now();
        let (round, known_head) = {
            let mut state = self.state.lock();
            state.surveys.round += 1;
            let proven = state.surveys.proof.map(|proof| proof.head).unwrap_or_default();
            (state.surveys.round, proven.max(state.backlog.position))
        };
        let names = self.log.name_nodes();
        let heads = join_all(names.iter().enumerate().map(async |(index, name)| {
            let head = timeout(patience, self.log.head(index)).await;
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
        let before = state.surveys.proof.replace(Proof { round, head, name_node });
        if before.is_none() {
            state.backlog.restart_at(head);
        } else if head < known_head {
            self.skip_to(&mut state, head, "the log has gone back, as after a format");
            state.surveys.ahead = None;
        }
        state.surveys.ahead.get_or_insert((began, head));
        if before.is_none_or(|before| before.name_node != name_node) {
            tracing::info!("{}: following {}", self.log.file_system(), names[name_node]);
        }
        Ok(())
    }

    fn report(&self, outcome: Result<(), Error>) {
        let problem = outcome.err().map(|error| error.message);
        let mut state = self.state.lock();
        match &problem {
            same if *same == state.surveys.problem => {}
            Some(problem) => tracing::warn!("{}: {problem}", self.log.file_system()),
            None => tracing::info!("{}: its NameNode answers again", self.log.file_system()),
        }
        state.surveys.problem = problem;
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
