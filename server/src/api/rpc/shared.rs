use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::credits::Credits;
use crate::jobs::drain::Drainer;
use crate::jobs::reconfigure::Reconfigurer;
use crate::service::Service;

/// Of each kind of request that adds up a large reply about the node.
const REPORTS_AT_ONCE: usize = 16;
/// Of `ringcache why`, whose answers take the most memory.
const INQUIRIES_AT_ONCE: usize = 8;
/// Sockets may refer to this fraction of the arena.
const LEASE_DIVISOR: usize = 8;

/// What all connections have in common.
pub(super) struct Shared {
    pub service: Arc<Service>,
    pub drainer: Option<Arc<Drainer>>,
    pub reconfigurer: Arc<Reconfigurer>,
    pub leases: Arc<Credits>,
    pub statuses: Semaphore,
    /// Some of these wait for an origin.
    pub rule_queries: Semaphore,
    pub inquiries: Semaphore,
    pub reports: Semaphore,
}

impl Shared {
    pub fn new(
        service: Arc<Service>,
        drainer: Option<Arc<Drainer>>,
        reconfigurer: Arc<Reconfigurer>,
    ) -> Self {
        let arena_bytes = service.store.stats().arena_bytes as usize;
        let leases = Credits::new(arena_bytes / LEASE_DIVISOR);
        let [statuses, rule_queries] = [REPORTS_AT_ONCE; 2].map(Semaphore::new);
        let (inquiries, reports) = (Semaphore::new(INQUIRIES_AT_ONCE), Semaphore::new(1));
        Self { service, drainer, reconfigurer, leases, statuses, rule_queries, inquiries, reports }
    }
}
