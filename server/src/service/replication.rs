//! For rules with `replicate`: what is read or warmed here is queued for `jobs::replicate`, and
//! dropped if that falls behind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics::{Counter, counter, describe_counter};
use parking_lot::Mutex;
use ringcache_protocol::{ByteRange, Target, VersionId};
use tokio::sync::mpsc;

use super::open_file::OpenFile;
use crate::membership::Membership;

const REPLICATIONS: &str = "ringcache_cluster_replications_total";
const MAX_QUEUED: usize = 4096;
const MAX_REMEMBERED_PAGES: usize = 1 << 17;
/// After this a page is offered again, since a replica that is never read evicts it in time.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);

pub(crate) struct Replication {
    membership: Arc<Membership>,
    queue: mpsc::Sender<Task>,
    offered: Mutex<Offered>,
}

#[derive(Default)]
struct Offered {
    /// When each page was queued, under the ring with this tag.
    pages: HashMap<(VersionId, u32), Instant>,
    tag: u64,
}

pub(crate) struct Task {
    pub target: Target,
    pub version: VersionId,
    pub pages: Vec<u32>,
    pub page_bytes: u64,
}

impl Replication {
    pub fn new(membership: Arc<Membership>) -> (Arc<Self>, mpsc::Receiver<Task>) {
        describe_counter!(REPLICATIONS, "Requests to keep a replica warm: done, failed or dropped");
        ["done", "failed", "dropped"].into_iter().for_each(|it| replications(it).increment(0));
        let (queue, tasks) = mpsc::channel(MAX_QUEUED);
        (Arc::new(Self { membership, queue, offered: Mutex::default() }), tasks)
    }

    pub(super) fn offer(&self, open: &OpenFile, ranges: &[ByteRange]) {
        if !(open.cached && open.policy.replicated) {
            return;
        }
        let Ok(room) = self.queue.try_reserve() else {
            return replications("dropped").increment(1);
        };
        let (version, now) = (VersionId(open.version.id), Instant::now());
        let (tag, mut offered) = (self.membership.ring().view().tag, self.offered.lock());
        if offered.tag != tag || offered.pages.len() >= MAX_REMEMBERED_PAGES {
            *offered = Offered { pages: HashMap::new(), tag };
        }
        let is_due = |page: &u32| {
            let due =
                offered.pages.get(&(version, *page)).is_none_or(|at| now - *at > REMEMBERED_FOR);
            if due {
                offered.pages.insert((version, *page), now);
            }
            due
        };
        let pages = open.pieces(ranges).take(MAX_REMEMBERED_PAGES).map(|piece| piece.page);
        let pages: Vec<_> = pages.filter(is_due).collect();
        if !pages.is_empty() {
            let target = Target { user: open.user.name.clone(), path: open.uri() };
            room.send(Task { target, version, pages, page_bytes: open.page_bytes });
        }
    }
}

pub(crate) fn replications(result: &'static str) -> Counter {
    counter!(REPLICATIONS, "result" => result)
}
