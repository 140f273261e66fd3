//! The read path's side of the shadow cache. A read adds to its own open file's counters and
//! hashes its pages. Only a sampled page takes a lock, which is its core's, and nothing allocates.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use ringcache_engine::Passes;
use xxhash_rust::xxh3::xxh3_64;

use super::simulations::mix;
use super::{Config, SIZES, Shadow, Traffic};
use crate::demand::{Item, Place, is_sampled};
use crate::partition::Location;

/// One for each thread, up to this many.
const SHARDS: usize = 256;
/// Between two drains. Past it reads are counted but not simulated, which bounds memory and CPU.
const MAX_USES_A_SHARD: usize = 1024;
const MAX_TAPS_A_SHARD: usize = 2048;
/// More threads than this share the room of this many, down to a quarter each.
const FULL_SIZE_SHARDS: usize = 8;
/// A query reads several columns of a file side by side.
const RECENT_PAGES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct File<'a> {
    pub path: &'a str,
    pub location: Location<'a>,
    pub length: u64,
    /// Anything that changes with the content.
    pub version: u32,
    pub user: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Served {
    Hit,
    Miss,
    Passed,
}

/// One open file.
pub struct Tap {
    place: Place,
    user: Box<str>,
    path_hash: u64,
    length: u64,
    version: u32,
    served: [AtomicU64; 3],
    unwatched: AtomicU64,
    /// Whether a shard lists this tap as having counts to collect.
    listed: AtomicBool,
    fetched: AtomicU64,
    /// Only the drain uses it.
    sampled: Mutex<Option<Box<Sampled>>>,
}

/// A reader's passes over its sampled pages, and at which sizes the latest ones have missed.
struct Sampled {
    passes: Passes,
    missed: VecDeque<(u32, [bool; SIZES.len()])>,
}

impl Tap {
    pub fn new(file: File<'_>) -> Arc<Self> {
        Arc::new(Self {
            place: Place::new(file.location),
            user: file.user.into(),
            path_hash: xxh3_64(file.path.as_bytes()),
            length: file.length,
            version: file.version,
            served: Default::default(),
            unwatched: AtomicU64::new(0),
            listed: AtomicBool::new(false),
            fetched: AtomicU64::new(0),
            sampled: Mutex::default(),
        })
    }
}

struct Use {
    tap: Arc<Tap>,
    page: Item,
    number: u32,
    within: Range<usize>,
}

impl Use {
    fn play(self, shadow: &mut Shadow) {
        let Self { tap, page, number, within } = self;
        let mut sampled = tap.sampled.lock();
        let passes = || Passes::new(shadow.config.page_bytes as usize);
        let Sampled { passes, missed } = &mut **sampled
            .get_or_insert_with(|| Sampled { passes: passes(), missed: VecDeque::new() }.into());
        let read = passes.read(number, page.size as usize, within);
        let before = missed.iter().position(|it| it.0 == number).and_then(|at| missed.remove(at));
        let mut has_missed = before.filter(|_| !read.is_new_use).unwrap_or_default().1;
        shadow.touch(&tap.place, page, read, &mut has_missed);
        if has_missed.contains(&true) {
            missed.truncate(RECENT_PAGES - 1);
            missed.push_front((number, has_missed));
        }
    }
}

#[derive(Default)]
struct Batch {
    taps: Vec<Arc<Tap>>,
    uses: Vec<Use>,
}

/// Aligned so that two cores never share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Shard {
    batch: Mutex<Batch>,
    full: AtomicBool,
}

pub struct Feed {
    page_bytes: u64,
    unit: u64,
    shards: Box<[Shard]>,
    /// No later shard has been used.
    in_use: AtomicUsize,
    spare: Mutex<Batch>,
    paused: AtomicBool,
}

impl Feed {
    pub fn new(config: Config) -> Self {
        Self {
            page_bytes: config.page_bytes.into(),
            unit: config.unit(SIZES[0]),
            shards: (0..SHARDS).map(|_| Shard::default()).collect(),
            in_use: AtomicUsize::new(0),
            spare: Mutex::default(),
            paused: AtomicBool::new(false),
        }
    }

    /// While it is paused, reads are counted but not simulated.
    pub fn set_paused(&self, paused: bool) {
        self.paused.store(paused, Relaxed);
    }

    fn shard(&self, core: usize) -> &Shard {
        let index = core % SHARDS;
        if self.in_use.load(Relaxed) <= index {
            self.in_use.fetch_max(index + 1, Relaxed);
        }
        &self.shards[index]
    }

    fn share_of(&self, limit: usize) -> usize {
        let threads = self.in_use.load(Relaxed).clamp(FULL_SIZE_SHARDS, 4 * FULL_SIZE_SHARDS);
        limit * FULL_SIZE_SHARDS / threads
    }

    /// `core` is a small number that differs between the threads that call this.
    pub fn read(&self, core: usize, tap: &Arc<Tap>, range: Range<u64>, served: Served) {
        let (start, end) = (range.start, range.end.min(tap.length));
        if start >= end {
            return;
        }
        let shard = self.shard(core);
        let is_skipped = shard.full.load(Relaxed) || self.paused.load(Relaxed);
        let watched_to = if is_skipped { start } else { self.sample(shard, tap, start, end) };
        tap.served[served as usize].fetch_add(end - start, SeqCst);
        if watched_to < end {
            tap.unwatched.fetch_add(end - watched_to, SeqCst);
        }
        self.list(shard, tap);
    }

    /// Counts bytes that came from the origin for this file's sake.
    pub fn fetched(&self, core: usize, tap: &Arc<Tap>, bytes: u64) {
        tap.fetched.fetch_add(bytes, SeqCst);
        self.list(self.shard(core), tap);
    }

    fn list(&self, shard: &Shard, tap: &Arc<Tap>) {
        if !tap.listed.load(SeqCst) {
            let (mut batch, limit) = (shard.batch.lock(), self.share_of(MAX_TAPS_A_SHARD));
            if batch.taps.len() < limit {
                tap.listed.store(true, SeqCst);
                batch.taps.push(tap.clone());
            }
            if batch.taps.len() >= limit {
                shard.full.store(true, Relaxed);
            }
        }
    }

    /// Returns how far it came before the shard filled.
    fn sample(&self, shard: &Shard, tap: &Arc<Tap>, start: u64, end: u64) -> u64 {
        for number in start / self.page_bytes..=(end - 1) / self.page_bytes {
            let page_start = number * self.page_bytes;
            let size = (tap.length - page_start).min(self.page_bytes);
            let hash = mix(tap.path_hash.wrapping_add(mix(number)));
            if is_sampled(hash, size as u32, self.unit) {
                let read = start.max(page_start)..end.min(page_start + size);
                let page = Item { hash, size: size as u32, version: tap.version };
                let mut batch = shard.batch.lock();
                let within = (read.start - page_start) as usize..(read.end - page_start) as usize;
                let goes_on = |last: &&mut Use| {
                    Arc::ptr_eq(&last.tap, tap)
                        && last.page.hash == hash
                        && last.within.end == within.start
                };
                match batch.uses.last_mut().filter(goes_on) {
                    Some(last) => last.within.end = within.end,
                    None => batch.uses.push(Use {
                        tap: tap.clone(),
                        page,
                        number: number as u32,
                        within,
                    }),
                }
                if batch.uses.len() >= self.share_of(MAX_USES_A_SHARD) {
                    shard.full.store(true, Relaxed);
                    return read.end;
                }
            }
        }
        end
    }

    /// For a read that was not served here, of any length. No other thread may use this feed.
    pub fn read_into(&self, shadow: &mut Shadow, tap: &Arc<Tap>, range: Range<u64>) {
        let step = self.page_bytes * MAX_USES_A_SHARD as u64 / 2;
        for start in range.clone().step_by(step as usize) {
            self.read(0, tap, start..range.end.min(start.saturating_add(step)), Served::Passed);
            self.drain(shadow);
        }
    }

    pub fn drain(&self, shadow: &mut Shadow) {
        let mut batch = self.spare.lock();
        for shard in &self.shards[..self.in_use.load(Relaxed)] {
            {
                let mut filled = shard.batch.lock();
                std::mem::swap(&mut *filled, &mut *batch);
                shard.full.store(false, Relaxed);
            }
            for tap in batch.taps.drain(..) {
                tap.listed.store(false, SeqCst);
                let unwatched = tap.unwatched.swap(0, SeqCst);
                let served = tap.served.each_ref().map(|bytes| bytes.swap(0, SeqCst));
                let watched =
                    served.into_iter().fold(0, u64::saturating_add).saturating_sub(unwatched);
                let [hit_bytes, miss_bytes, passed_bytes] = served;
                let fetched_bytes = tap.fetched.swap(0, SeqCst);
                shadow.count(
                    &tap.place,
                    &tap.user,
                    Traffic { hit_bytes, miss_bytes, passed_bytes, fetched_bytes },
                    watched,
                );
            }
            batch.uses.drain(..).for_each(|it| it.play(shadow));
        }
    }
}
