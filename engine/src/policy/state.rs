//! The policy itself: it notes uses, learns from them, and ranks pages.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::age::{HORIZON, TICKS_PER_LAP, laps};
use super::budget::SharedBudget;
use super::class::{Class, Past, Shape, Use};
use super::forecast::{Forecast, Worth};
use super::history::History;
use super::learner::{Event, Learner};
use super::passes::PageRead;
use crate::format::EntryAddress;
use crate::lock::Mutex;
use crate::striped::{STRIPES, Striped};
use crate::{BLOCK_BYTES, Group};

/// The sample is thinned until the disks hold this many of its pages.
const SAMPLES_PER_LAP: u64 = 8192;
/// The forecast is renewed after so many ticks, or so many misses.
const LESSON_TICKS: u32 = TICKS_PER_LAP / 8;
const LESSON_MISSES: u64 = 16 << 10;
const QUICK_CLASSES: usize = 256;
/// A larger cache's lesson may grow its history by megabytes, and can wait, as its laps are long.
const QUICK_LAP_BYTES: u64 = 16 << 30;
const EVENTS_AT_ONCE: usize = 1024;
/// The history has so many pages for each on disk.
const HISTORY_PER_PAGE: u64 = 6;
/// Where the pages that miss are smaller than those on disk, it grows for up to so many of them.
const MAX_EXPECTED_PAGES: u64 = 1 << 19;
/// Reclaim spares a warmed page until it is read or this old, and those of the latest large
/// warm-up until that began [`JOB_TICKS`] ago.
const HOLD_TICKS: u32 = TICKS_PER_LAP * 2 / 3;
const JOB_TICKS: u32 = 2 * TICKS_PER_LAP;
/// However large memory is, it does not outlast a restart.
const MAX_WAIT_TICKS: u32 = TICKS_PER_LAP / 16;
pub(super) const NO_JOB: u64 = u64::MAX;

pub(crate) struct Policy {
    pub(super) tick_bytes: u64,
    /// The bytes that one sampled page stands for, at least.
    sample_bytes: u64,
    pub(super) wait_ticks: u32,
    pub(super) missed_bytes: AtomicU64,
    /// Since the last lesson.
    misses: AtomicU64,
    /// `missed_bytes` at the last lesson, and when the latest warm-up began.
    lesson_at: AtomicU64,
    pub(super) job_at: AtomicU64,
    pub(super) history: History,
    events: Mutex<Vec<Event>>,
    pub(super) learner: Mutex<Learner>,
    /// The forecast's classes.
    classes: AtomicUsize,
    pub(super) budget: SharedBudget,
    pub(super) stripes: Striped<Stripe>,
}

/// What a thread keeps to itself.
#[derive(Default)]
pub(super) struct Stripe {
    pub forecast: Mutex<Arc<Forecast>>,
    pub refusals: [AtomicU64; 3],
    /// Bytes and misses that the clock has not been told of. All stripes hold less than a tick.
    untold: Mutex<(u64, u64)>,
}

/// A read, as the policy is told of it.
pub(crate) struct Visit<'a> {
    pub digest: u64,
    pub group: Group,
    pub read: &'a PageRead,
}

/// Ranks pages as of one moment.
pub(crate) struct Judge {
    forecast: Arc<Forecast>,
    now: u32,
    hold_ticks: u32,
}

impl Judge {
    pub fn worth(&self, used: Use) -> Worth {
        self.forecast.worth(used.class(), used.age(self.now))
    }

    /// For a warmed page that must be spared, how long it has waited, in laps.
    pub fn held_for(&self, used: Use) -> Option<f32> {
        let age = used.age(self.now);
        (used.class().is_warmed() && age <= self.hold_ticks).then(|| laps(age))
    }
}

impl Policy {
    /// Refused pages wait in `waiting_bytes` of memory.
    pub fn new(capacity_bytes: u64, waiting_bytes: u64, budget_bytes_per_day: Option<u64>) -> Self {
        let tick_bytes = (capacity_bytes / u64::from(TICKS_PER_LAP)).max(BLOCK_BYTES as u64);
        let policy = Self {
            tick_bytes,
            sample_bytes: capacity_bytes / SAMPLES_PER_LAP,
            wait_ticks: wait_ticks(waiting_bytes, tick_bytes),
            missed_bytes: AtomicU64::new(0),
            misses: AtomicU64::new(0),
            lesson_at: AtomicU64::new(0),
            job_at: AtomicU64::new(NO_JOB),
            history: History::new(),
            events: Mutex::default(),
            learner: Mutex::default(),
            classes: AtomicUsize::new(0),
            budget: SharedBudget::new(budget_bytes_per_day),
            stripes: Striped::default(),
        };
        policy.publish(Forecast::default());
        policy
    }

    /// Notes a read of a page whose last use was `before`. Returns its last use now.
    pub fn note(&self, visit: &Visit, before: Option<Use>) -> Use {
        let Visit { digest, group, read } = visit;
        let used = self.next_use(*group, read, before);
        // While nothing misses, a hot page's use stays the same, and costs nothing more.
        if read.is_new_use && before != Some(used) {
            self.follow(*digest, used, read.page_bytes);
        }
        if read.has_missed && read.is_news() {
            self.measure(visit, used);
        }
        used
    }

    /// Whether [`note`](Self::note) would do nothing.
    pub fn is_steady(&self, group: Group, read: &PageRead, before: Use) -> bool {
        !read.is_news() || !read.has_missed && self.next_use(group, read, Some(before)) == before
    }

    /// As [`note`](Self::note), for a page that is on no disk.
    pub fn note_absent(&self, visit: &Visit, in_memory: bool) -> Use {
        let mut used = Use::default();
        self.history.update(visit.digest, |before| {
            used = self.note(visit, before);
            Some(used)
        });
        if visit.read.is_new_use && !in_memory {
            self.advance(visit.read.page_bytes);
            self.measure(visit, used);
        }
        used
    }

    /// A large warm-up began when so many bytes had been missed. It takes the place of the last.
    pub fn hold_since(&self, missed_bytes: u64) {
        self.job_at.store(missed_bytes, Relaxed);
    }

    /// The last use of a page that is warmed. Nothing is learnt from it: a warm-up's pages are read
    /// all or none, and one that was read would raise the next above pages that are in use.
    pub fn hold(&self, group: Group, page_bytes: usize, before: Option<Use>) -> Use {
        let in_job =
            |it: &Use| it.class().is_warmed() && Some(it.age(self.now())) <= self.job_age();
        before.filter(in_job).unwrap_or_else(|| {
            let used = Use::new(Class::new(group, Past::Warmed, 0, Shape::Whole), self.now());
            // So a hold ends when newer ones need the room.
            self.advance(page_bytes);
            used
        })
    }

    pub fn hold_absent(&self, digest: u64, group: Group, page_bytes: usize) {
        self.history.update(digest, |before| Some(self.hold(group, page_bytes, before)));
    }

    /// A page goes to a disk, and its last use with it.
    pub fn take(&self, digest: u64) -> Use {
        let mut used = None;
        self.history.update(digest, |known| {
            used = known;
            None
        });
        used.unwrap_or_else(|| self.unknown())
    }

    /// A page has left its disk.
    pub fn remember(&self, digest: u64, used: Use) {
        self.history.update(digest, |_| Some(used).filter(|it| it.class().past() != Past::Unknown));
    }

    /// For a page of which nothing is known.
    pub fn unknown(&self) -> Use {
        Use::new(Class::new(Group::default(), Past::Unknown, 0, Shape::Whole), self.now())
    }

    pub fn judge(&self) -> Judge {
        let hold_ticks = self.job_age().unwrap_or(0).max(HOLD_TICKS);
        Judge { forecast: self.stripes.own().forecast.lock().clone(), now: self.now(), hold_ticks }
    }

    pub fn missed_bytes(&self) -> u64 {
        self.missed_bytes.load(Relaxed)
    }

    /// Changes whenever the ranks do.
    pub fn lesson(&self) -> u64 {
        self.lesson_at.load(Relaxed)
    }

    /// Renews the forecast if that is due. Call it with no partition locked.
    pub fn learn(&self, pages_on_disk: impl FnOnce() -> u64) {
        let (missed, misses) = (self.missed_bytes.load(Relaxed), self.misses.load(Relaxed));
        let bytes = missed.saturating_sub(self.lesson());
        if bytes < u64::from(LESSON_TICKS) * self.tick_bytes && misses < LESSON_MISSES {
            return;
        }
        // A lesson's cost grows with the classes, of which a small cache may have many.
        if misses < self.classes.load(Relaxed) as u64 / 2 {
            return;
        }
        let Some(mut learner) = self.learner.try_lock() else { return };
        self.misses.store(0, Relaxed);
        self.renew_forecast(&mut learner);
        let misses_per_lap =
            self.tick_bytes * u64::from(TICKS_PER_LAP) / (bytes / misses.max(1)).max(1);
        let pages = misses_per_lap.min(MAX_EXPECTED_PAGES).max(pages_on_disk());
        self.history.resize((HISTORY_PER_PAGE * pages) as usize);
    }

    /// Whether a lesson takes about a millisecond at most.
    pub fn is_quick_to_learn(&self) -> bool {
        self.classes.load(Relaxed) <= QUICK_CLASSES
            && self.tick_bytes * u64::from(TICKS_PER_LAP) <= QUICK_LAP_BYTES
    }

    pub fn heap_bytes(&self) -> usize {
        let learnt = self.learner.lock().heap_bytes();
        self.history.heap_bytes() + learnt + self.stripes.own().forecast.lock().heap_bytes()
    }

    pub(super) fn renew_forecast(&self, learner: &mut Learner) {
        let now = self.drain_events(learner);
        learner.settle(now);
        self.publish(Forecast::new(learner));
        self.lesson_at.store(self.missed_bytes.load(Relaxed), Relaxed);
    }

    /// Returns the time.
    pub(super) fn drain_events(&self, learner: &mut Learner) -> u32 {
        let (events, now) = (std::mem::take(&mut *self.events.lock()), self.now());
        events.into_iter().for_each(|event| learner.note(event, now));
        now
    }

    fn publish(&self, forecast: Forecast) {
        self.classes.store(forecast.classes(), Relaxed);
        let forecast = Arc::new(forecast);
        self.stripes.iter().for_each(|stripe| stripe.forecast.lock().clone_from(&forecast));
    }

    fn now(&self) -> u32 {
        (self.missed_bytes.load(Relaxed) / self.tick_bytes) as u32
    }

    fn next_use(&self, group: Group, read: &PageRead, before: Option<Use>) -> Use {
        before.filter(|_| !read.is_new_use).unwrap_or_else(|| {
            let now = self.now();
            let known = before.filter(|it| it.age(now) < HORIZON);
            let past = known.map_or(Past::Nothing, |it| Past::Gap(it.age(now)));
            let repeats = known.map_or(0, |it| it.repeats() + 1);
            Use::new(Class::new(group, past, repeats, read.shape), now)
        })
    }

    fn job_age(&self) -> Option<u32> {
        let ticks = |bytes: &AtomicU64| bytes.load(Relaxed) / self.tick_bytes;
        let age = ticks(&self.missed_bytes).checked_sub(ticks(&self.job_at))?;
        (age < JOB_TICKS.into()).then_some(age as u32)
    }

    fn advance(&self, page_bytes: usize) {
        let mut untold = self.stripes.own().untold.lock();
        *untold = (untold.0 + room_for(page_bytes), untold.1 + 1);
        if untold.0 >= self.tick_bytes / STRIPES as u64 {
            let (bytes, misses) = std::mem::take(&mut *untold);
            self.missed_bytes.fetch_add(bytes, Relaxed);
            self.misses.fetch_add(misses, Relaxed);
        }
    }

    /// By size, so that a flood of small files does not crowd out the rest.
    fn is_sampled(&self, digest: u64, page_bytes: usize) -> bool {
        let draw = u128::from(digest.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        (draw * u128::from(self.sample_bytes)) >> 64 < room_for(page_bytes).into()
    }

    fn follow(&self, digest: u64, used: Use, page_bytes: usize) {
        if self.is_sampled(digest, page_bytes) {
            self.report(Event::Used { digest, used });
        }
    }

    fn measure(&self, Visit { digest, read, .. }: &Visit, used: Use) {
        if self.is_sampled(*digest, read.page_bytes) {
            let share = read.range.len() as f32 / read.page_bytes.max(1) as f32;
            self.report(Event::Read { class: used.class(), begins: read.is_new_use, share });
        }
    }

    /// A hit never waits for a lesson.
    fn report(&self, event: Event) {
        let mut events = self.events.lock();
        events.push(event);
        if events.len() >= EVENTS_AT_ONCE
            && let Some(mut learner) = self.learner.try_lock()
        {
            drop(events);
            self.drain_events(&mut learner);
        }
    }
}

/// With its header.
fn room_for(page_bytes: usize) -> u64 {
    EntryAddress::room_for(page_bytes.min(crate::MAX_PAGE_BYTES) as u32)
}

/// How long a page that no disk takes can count on staying in so much memory.
fn wait_ticks(waiting_bytes: u64, tick_bytes: u64) -> u32 {
    (waiting_bytes / 4 * 3 / tick_bytes).min(MAX_WAIT_TICKS.into()) as u32
}
