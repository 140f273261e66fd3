//! The binary protocol. A connection lives on one core: a task reads its requests, one runs each
//! request, and its outbox sends whatever is ready in one call.

mod budget;
mod connection;
mod listen;
mod loans;
mod outbox;
mod session;
mod splice;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ringcache_auth::Authenticator;
use ringcache_engine::Engine;
use tokio::sync::Semaphore;

use self::budget::Budget;
pub(crate) use self::budget::Charge;
pub(crate) use self::listen::{Listeners, accept_tcp, bind_tcp, pause_after};
pub(crate) use self::outbox::{STALL_CHECK, is_cut_off};
pub(crate) use self::session::LISTING_BYTES;
use crate::service::Service;
use crate::{Settings, telemetry};

/// Heap for requests in progress and their replies, over all cores.
const REQUEST_BYTES: usize = 16 << 20;
const MIN_REQUEST_BYTES_PER_CORE: usize = 2 << 20;
/// Sockets may refer to this fraction of the arena.
const LOAN_DIVISOR: usize = 8;

pub(crate) struct Front {
    pub engine: Engine,
    authenticator: Arc<Authenticator>,
    cores: Vec<Arc<CoreShare>>,
    max_connections: usize,
}

/// What the connections of one core have in common.
struct CoreShare {
    service: Arc<Service>,
    connections: AtomicUsize,
    requests: Budget,
    handles: Arc<Semaphore>,
    loans: Arc<Semaphore>,
}

impl Front {
    pub fn new(engine: Engine, service: Arc<Service>, settings: &Settings) -> Self {
        let handles = Arc::new(Semaphore::new(settings.max_handles));
        let loans = Arc::new(Semaphore::new(service.arena_bytes / LOAN_DIVISOR));
        let share = |_| CoreShare {
            service: service.clone(),
            connections: AtomicUsize::new(0),
            requests: Budget::new((REQUEST_BYTES / engine.cores()).max(MIN_REQUEST_BYTES_PER_CORE)),
            handles: handles.clone(),
            loans: loans.clone(),
        };
        let cores = (0..engine.cores()).map(share).map(Arc::new).collect();
        Self {
            engine,
            authenticator: service.authenticator.clone(),
            cores,
            max_connections: settings.max_connections,
        }
    }

    /// Returns once no request has been seen in progress on any core.
    pub async fn drain(&self) {
        for core in &self.cores {
            while !core.requests.is_unused() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        }
    }

    /// A seat on the core with the fewest connections. `None` at the limit.
    pub fn seat(&self) -> Option<(usize, Seat)> {
        let (number, core) =
            self.cores.iter().enumerate().min_by_key(|(_, core)| core.connections.load(Relaxed))?;
        let connections = &core.service.telemetry.connections;
        let one_more = |now| (now < self.max_connections as u64).then_some(now + 1);
        if connections.fetch_update(Relaxed, Relaxed, one_more).is_err() {
            telemetry::count_cut_off("too_many");
            return None;
        }
        core.connections.fetch_add(1, Relaxed);
        Some((number, Seat(core.clone())))
    }
}

/// Counts one connection for as long as it lives.
pub(crate) struct Seat(Arc<CoreShare>);

impl Seat {
    /// Waits until the core has room for a request.
    pub async fn charge(&self, bytes: usize) -> Option<Charge> {
        self.0.requests.charge(bytes).await
    }

    /// Whether what a slow client holds is wanted elsewhere.
    pub fn others_wait(&self) -> bool {
        self.0.service.store.is_short_of_memory() || self.0.requests.is_spent()
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
        self.0.service.telemetry.connections.fetch_sub(1, Relaxed);
    }
}
