//! One nameservice's log, as this tailer follows it.

pub mod backlog;
mod probe;
mod proof;

use std::sync::Arc;
use std::time::Duration;

use metrics::{counter, gauge};
use parking_lot::Mutex;
use ringcache_origin::{EditLog, Edits};
use ringcache_protocol::TxId;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use self::backlog::{Backlog, Batch};
use self::proof::Probes;
pub(crate) use self::proof::Proof;
use crate::Limits;

/// Without in-progress tailing, a read streams a whole segment from the JournalNodes.
const READ_DEADLINE: Duration = Duration::from_secs(30);
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Edits that exist but cannot be read over this many proofs, about ten seconds, count as lost.
const PROOFS_BEFORE_GIVING_UP: u32 = 20;

pub(crate) struct Feed {
    pub log: Arc<dyn EditLog>,
    pub limits: Limits,
    pub state: Mutex<State>,
    /// Signalled after the backlog or the proof has changed.
    pub changed: watch::Sender<()>,
    pub probe_now: Notify,
    /// Watchers that are behind take turns, so that they cannot swamp the NameNode.
    pub catch_up_permit: Semaphore,
}

pub(crate) struct State {
    /// Meaningless until there is a proof.
    pub backlog: Backlog,
    pub probes: Probes,
}

impl Feed {
    pub fn new(log: Arc<dyn EditLog>, limits: Limits) -> Self {
        Self {
            log,
            limits,
            state: Mutex::new(State { backlog: Backlog::default(), probes: Probes::new() }),
            changed: watch::Sender::new(()),
            probe_now: Notify::new(),
            catch_up_permit: Semaphore::new(1),
        }
    }

    pub async fn follow(self: Arc<Self>) {
        self.proof_that(|_| true).await;
        loop {
            let (epoch, after) = {
                let backlog = &self.state.lock().backlog;
                (backlog.epoch, backlog.position)
            };
            let began = Instant::now();
            let read = self.read(after).await;
            let has_more = read.as_ref().is_ok_and(|read| read.last < read.synced);
            self.take_in(epoch, read);
            if !has_more {
                // However slow reads are, they keep a NameNode thread busy half the time at most.
                sleep(self.limits.poll_interval.max(began.elapsed().min(Duration::from_secs(1))))
                    .await;
            }
        }
    }

    fn take_in(&self, epoch: u64, read: Result<Edits, String>) {
        let mut state = self.state.lock();
        let position = state.backlog.position;
        match read {
            _ if state.backlog.epoch != epoch => return,
            Ok(read) if read.last == position.0 => return,
            Ok(read) => {
                let events = read.edits.len() as u64;
                counter!("ringcache_tailer_events_total", &self.label()).increment(events);
                state.backlog.push(Batch::from(read), self.limits.backlog_bytes);
            }
            Err(cause) => match state.probes.proof.filter(|proof| proof.head > position) {
                Some(proof) => self.skip_to(&mut state, proof.head, &cause),
                // The next proof will lie beyond the trouble.
                None => return self.probe_now.notify_one(),
            },
        }
        self.announce(&mut state);
    }

    pub fn skip_to(&self, state: &mut State, head: TxId, cause: &str) {
        let name = self.log.file_system();
        tracing::warn!("{name}: {cause}; going on from {}, and telling watchers to resync", head.0);
        counter!("ringcache_tailer_gaps_total", &self.label()).increment(1);
        state.backlog.restart_at(head);
    }

    /// What follows `after`, which is nothing only at the log's end. Outlasts failovers and
    /// outages. An error says why those edits are lost.
    pub async fn read(&self, after: TxId) -> Result<Edits, String> {
        let (mut proofs, mut last_round) = (0, 0);
        loop {
            let proof = self.proof_that(|_| true).await;
            let outcome = tokio::select! {
                outcome = timeout(READ_DEADLINE, self.log.read(proof.name_node, after.0)) => outcome,
                _ = self.proof_that(|newer| newer.name_node != proof.name_node) => continue,
            };
            let cause = match outcome {
                Ok(Ok(Ok(read))) if read.last == after.0 && read.synced > after.0 => {
                    "the NameNode gives none".into()
                }
                Ok(Ok(read)) => return read,
                Ok(Err(error)) => error.message,
                Err(_) => format!("no reply within {READ_DEADLINE:?}"),
            };
            tracing::debug!("{}: no edits after {}: {cause}", self.log.file_system(), after.0);
            proofs += u32::from(proof.round != last_round && proof.head > after);
            last_round = proof.round;
            if proofs == PROOFS_BEFORE_GIVING_UP {
                return Err(format!("cannot read the edits after {}: {cause}", after.0));
            }
            if proofs <= 1 {
                self.probe_now.notify_one();
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn proof_that(&self, suits: impl Fn(&Proof) -> bool) -> Proof {
        let mut changed = self.changed.subscribe();
        loop {
            if let Some(proof) = self.state.lock().probes.proof.filter(&suits) {
                return proof;
            }
            // The sender is in `self`.
            let _ = changed.changed().await;
        }
    }

    /// Wakes the watchers and updates the metrics.
    pub fn announce(&self, State { backlog, probes }: &mut State) {
        self.changed.send_replace(());
        let (label, position) = (self.label(), backlog.position.0);
        let head = probes.proof.map_or(0, |proof| proof.head.0);
        gauge!("ringcache_tailer_lag_seconds", &label).set(probes.lag_at(backlog.position));
        gauge!("ringcache_tailer_lag_transactions", &label)
            .set(head.saturating_sub(position) as f64);
        gauge!("ringcache_tailer_position", &label).set(position as f64);
        gauge!("ringcache_tailer_backlog_bytes", &label).set(backlog.bytes as f64);
    }

    pub fn label(&self) -> [(&'static str, String); 1] {
        [("nameservice", self.log.file_system().into())]
    }
}
