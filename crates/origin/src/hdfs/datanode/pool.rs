//! Connections to DataNodes, kept between reads.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::connection::Connection;

const MAX_IDLE: usize = 64;
/// A DataNode hangs up after four seconds.
const KEPT_FOR: Duration = Duration::from_secs(3);

/// The most recently used last.
#[derive(Default)]
pub(super) struct Pool(Mutex<VecDeque<(String, Instant, Connection)>>);

impl Pool {
    pub fn take(&self, address: &str) -> Option<Connection> {
        let mut idle = self.0.lock();
        while idle.pop_front_if(|(_, since, _)| since.elapsed() > KEPT_FOR).is_some() {}
        let newest = idle.iter().rposition(|(other, ..)| other == address)?;
        idle.remove(newest).map(|(.., connection)| connection)
    }

    pub fn keep(&self, address: &str, connection: Connection) {
        let mut idle = self.0.lock();
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back((address.into(), Instant::now(), connection));
    }
}
