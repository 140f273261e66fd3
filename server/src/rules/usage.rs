//! What is read, cached or not. Every read goes to the shadow cache, and to the trace if there is one.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use ringcache_engine::{Group, Store};
use ringcache_protocol::ByteRange;
use ringcache_rules::advisor::Advice;
use ringcache_rules::partition::folder_of;
use ringcache_rules::rules::{Mode, RuleSet};
use ringcache_rules::shadow::{self, Feed, Served, Shadow, Tap};
use ringcache_rules::{Groups, SharedGroups};
use serde::{Deserialize, Serialize};

use super::active::ActiveRules;
use super::misses::Misses;
use super::partitions::Partitions;
use super::trace::TraceRecorder;

const DRAIN_EVERY: Duration = Duration::from_millis(100);
/// The simulations take 2% of a core. A cache of a few hundred pages samples every read, and they
/// would take ten times that.
const DRAIN_SHARE: Duration = Duration::from_millis(2);
const BURST: Duration = Duration::from_secs(1);
const RECOUNT_TIME: Duration = Duration::from_secs(10);

pub(crate) struct Usage {
    pub(super) config: shadow::Config,
    pub misses: Misses,
    feed: Feed,
    shadow: Mutex<Shadow>,
    groups: SharedGroups,
    trace: Option<TraceRecorder>,
    /// For its clock.
    store: Arc<Store>,
}

/// What outlasts a restart.
#[derive(Serialize, Deserialize)]
pub(crate) struct Saved {
    groups: Groups,
    shadow: shadow::Saved,
}

impl Saved {
    /// Forgets some of it. False if it is as small as it gets.
    pub fn shrink(&mut self) -> bool {
        self.groups.shrink() | self.shadow.shrink()
    }
}

/// What one file's reads are recorded under.
pub(crate) struct FileUsage {
    pub group: Group,
    tap: Option<Arc<Tap>>,
    /// The file's name, while a trace is recorded.
    traced: Option<Arc<str>>,
    length: u64,
}

impl Usage {
    pub(super) fn new(
        active: &Arc<ActiveRules>,
        window: Duration,
        trace: Option<TraceRecorder>,
    ) -> Self {
        let store = &active.store;
        let config = shadow::Config {
            capacity_bytes: store.stats().disks.iter().map(|disk| disk.capacity_bytes).sum(),
            page_bytes: store.page_bytes() as u32,
            window,
        };
        let (feed, shadow) = (Feed::new(config), Mutex::new(Shadow::new(config)));
        let misses =
            Misses::new(active.clone(), config.capacity_bytes / u64::from(config.page_bytes));
        Self {
            config,
            misses,
            feed,
            shadow,
            groups: SharedGroups::default(),
            trace,
            store: store.clone(),
        }
    }

    /// `name` is what rules call the file, and `read_as` what its reader does.
    pub(super) fn open(
        &self,
        rules: &RuleSet,
        [name, read_as, user]: [&str; 3],
        length: u64,
        version: u32,
    ) -> FileUsage {
        let location = rules.locate(folder_of(name));
        let file = shadow::File { path: name, location, length, version, user };
        let tap = (rules.mode() != Mode::Off).then(|| Tap::new(file));
        let group = self.groups.of(location);
        FileUsage { group, tap, traced: self.trace.as_ref().map(|_| read_as.into()), length }
    }

    pub fn record(&self, file: &FileUsage, range: Range<u64>, served: Served) {
        self.add_to_trace(file, &range);
        if let Some(tap) = &file.tap {
            self.feed.read(thread_number(), tap, range, served);
        }
    }

    /// Counts bytes that the origin sent for the cache's sake.
    pub fn record_fetch(&self, file: &FileUsage, bytes: u64) {
        file.tap.iter().for_each(|tap| self.feed.fetched(thread_number(), tap, bytes));
    }

    /// All reads since the start.
    pub fn traffic(&self) -> shadow::Traffic {
        self.shadow().traffic()
    }

    pub fn save(&self) -> Saved {
        Saved { groups: self.groups.save(), shadow: self.shadow().save() }
    }

    /// Before the first read.
    pub fn restore(&self, Saved { groups, shadow }: Saved) {
        self.groups.restore(groups);
        self.shadow.lock().restore(shadow);
    }

    /// Takes reads that clients made around the cache, up to `pages_left` in all. Blocks.
    pub(super) fn bypassed(&self, mut pages_left: u64) -> impl FnMut(&FileUsage, &[ByteRange]) {
        let (feed, page_bytes) = (Feed::new(self.config), u64::from(self.config.page_bytes));
        move |file, ranges| {
            let Some(tap) = &file.tap else { return };
            for range in ranges {
                let length = range.length.min(pages_left * page_bytes);
                let range = range.offset..range.offset.saturating_add(length).min(file.length);
                pages_left -= length.div_ceil(page_bytes);
                self.add_to_trace(file, &range);
                feed.read_into(&mut self.shadow.lock(), tap, range);
            }
        }
    }

    /// With every read so far in it.
    pub(super) fn shadow(&self) -> MutexGuard<'_, Shadow> {
        let mut shadow = self.shadow.lock();
        shadow.advance(self.store.now());
        self.feed.drain(&mut shadow);
        shadow
    }

    /// Blocks.
    pub(super) fn advice(&self, capacity: u64, operator: &RuleSet, tables: &Partitions) -> Advice {
        let mut advice = Advice::from_shadow(&self.shadow(), capacity, operator);
        let began = Instant::now();
        advice.recount(|table, reader, keep| {
            (began.elapsed() < RECOUNT_TIME).then(|| tables.list_now(table, keep, reader))?.ok()
        });
        advice
    }

    /// Moves reads from the feed to the shadow cache. Never returns.
    pub async fn drain(&self) {
        let mut allowance = Allowance::default();
        loop {
            tokio::time::sleep(DRAIN_EVERY).await;
            self.misses.drain();
            let began = Instant::now();
            // Whoever holds it has just drained it.
            if !self.shadow.is_locked() {
                drop(self.shadow());
            }
            self.feed.set_paused(!allowance.spend(began.elapsed()));
        }
    }

    /// Writes out what is left of the trace.
    pub fn finish(&self) {
        self.trace.iter().for_each(TraceRecorder::finish);
    }

    fn add_to_trace(&self, file: &FileUsage, range: &Range<u64>) {
        if let Some((trace, name)) = self.trace.as_ref().zip(file.traced.as_ref())
            && !range.is_empty()
        {
            trace.record(name, file.length, range.clone());
        }
    }
}

/// The time that the simulations have taken beyond their share.
#[derive(Default)]
struct Allowance(Duration);

impl Allowance {
    /// Call it after each drain. Returns whether any is left.
    fn spend(&mut self, time: Duration) -> bool {
        // Capped, so that one stall does not end the predictions for long.
        self.0 = (self.0 + time).saturating_sub(DRAIN_SHARE).min(BURST + DRAIN_EVERY);
        self.0 < BURST
    }
}

fn thread_number() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
    THREAD.with(|number| *number)
}

#[test]
fn simulations_get_a_burst_and_then_their_share() {
    let (mut allowance, mut runs, cost) = (Allowance::default(), true, 10 * DRAIN_SHARE);
    let mut drains = |count| {
        let drain = |_: &u32| {
            runs = allowance.spend(if runs { cost } else { Duration::ZERO });
            runs
        };
        (0..count).filter(drain).count()
    };
    assert_eq!((drains(55), drains(1000)), (55, 100));
}
