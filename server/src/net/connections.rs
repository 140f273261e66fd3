//! Connections of all ports count against one limit, and are spread over the engine's cores.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ringcache_engine::{Engine, Store};

use super::budget::Budget;
use crate::metrics::{Metrics, count_cut_off};

/// Heap for requests in progress and their replies, over all cores.
const REQUEST_BYTES: usize = 16 << 20;
const MIN_REQUEST_BYTES_PER_CORE: usize = 2 << 20;
/// What a listing, or a reply as large, takes of that.
pub(crate) const LISTING_BYTES: usize = 256 << 10;

pub(crate) struct ConnectionManager {
    pub engine: Engine,
    pub max_connections: usize,
    cores: Vec<Arc<CoreShare>>,
}

/// What the connections of one core have in common.
struct CoreShare {
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    connections: AtomicUsize,
    requests: Budget,
}

impl ConnectionManager {
    pub fn new(engine: Engine, metrics: &Arc<Metrics>, max_connections: usize) -> Self {
        let share = |_| CoreShare {
            store: engine.store().clone(),
            metrics: metrics.clone(),
            connections: AtomicUsize::new(0),
            requests: Budget::new((REQUEST_BYTES / engine.cores()).max(MIN_REQUEST_BYTES_PER_CORE)),
        };
        let cores = (0..engine.cores()).map(share).map(Arc::new).collect();
        Self { engine, max_connections, cores }
    }

    /// Returns once no request has been seen in progress on any core.
    pub async fn drain(&self) {
        for core in &self.cores {
            while !core.requests.is_unused() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
    }

    /// The number of the core with the fewest connections, and a permit there. `None` at the limit.
    pub fn admit(&self) -> Option<(usize, ConnectionPermit)> {
        let (number, core) =
            self.cores.iter().enumerate().min_by_key(|(_, core)| core.connections.load(Relaxed))?;
        let one_more = |now| (now < self.max_connections as u64).then_some(now + 1);
        if core.metrics.connections.fetch_update(Relaxed, Relaxed, one_more).is_err() {
            count_cut_off("too_many");
            return None;
        }
        core.connections.fetch_add(1, Relaxed);
        Some((number, ConnectionPermit(core.clone())))
    }
}

/// Counts one connection for as long as it lives.
pub(crate) struct ConnectionPermit(Arc<CoreShare>);

impl ConnectionPermit {
    /// Its core's room for requests.
    pub fn requests(&self) -> &Budget {
        &self.0.requests
    }

    /// Whether what a slow client holds is wanted elsewhere.
    pub fn others_wait(&self) -> bool {
        self.0.store.is_short_of_memory() || self.0.requests.is_spent()
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
        self.0.metrics.connections.fetch_sub(1, Relaxed);
    }
}
