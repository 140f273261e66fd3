//! Keeps replicas warm for rules with `replicate`: what is read or warmed on a stripe's first node,
//! its other holders are asked to load. That is done in the background, and dropped under pressure.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use futures::future::join_all;
use metrics::{Counter, counter, describe_counter};
use parking_lot::Mutex;
use ringcache_protocol::{ByteRange, Target, VersionId};
use tokio::sync::Notify;

use super::Cluster;
use super::peers::runs;
use crate::service::{OpenFile, pieces};

const REPLICATIONS: &str = "ringcache_cluster_replications_total";
const MAX_QUEUED: usize = 4096;
const ERRANDS_AT_ONCE: usize = 8;
const MAX_REMEMBERED_PAGES: usize = 1 << 17;
/// After this a page is offered again, since a replica that is never read evicts it in time.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Replicator {
    state: Mutex<State>,
    queued: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Errand>,
    /// When each page was queued, under the ring with this tag.
    offered: HashMap<(VersionId, u32), Instant>,
    tag: u64,
}

struct Errand {
    target: Target,
    version: VersionId,
    pages: Vec<u32>,
    page_bytes: u64,
}

impl Cluster {
    /// Call it for each warm that has succeeded.
    pub fn note_warm(&self, open: &OpenFile, ranges: &[ByteRange]) {
        if !open.is_replicated() {
            return;
        }
        let (version, now) = (VersionId(open.version.id), Instant::now());
        let tag = self.ring.read().view().tag;
        let mut state = self.replicator.state.lock();
        if state.tag != tag || state.offered.len() >= MAX_REMEMBERED_PAGES {
            (state.tag, state.offered) = (tag, HashMap::new());
        }
        if state.queue.len() == MAX_QUEUED {
            return replications("dropped").increment(1);
        }
        let mut is_due = |page: &u32| {
            let due =
                state.offered.get(&(version, *page)).is_none_or(|at| now - *at > REMEMBERED_FOR);
            if due {
                state.offered.insert((version, *page), now);
            }
            due
        };
        let pages = pieces(open, ranges).take(MAX_REMEMBERED_PAGES).map(|piece| piece.page);
        let pages: Vec<_> = pages.filter(|page| is_due(page)).collect();
        if !pages.is_empty() {
            let (target, page_bytes) = (open.target(), open.page_bytes());
            state.queue.push_back(Errand { target, version, pages, page_bytes });
            self.replicator.queued.notify_one();
        }
    }

    pub(super) async fn replicate(&self) {
        describe_counter!(REPLICATIONS, "Requests to keep a replica warm: done, failed or dropped");
        ["done", "failed", "dropped"].into_iter().for_each(|it| replications(it).increment(0));
        let worker = |_| async {
            loop {
                let next = self.replicator.state.lock().queue.pop_front();
                match next {
                    Some(errand) => self.run_errand(errand).await,
                    None => self.replicator.queued.notified().await,
                }
            }
        };
        join_all((0..ERRANDS_AT_ONCE).map(worker)).await;
    }

    async fn run_errand(&self, Errand { target, version, pages, page_bytes }: Errand) {
        let (ring, own_id) = (self.ring(), self.own_id());
        let mut by_address = HashMap::<_, Vec<Range<u64>>>::new();
        let runs = runs(pages.iter().map(|page| u64::from(*page)), page_bytes);
        for part in runs.into_iter().flat_map(|run| self.own_stripes(&target.path, run)) {
            let holders = ring.holders(ring.position(&target.path, part.start));
            for replica in holders.filter(|member| member.up && member.id != own_id) {
                by_address.entry(&replica.address).or_default().push(part.clone());
            }
        }
        for (address, ranges) in by_address {
            let outcome = self.peers.warm(address, &target, version, &ranges).await;
            let result = if outcome.is_ok() { "done" } else { "failed" };
            replications(result).increment(1);
            if let Err(error) = outcome {
                tracing::debug!("{address} did not replicate {:?}: {error}", target.path);
            }
        }
    }
}

fn replications(result: &'static str) -> Counter {
    counter!(REPLICATIONS, "result" => result)
}
