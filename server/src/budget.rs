//! Memory that many holders share, and that none of them can keep from the others.
//!
//! A holder may take no more than it leaves free, so the more there are the less each gets, and a
//! newcomer finds some. One that waits may always have one piece, however full the pool is: it
//! then waits only for its own work, and never behind somebody else's that is stuck.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

/// What others give back wakes nobody, so a holder that waits looks again this often.
const RECHECK: Duration = Duration::from_millis(200);

/// On a cache line of its own, as each core has some.
#[repr(align(64))]
pub(crate) struct Pool {
    bytes: AtomicUsize,
    used: AtomicUsize,
}

impl Pool {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self { bytes: bytes.into(), used: AtomicUsize::new(0) })
    }

    /// A holder that may never have more than `limit` bytes, but for its one piece.
    pub fn budget(self: &Arc<Self>, limit: usize) -> Budget {
        let (held, waiters) = Default::default();
        Budget(Arc::new(Holder { pool: self.clone(), limit, held, waiters }))
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn resize(&self, bytes: usize) {
        self.bytes.store(bytes, Relaxed);
    }

    pub fn used_bytes(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn is_half_used(&self) -> bool {
        self.used_bytes() > self.bytes() / 2
    }

    pub fn is_overdrawn(&self) -> bool {
        self.used_bytes() > self.bytes()
    }
}

/// One holder's part of a [`Pool`].
#[derive(Clone)]
pub(crate) struct Budget(Arc<Holder>);

struct Holder {
    pool: Arc<Pool>,
    limit: usize,
    held: Mutex<Held>,
    /// Most holders never have to wait.
    waiters: OnceLock<Box<Waiters>>,
}

#[derive(Default)]
struct Waiters {
    /// They go in order.
    turn: tokio::sync::Mutex<()>,
    released: Notify,
}

#[derive(Default)]
struct Held {
    bytes: usize,
    suspended: bool,
}

/// Given back when it is dropped.
pub(crate) struct Permit {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    /// One that shares with nobody.
    pub fn alone(limit: usize) -> Self {
        Pool::new(usize::MAX).budget(limit)
    }

    pub fn pool(&self) -> &Pool {
        &self.0.pool
    }

    pub fn held_bytes(&self) -> usize {
        self.0.held.lock().bytes
    }

    /// What it could take now, at most.
    pub fn free_bytes(&self) -> usize {
        self.free_beside(&self.0.held.lock())
    }

    pub fn try_acquire(&self, bytes: usize) -> Option<Permit> {
        self.take(bytes, |held| bytes <= self.free_beside(held))
    }

    pub async fn acquire(&self, bytes: usize) -> Permit {
        let attempt =
            || self.take(bytes, |held| held.bytes == 0 || bytes <= self.free_beside(held));
        let is_first = self.0.waiters.get().is_none_or(|it| it.turn.try_lock().is_ok());
        if let Some(permit) = is_first.then(attempt).flatten() {
            return permit;
        }
        let wait = async {
            let _first = self.waiters().turn.lock().await;
            loop {
                match attempt() {
                    Some(permit) => return permit,
                    None => _ = timeout(RECHECK, self.waiters().released.notified()).await,
                }
            }
        };
        Box::pin(wait).await
    }

    /// Returns once it holds nothing.
    pub async fn idle(&self) {
        let released = &self.waiters().released;
        while self.held_bytes() > 0 {
            let _ = timeout(RECHECK, released.notified()).await;
        }
    }

    /// Counts memory that is already taken.
    pub fn charge(&self, bytes: usize) -> Permit {
        self.take(bytes, |_| true).expect("an unconditional permit")
    }

    /// While it is suspended its permits stand for no memory, and it gets only its one piece.
    pub fn set_suspended(&self, suspended: bool) {
        let mut held = self.0.held.lock();
        match (std::mem::replace(&mut held.suspended, suspended), suspended) {
            (false, true) => _ = self.0.pool.used.fetch_sub(held.bytes, Relaxed),
            (true, false) => _ = self.0.pool.used.fetch_add(held.bytes, Relaxed),
            _ => {}
        }
    }

    fn waiters(&self) -> &Waiters {
        self.0.waiters.get_or_init(Box::default)
    }

    fn free_beside(&self, held: &Held) -> usize {
        let Holder { pool, limit, .. } = &*self.0;
        let most = pool.bytes().saturating_sub(pool.used_bytes()).min(*limit);
        if held.suspended { 0 } else { most.saturating_sub(held.bytes) }
    }

    fn take(&self, bytes: usize, may: impl FnOnce(&Held) -> bool) -> Option<Permit> {
        let mut held = self.0.held.lock();
        may(&held).then(|| {
            held.bytes += bytes;
            self.0.pool.used.fetch_add(if held.suspended { 0 } else { bytes }, Relaxed);
            Permit { budget: self.clone(), bytes }
        })
    }
}

impl Permit {
    /// Counts more memory that is already taken.
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += std::mem::take(&mut self.budget.charge(bytes).bytes);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Holder { pool, held, waiters, .. } = &*self.budget.0;
        let mut held = held.lock();
        held.bytes -= self.bytes;
        pool.used.fetch_sub(if held.suspended { 0 } else { self.bytes }, Relaxed);
        waiters.get().inspect(|it| it.released.notify_one());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn take_all(budget: &Budget) -> Vec<Permit> {
        std::iter::from_fn(|| budget.try_acquire(1)).collect()
    }

    #[test]
    fn each_holder_leaves_about_as_much_as_it_takes() {
        let pool = Pool::new(64);
        let held = [100, 100, 4].map(|limit| take_all(&pool.budget(limit)));
        assert_eq!(held.each_ref().map(Vec::len), [32, 16, 4]);
        drop(held);
        assert_eq!(pool.used_bytes(), 0);
    }

    #[tokio::test]
    async fn a_holder_gets_one_piece_of_a_full_pool_and_waits_only_for_its_own() {
        let pool = Pool::new(8);
        let (_stuck, own) = (pool.budget(8).charge(8), pool.budget(8));
        let first = own.acquire(4).now_or_never().unwrap();
        let mut second = Box::pin(own.acquire(4));
        assert!(futures::poll!(&mut second).is_pending());
        drop(first);
        assert!(futures::poll!(second).is_ready());
    }

    #[test]
    fn a_suspended_holder_takes_nothing_from_the_others() {
        let pool = Pool::new(8);
        let budget = pool.budget(8);
        let mut held = take_all(&budget);
        budget.set_suspended(true);
        held[0].grow(3);
        held.pop();
        assert_eq!((pool.used_bytes(), budget.free_bytes()), (0, 0));
        budget.set_suspended(false);
        assert_eq!(pool.used_bytes(), 6);
    }
}
