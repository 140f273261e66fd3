use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// A page is charged before it is fetched, so a quota holds between two counts of the disks.
pub(crate) struct Quota {
    pub bytes: u64,
    pub used: AtomicU64,
    /// A page was turned away, so older ones should make room.
    pub pressed: AtomicBool,
    /// `used` has changed since the disks were counted.
    pub touched: AtomicBool,
}

impl Quota {
    pub fn new(bytes: u64) -> Self {
        Self { bytes, used: AtomicU64::new(0), pressed: false.into(), touched: false.into() }
    }

    pub fn charge(&self, bytes: usize) -> bool {
        self.touched.store(true, Relaxed);
        let with =
            |used: u64| Some(used.saturating_add(bytes as u64)).filter(|sum| *sum <= self.bytes);
        self.used.fetch_update(Relaxed, Relaxed, with).is_ok()
    }
}
