//! What the policy takes over a restart.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::budget::Balance;
use super::history::SavedShard;
use super::learner::Learner;
use super::state::{NO_JOB, Policy};

/// The most that a slot of the history takes when saved.
const SLOT_BYTES: usize = 10;

/// Times are in ticks, which mean the same share of a cache of any size.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedPolicy {
    now: u64,
    job_at: Option<u64>,
    balance: Option<Balance>,
    learner: Learner,
    /// Each disk keeps a part.
    history: Vec<SavedShard>,
}

impl Policy {
    /// Part `part` of `parts`. The learner takes half of `bytes` at most.
    pub(crate) fn save(&self, part: usize, parts: usize, bytes: usize) -> SavedPolicy {
        let mut learner = {
            let mut learner = self.learner.lock();
            self.drain_events(&mut learner);
            learner.clone()
        };
        learner.trim(bytes / 2);
        let left = bytes.saturating_sub(learner.saved_bytes());
        let job_at = Some(self.job_at.load(Relaxed)).filter(|at| *at != NO_JOB);
        SavedPolicy {
            now: self.missed_bytes.load(Relaxed).div_ceil(self.tick_bytes),
            job_at: job_at.map(|bytes| bytes / self.tick_bytes),
            balance: self.budget.balance(),
            learner,
            history: self.history.save(part, parts, left / SLOT_BYTES),
        }
    }

    /// Before the first read. Where the parts are of different ages, the newest counts.
    pub(crate) fn restore(&self, mut parts: Vec<SavedPolicy>) {
        parts.sort_by_key(|part| (part.now, part.balance.map(|it| it.updated)));
        let shards = parts.iter_mut().flat_map(|part| std::mem::take(&mut part.history));
        shards.for_each(|shard| self.history.restore(shard));
        let Some(newest) = parts.pop().filter(|it| it.learner.is_sound()) else { return };
        let bytes = |ticks: u64| ticks.saturating_mul(self.tick_bytes);
        self.missed_bytes.store(bytes(newest.now), Relaxed);
        self.job_at.store(newest.job_at.map_or(NO_JOB, bytes), Relaxed);
        newest.balance.into_iter().for_each(|balance| self.budget.restore(balance));
        let mut learner = self.learner.lock();
        *learner = newest.learner;
        self.renew_forecast(&mut learner);
    }
}
