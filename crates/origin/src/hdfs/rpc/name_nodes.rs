use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::connection::ITSELF;
use super::pool::Pool;
use super::{Call, Kerberos};
use crate::ErrorKind;
use crate::hdfs::retry::Failure;

/// Of the deadline. However many Routers there are, each has time to answer.
const MAX_SHARES: usize = 4;

/// A cluster's NameNodes. Only the active one answers: calls carry no state id, which makes an
/// observer refuse them like a standby, so no answer is stale.
pub(crate) struct NameNodes {
    addresses: Vec<String>,
    active: AtomicUsize,
    pool: Pool,
    /// Leaves time for the others when one hangs.
    timeout: Duration,
}

impl NameNodes {
    pub fn new(addresses: Vec<String>, deadline: Duration, kerberos: Option<Kerberos>) -> Self {
        let shares = if addresses.len() == 1 { 1 } else { MAX_SHARES.min(addresses.len() + 1) };
        let timeout = deadline / shares as u32;
        Self { addresses, active: AtomicUsize::new(0), pool: Pool::new(kerberos), timeout }
    }

    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    pub fn use_kerberos(&self) -> bool {
        self.pool.kerberos.is_some()
    }

    /// No rollback lies between then and the last answer.
    pub fn up_since(&self) -> Instant {
        self.pool.uptime.since()
    }

    pub fn prefer(&self, address: &str) {
        if let Some(index) = self.addresses.iter().position(|it| it == address) {
            self.active.store(index, Relaxed);
        }
    }

    pub fn pass_over(&self, address: &str) -> bool {
        let index = self.addresses.iter().position(|it| it == address);
        index.is_some_and(|index| index != self.active.load(Relaxed))
    }

    /// Asks just the NameNode at `index`, with no deadline. With Kerberos, it asks as the
    /// principal: acting for a superuser is more than a proxy user should be allowed.
    pub async fn call_one<C: Call>(
        &self,
        index: usize,
        user: &str,
        call: &C,
    ) -> Result<C::Reply, Failure> {
        let user = if self.use_kerberos() { ITSELF } else { check_name(user).map(|()| user)? };
        self.pool.call(&self.addresses[index], user, call).await
    }

    /// Tries each NameNode once, starting with the one that last answered.
    pub async fn call<C: Call>(&self, user: &str, call: &C) -> Result<C::Reply, Failure> {
        check_name(user)?;
        let _turn = self.pool.turn(user).await;
        let first = self.active.load(Relaxed);
        let (mut causes, mut passing) = (Vec::new(), false);
        for index in (first..self.addresses.len()).chain(0..first) {
            let address = &self.addresses[index];
            let answer = tokio::time::timeout(self.timeout, self.pool.call(address, user, call));
            match answer.await.unwrap_or_else(|_| Err(Failure::passing("no reply"))) {
                Err(failure) if failure.kind == ErrorKind::Unavailable => {
                    causes.push(format!("NameNode {address}: {}", failure.cause));
                    passing |= failure.passing;
                }
                answer => {
                    if self.active.swap(index, Relaxed) != index {
                        tracing::info!(address, "found the active NameNode");
                    }
                    return answer;
                }
            }
        }
        Err(Failure { passing, ..Failure::unavailable(causes.join("; ")) })
    }
}

fn check_name(user: &str) -> Result<(), Failure> {
    // Hadoop's own parser throws on these, and the NameNode hangs up without a word.
    if user.is_empty() || user.contains(['/', '@']) {
        let cause = format!("{user:?} is not a user name: give a short one, with no / or @");
        return Err(Failure::new(ErrorKind::PermissionDenied, cause));
    }
    Ok(())
}
