//! For how long HDFS has provably been running. A rollback stops every NameNode, and so ends every
//! connection: none has happened while connections that overlap were alive.

use std::ops::RangeInclusive;
use std::time::Instant;

use parking_lot::Mutex;

/// The latest span of time throughout which some connection was alive.
#[derive(Default)]
pub(super) struct Uptime(Mutex<Option<(Instant, Instant)>>);

impl Uptime {
    /// Takes a span in which one connection was alive. Returns how far back that reaches.
    pub fn extend(&self, alive: RangeInclusive<Instant>) -> Instant {
        let (mut span, mut latest) = (alive.into_inner(), self.0.lock());
        if let Some((since, until)) = *latest {
            if span.1 < since {
                return span.0;
            }
            if span.0 <= until {
                span = (span.0.min(since), span.1.max(until));
            }
        }
        latest.insert(span).0
    }

    pub fn since(&self) -> Instant {
        self.0.lock().map_or_else(Instant::now, |(since, _)| since)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_connections_that_overlap_vouch_for_each_other() {
        let (uptime, start) = (Uptime::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        for (opened, answered, since) in [(0, 2, 0), (1, 3, 0), (5, 5, 5), (0, 4, 5), (0, 6, 0)] {
            uptime.extend(at(opened)..=at(answered));
            assert_eq!(uptime.since(), at(since), "{opened} to {answered}");
        }
    }
}
