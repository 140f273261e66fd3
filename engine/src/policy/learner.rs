//! Follows a sample of the pages, and keeps a life table for each class: of the pages that reach an
//! age unused, how many are used at that age.

use std::ops::AddAssign;

use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use super::age::{BUCKETS, HORIZON, bucket_of, laps, start_of, width_of};
use super::class::{Class, Use};

/// Further classes count towards their kind of use alone.
const MAX_CLASSES: usize = 8192;
/// Old evidence halves in so many laps, but only while there is more than enough.
const HALF_LIFE_LAPS: f32 = 6.0;
const ENOUGH_PAGES: f32 = 32.0;
/// The most that a sample and a class take when saved.
const SAMPLE_BYTES: usize = 17;
const CLASS_BYTES: usize = 6 + 8 * BUCKETS + 13;

/// With a fixed order, so that a replay can be repeated exactly.
pub(super) type Map<K, V> = hashbrown::HashMap<K, V, FixedState>;

pub(super) enum Event {
    Used {
        digest: u64,
        used: Use,
    },
    /// A use that missed has begun, or has read another `share` of its page.
    Read {
        class: Class,
        begins: bool,
        share: f32,
    },
}

/// A sum, and the number of pages behind it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Ratio {
    pub sum: f32,
    pub pages: f32,
}

impl Ratio {
    /// Its mean, with `weight` further pages that have the value `prior`.
    pub fn mean(self, prior: f32, weight: f32) -> f32 {
        ((self.sum + prior * weight) / (self.pages + weight)).min(1.0)
    }

    fn fade(&mut self, kept: f32) {
        if self.pages > ENOUGH_PAGES {
            (self.sum, self.pages) = (self.sum * kept, self.pages * kept);
        }
    }
}

impl AddAssign for Ratio {
    fn add_assign(&mut self, more: Self) {
        (self.sum, self.pages) = (self.sum + more.sum, self.pages + more.pages);
    }
}

/// Uses, over the pages that lived through each age.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LifeTable(pub Box<[Ratio]>);

impl Default for LifeTable {
    fn default() -> Self {
        Self([Ratio::default(); BUCKETS].into())
    }
}

impl LifeTable {
    /// A page has gone unused from one age to another.
    fn expose(&mut self, from: u32, to: u32) {
        for bucket in bucket_of(from)..=bucket_of(to).min(BUCKETS - 1) {
            let ticks = to.min(start_of(bucket + 1)) - from.max(start_of(bucket));
            self.0[bucket].pages += ticks as f32 / width_of(bucket) as f32;
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Learner {
    /// The sampled pages' last uses, by their digests.
    samples: Map<u64, Use>,
    pub tables: Map<Class, LifeTable>,
    /// How much of its page a use goes on to read, by [`Class::by_shape`].
    pub coverage: Map<Class, Ratio>,
    /// The tables have every sample's life up to this tick.
    settled: u32,
}

impl Learner {
    pub fn note(&mut self, event: Event, now: u32) {
        match event {
            Event::Used { digest, used } => {
                let Some(before) = self.samples.insert(digest, used) else {
                    return;
                };
                let age_now = before.age(now);
                let age = age_now.saturating_sub(used.age(now));
                if age < HORIZON {
                    let from = age_now.saturating_sub(now.wrapping_sub(self.settled)).min(age);
                    let table = table_of(&mut self.tables, before.class());
                    table.expose(from, start_of(bucket_of(age) + 1));
                    table.0[bucket_of(age)].sum += 1.0;
                }
            }
            Event::Read { class, begins, share } => {
                if self.coverage.len() < MAX_CLASSES
                    || self.coverage.contains_key(&class.by_shape())
                {
                    let ratio = self.coverage.entry(class.by_shape()).or_default();
                    *ratio += Ratio { sum: share, pages: begins.into() };
                }
            }
        }
    }

    /// Brings the tables up to date.
    pub fn settle(&mut self, now: u32) {
        let passed = now.wrapping_sub(std::mem::replace(&mut self.settled, now));
        let kept = 0.5f32.powf(laps(passed) / HALF_LIFE_LAPS);
        let ratios = self.tables.values_mut().flat_map(|table| &mut table.0);
        ratios.chain(self.coverage.values_mut()).for_each(|ratio| ratio.fade(kept));
        if self.classes() >= MAX_CLASSES {
            self.keep_best_known(MAX_CLASSES / 8 * 7);
        }
        self.samples.retain(|_, used| {
            let age = used.age(now);
            table_of(&mut self.tables, used.class()).expose(age.saturating_sub(passed), age);
            age < HORIZON
        });
    }

    pub fn heap_bytes(&self) -> usize {
        let maps = self.tables.allocation_size() + self.coverage.allocation_size();
        self.samples.allocation_size() + maps + self.tables.len() * BUCKETS * size_of::<Ratio>()
    }

    /// Forgets what would take it past so many bytes when saved.
    pub fn trim(&mut self, bytes: usize) {
        self.keep_best_known(bytes / 3 * 2 / CLASS_BYTES);
        let room = (bytes - self.classes() * CLASS_BYTES) / SAMPLE_BYTES;
        let mut numbers = 0..;
        self.samples.retain(|_, _| numbers.next() < Some(room));
    }

    /// At most.
    pub fn saved_bytes(&self) -> usize {
        self.classes() * CLASS_BYTES + self.samples.len() * SAMPLE_BYTES
    }

    pub fn is_sound(&self) -> bool {
        self.tables.values().all(|table| table.0.len() == BUCKETS)
    }

    fn classes(&self) -> usize {
        self.tables.len().max(self.coverage.len())
    }

    fn keep_best_known(&mut self, classes: usize) {
        keep_largest(&mut self.tables, classes, |table| table.0[0].pages);
        keep_largest(&mut self.coverage, classes, |ratio| ratio.pages);
    }
}

fn table_of(tables: &mut Map<Class, LifeTable>, class: Class) -> &mut LifeTable {
    let has_room = tables.len() < MAX_CLASSES || tables.contains_key(&class);
    tables.entry(if has_room { class } else { class.pooled() }).or_default()
}

fn keep_largest<V>(map: &mut Map<Class, V>, count: usize, size: impl Fn(&V) -> f32) {
    let mut all: Vec<_> = map.drain().collect();
    all.sort_by(|a, b| size(&b.1).total_cmp(&size(&a.1)));
    map.extend(all.into_iter().take(count));
}
