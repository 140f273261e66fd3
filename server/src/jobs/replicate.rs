//! Keeps replicas warm: what is read on a stripe's first node, its other holders are asked to load.

use std::collections::HashMap;
use std::ops::Range;

use futures::{StreamExt, stream};
use tokio::sync::mpsc;

use crate::membership::{Membership, runs};
use crate::service::replication::{Task, replications};

const TASKS_AT_ONCE: usize = 8;

pub(crate) async fn run(membership: &Membership, mut tasks: mpsc::Receiver<Task>) {
    let tasks = stream::poll_fn(|context| tasks.poll_recv(context));
    tasks.for_each_concurrent(TASKS_AT_ONCE, |task| replicate(membership, task)).await;
}

async fn replicate(membership: &Membership, Task { target, version, pages, page_bytes }: Task) {
    let (ring, own_id) = (membership.ring(), membership.own_id());
    let mut by_address = HashMap::<_, Vec<Range<u64>>>::new();
    let runs = runs(pages.iter().map(|page| u64::from(*page)), page_bytes);
    for part in runs.into_iter().flat_map(|run| membership.own_stripes(&target.path, run)) {
        let holders = ring.holders(ring.position(&target.path, part.start));
        for replica in holders.filter(|member| member.up && member.id != own_id) {
            by_address.entry(&replica.address).or_default().push(part.clone());
        }
    }
    for (address, ranges) in by_address {
        let outcome = membership.peers.warm(address, &target, version, &ranges).await;
        replications(if outcome.is_ok() { "done" } else { "failed" }).increment(1);
        if let Err(error) = outcome {
            tracing::debug!("{address} did not replicate {:?}: {error}", target.path);
        }
    }
}
