//! Connections of all ports count against one limit, and are spread over the engine's cores.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ringcache_engine::Engine;

use crate::budget::{Budget, Pool};
use crate::metrics::{Metrics, count_cut_off};

/// Heap for requests in progress and their replies, over all cores.
const REQUEST_BYTES: usize = 16 << 20;
const MIN_REQUEST_BYTES_PER_CORE: usize = 2 << 20;
const REQUEST_BYTES_PER_CONNECTION: usize = 1 << 20;
/// File bytes on their way to clients may hold this fraction of the arena.
const DATA_DIVISOR: usize = 2;
const DATA_BYTES_PER_CONNECTION: usize = 8 << 20;
/// A client that leaves a reply waiting for so long gives up what others could use.
pub(crate) const STALLED_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct ConnectionManager {
    pub engine: Engine,
    pub max_connections: Arc<AtomicUsize>,
    cores: Vec<Arc<CoreShare>>,
}

/// What the connections of one core have in common.
struct CoreShare {
    metrics: Arc<Metrics>,
    connections: AtomicUsize,
    requests: Arc<Pool>,
    data: Arc<Pool>,
}

impl ConnectionManager {
    pub fn new(engine: Engine, metrics: &Arc<Metrics>, max_connections: usize) -> Self {
        let data_bytes = engine.store().stats().arena_bytes as usize / DATA_DIVISOR;
        let share = |_| CoreShare {
            metrics: metrics.clone(),
            connections: AtomicUsize::new(0),
            data: Pool::new(data_bytes / engine.cores()),
            requests: Pool::new((REQUEST_BYTES / engine.cores()).max(MIN_REQUEST_BYTES_PER_CORE)),
        };
        let cores = (0..engine.cores()).map(share).map(Arc::new).collect();
        Self { engine, max_connections: Arc::new(max_connections.into()), cores }
    }

    /// Returns once no request has been seen in progress on any core.
    pub async fn drain(&self) {
        for core in &self.cores {
            while core.requests.used_bytes() > 0 {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
    }

    /// The number of the core with the fewest connections, and a permit there. `None` at the limit.
    pub fn admit(&self) -> Option<(usize, ConnectionPermit)> {
        let (number, core) =
            self.cores.iter().enumerate().min_by_key(|(_, core)| core.connections.load(Relaxed))?;
        let one_more = |now| (now < self.max_connections.load(Relaxed) as u64).then_some(now + 1);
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
    /// The connection's part of its core's heap for requests and their replies.
    pub fn new_request_budget(&self) -> Budget {
        self.0.requests.budget(REQUEST_BYTES_PER_CONNECTION)
    }

    /// The connection's part of the arena, for file bytes on their way to it.
    pub fn new_data_budget(&self) -> Budget {
        self.0.data.budget(DATA_BYTES_PER_CONNECTION)
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
        self.0.metrics.connections.fetch_sub(1, Relaxed);
    }
}
