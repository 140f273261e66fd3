//! One origin's part of each limit. One that hangs holds nothing of the others'.
//!
//! On a large node the limits are split into lanes, and each core has one, so that misses on
//! different cores do not meet.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwap;
use crossbeam_utils::CachePadded;
use ringcache_origin::KeyedLimit;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::budget::Pool;

const MAX_RUNS_PER_FILE: usize = 32;
/// Each may take some 256 KiB of heap.
const MAX_LISTINGS: usize = 32;
/// A lane has room for four files that are read as fast as one can be.
const MIN_LANE_SLOTS: usize = 4 * MAX_RUNS_PER_FILE;
const MIN_LANE_BYTES: usize = 128 << 20;
const RUN_SHARDS: usize = 64;

/// What one origin may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Share {
    /// Pages that are being filled.
    pub slots: usize,
    /// For pages fetched ahead, and as much again for those that wait to be confirmed.
    pub bytes: usize,
}

pub(super) struct Limits {
    lanes: Vec<Lane>,
    next_lane: AtomicUsize,
    slots_per_lane: AtomicUsize,
    pub runs: Arc<Runs>,
    pub listings: Arc<Semaphore>,
}

#[derive(Clone)]
pub(super) struct Lane {
    pub slots: Arc<Semaphore>,
    pub windows: Arc<Pool>,
    pub unconfirmed: Arc<Pool>,
}

type RunShards = [CachePadded<KeyedLimit<[u8; 16]>>; RUN_SHARDS];

/// By version. One file leaves at least half of a lane's slots to the others.
pub(crate) struct Runs(ArcSwap<RunShards>);

impl Limits {
    pub fn new(Share { slots, bytes }: Share, cores: usize) -> Self {
        let lanes = (slots / MIN_LANE_SLOTS).min(bytes / MIN_LANE_BYTES).clamp(1, cores);
        let lane = |_| Lane {
            slots: Arc::new(Semaphore::new(slots / lanes)),
            windows: Pool::new(bytes / lanes),
            unconfirmed: Pool::new(bytes / lanes),
        };
        Self {
            lanes: (0..lanes).map(lane).collect(),
            next_lane: AtomicUsize::new(0),
            slots_per_lane: AtomicUsize::new(slots / lanes),
            runs: Arc::new(Runs(Runs::shards(slots / lanes).into())),
            listings: Arc::new(Semaphore::new(MAX_LISTINGS)),
        }
    }

    /// Each in turn.
    pub fn next_lane(&self) -> Lane {
        self.lanes[self.next_lane.fetch_add(1, Relaxed) % self.lanes.len()].clone()
    }

    /// In place, so that it holds for open files too. Each lane keeps a slot. Call it in a runtime.
    pub fn resize(&self, share: Share) {
        let (slots, bytes) =
            ((share.slots / self.lanes.len()).max(1), share.bytes / self.lanes.len());
        let before = self.slots_per_lane.swap(slots, Relaxed);
        if slots != before {
            self.runs.0.store(Runs::shards(slots));
        }
        for lane in &self.lanes {
            lane.windows.resize(bytes);
            lane.unconfirmed.resize(bytes);
            lane.slots.add_permits(slots.saturating_sub(before));
            let excess = before.saturating_sub(slots);
            let in_use = excess - lane.slots.forget_permits(excess);
            if in_use > 0 {
                let taken = lane.slots.clone().acquire_many_owned(in_use as u32);
                tokio::spawn(async { taken.await.map(OwnedSemaphorePermit::forget) });
            }
        }
    }
}

impl Runs {
    pub async fn acquire(&self, version: [u8; 16]) -> OwnedSemaphorePermit {
        let shard = xxhash_rust::xxh3::xxh3_64(&version) as usize % RUN_SHARDS;
        self.0.load()[shard].acquire(version).await
    }

    fn shards(slots: usize) -> Arc<RunShards> {
        let each = (slots / 2).clamp(1, MAX_RUNS_PER_FILE);
        Arc::new(std::array::from_fn(|_| KeyedLimit::new(each).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_node_with_room_for_them_has_a_lane_for_each_core() {
        let lanes = |slots, mib: usize| Limits::new(Share { slots, bytes: mib << 20 }, 64).lanes;
        assert_eq!(
            [lanes(8192, 8192), lanes(8192, 256), lanes(4, 4)].map(|it| it.len()),
            [64, 2, 1]
        );
        let all = lanes(8192, 8192);
        assert_eq!(all.iter().map(|lane| lane.slots.available_permits()).sum::<usize>(), 8192);
    }

    #[tokio::test]
    async fn slots_that_are_in_use_go_when_they_come_back() {
        let limits = Limits::new(Share { slots: 8, bytes: 800 }, 1);
        let lane = limits.next_lane();
        let held = lane.slots.acquire_many(6).await.unwrap();
        limits.resize(Share { slots: 3, bytes: 300 });
        tokio::task::yield_now().await;
        drop(held);
        tokio::task::yield_now().await;
        assert_eq!((lane.slots.available_permits(), lane.windows.bytes()), (3, 300));
        limits.resize(Share { slots: 9, bytes: 900 });
        assert_eq!(lane.slots.available_permits(), 9);
    }
}
