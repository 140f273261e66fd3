//! What identifies a local file's content, and when that can be trusted.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::FileVersion;

/// The longest that an open waits for a fresh change to settle.
pub(super) const WORTH_WAITING: Duration = Duration::from_millis(50);
/// The kernel stamps files from a clock that ticks at least this often.
const TICK: Duration = Duration::from_millis(10);
/// The coarsest steps in which a file system keeps times (FAT's).
const COARSE_STEP: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    device: u64,
    number: u64,
    /// Its number and its birth, since a later file may get the same number.
    pub inode: u64,
    /// The ctime, which no caller can set.
    changed: Duration,
    pub length: u64,
    /// Of the bytes, where the ctime is not enough.
    pub digest: Option<u64>,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            device: metadata.dev(),
            number: metadata.ino(),
            inode: xxh3_64_with_seed(
                &born.unwrap_or_default().as_nanos().to_le_bytes(),
                metadata.ino(),
            ),
            changed: since_epoch(metadata.ctime(), metadata.ctime_nsec()),
            length: metadata.len(),
            digest: None,
        }
    }

    pub fn version_id(&self, origin: &str) -> [u8; 16] {
        let (seconds, nanos) = (self.changed.as_secs(), self.changed.subsec_nanos().into());
        let mut numbers = vec![self.device, self.number, seconds, nanos, self.length];
        numbers.extend(self.digest);
        FileVersion::id_of(&[origin], &numbers)
    }

    pub fn still_holds(&self, metadata: &Metadata) -> bool {
        *self == Self { digest: self.digest, ..Self::of(metadata) }
    }

    /// Zero if any write after `now` gets another ctime; else how long to wait for that.
    pub fn unsettled_for(&self, now: Duration) -> Duration {
        let step = if self.changed.subsec_nanos() == 0 { COARSE_STEP } else { TICK };
        let settled = self.changed + step;
        // A ctime far ahead comes from another clock, and waiting would never end.
        if now >= settled || self.changed > now + COARSE_STEP {
            return Duration::ZERO;
        }
        settled - now + TICK
    }
}

/// No write from now on is stamped earlier than this.
pub(super) fn file_clock() -> Duration {
    let now = clock_gettime(ClockId::RealtimeCoarse);
    since_epoch(now.tv_sec, now.tv_nsec)
}

fn since_epoch(seconds: i64, nanos: i64) -> Duration {
    Duration::new(seconds.try_into().unwrap_or(0), nanos.try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_ms(changed_ms: u64, now_ms: u64) -> u128 {
        let changed = Duration::from_millis(changed_ms);
        let stamp = Stamp { device: 1, number: 2, inode: 2, changed, length: 3, digest: None };
        stamp.unsettled_for(Duration::from_millis(now_ms)).as_millis()
    }

    #[test]
    fn a_change_is_trusted_once_the_file_systems_clock_has_moved_on() {
        assert_eq!(wait_ms(9_500, 9_500), 20);
        assert_eq!(wait_ms(9_500, 9_510), 0);
        assert!(wait_ms(9_000, 9_900) > WORTH_WAITING.as_millis(), "whole seconds");
        assert_eq!(wait_ms(9_000, 11_000), 0);
        assert_eq!(wait_ms(90_500, 9_500), 0, "another machine's clock");
    }
}
