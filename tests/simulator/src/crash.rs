//! When the process dies.

use std::cell::Cell;
use std::rc::Rc;

use ringcache_engine::io::Transfer;
use tokio::sync::Notify;

/// What a crash counts down. Syncs and purges are rare, and the moments around them delicate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Request,
    Sync,
    Purge,
}

#[derive(Default)]
pub struct CrashPoint {
    left: Cell<Option<(Trigger, usize)>>,
    reached: Cell<Rc<Notify>>,
}

impl CrashPoint {
    pub fn count_request(&self, transfer: &Transfer) {
        self.count(Trigger::Request);
        if matches!(transfer, Transfer::Sync) {
            self.count(Trigger::Sync);
        }
    }

    pub fn purged(&self) {
        self.count(Trigger::Purge);
    }

    pub fn arm(&self, countdown: Option<(Trigger, usize)>) -> Rc<Notify> {
        let reached = Rc::new(Notify::new());
        self.left.set(countdown);
        self.reached.set(reached.clone());
        reached
    }

    fn count(&self, event: Trigger) {
        match self.left.get() {
            Some((trigger, 0)) if trigger == event => self.reached.take().notify_one(),
            Some((trigger, left)) if trigger == event => self.left.set(Some((trigger, left - 1))),
            _ => {}
        }
    }
}
