//! What the life tables promise: a page's rank is the most hits for each lap of its stay that its
//! class still offers at its age (Beckmann and others' hit density).

use std::sync::LazyLock;

use super::age::{BUCKETS, TICKS_PER_LAP, bucket_of, laps, start_of, width_of};
use super::class::{Class, Past, Shape};
use super::learner::{Learner, LifeTable, Map, Ratio};

/// A flash write costs this share of a hit.
pub(crate) const WRITE_PRICE: f32 = 0.1;
/// How many pages' evidence the guess counts as in a kind of use, and that kind in a group.
const GUESS_PAGES: f32 = 1.0;
const POOLED_PAGES: f32 = 8.0;
/// The guess: a page's chance of a use at each age near its last gap, after that, and at any.
const EXPECTED_HAZARD: f32 = 0.14;
const HAZARD_PER_REPEAT: f32 = 0.03;
const STRAY_HAZARD: f32 = 0.01;
/// A trip to the origin costs as much as this share of a page.
const TRIP_SHARE: f32 = 1.0 / 16.0;
/// Room is freed a region at a time, so no page leaves the moment it is done with.
const MIN_STAY_LAPS: f32 = 0.02;
/// Any page may yet have this much of a hit, the newest most. So of those that promise nothing, the
/// oldest goes first, as under LRU.
const DOUBT: f32 = 0.02;
/// Keeps the arithmetic clear of subnormal numbers, which are slow.
const NEGLIGIBLE: f32 = 1e-9;

/// For each age, the chance that a page which reaches it is used then.
type Hazards = [f32; BUCKETS];

/// In hits for each lap.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Worth {
    /// Of leaving the page where it is.
    pub staying: f32,
    /// Of writing it, the price paid.
    pub written: f32,
}

struct Outlook {
    hazards: Hazards,
    worth: [Worth; BUCKETS],
}

#[derive(Default)]
pub(super) struct Forecast {
    of_groups: Map<Class, Outlook>,
    /// For the classes that have no evidence yet.
    pooled: Map<Class, Outlook>,
    coverage: Map<Class, f32>,
    /// The coverage over all groups.
    of_shapes: [Ratio; Shape::ALL.len()],
}

impl Forecast {
    pub fn new(learner: &Learner) -> Self {
        let mut sums = Map::<Class, LifeTable>::default();
        for (class, table) in &learner.tables {
            for (sum, ratio) in sums.entry(class.pooled()).or_default().0.iter_mut().zip(&table.0) {
                *sum += *ratio;
            }
        }
        let pool = |(class, sum): (Class, LifeTable)| {
            (class, Outlook::learnt(&sum, &tempered(guess(class).hazards, &sum), GUESS_PAGES))
        };
        let pooled: Map<_, _> = sums.into_iter().map(pool).collect();
        let of_groups = learner.tables.iter().map(|(class, table)| {
            (*class, Outlook::learnt(table, &pooled[&class.pooled()].hazards, POOLED_PAGES))
        });
        let mut of_shapes = [Ratio::default(); Shape::ALL.len()];
        learner.coverage.iter().for_each(|(class, it)| of_shapes[class.shape() as usize] += *it);
        let coverage = learner.coverage.iter().filter(|(_, it)| it.pages >= 1.0);
        let coverage = coverage.map(|(class, it)| (*class, it.mean(0.0, 0.0))).collect();
        Self { of_groups: of_groups.collect(), pooled, coverage, of_shapes }
    }

    pub fn worth(&self, class: Class, age: u32) -> Worth {
        let worth = self.outlook(class).worth.get(bucket_of(age)).copied().unwrap_or_default();
        let gain = (self.coverage(class) + TRIP_SHARE).min(1.0);
        let recency = DOUBT / (0.25 + laps(age));
        Worth { staying: gain * worth.staying + recency, written: gain * worth.written }
    }

    /// The chance of another use before this age.
    pub fn reuse_within(&self, class: Class, age: u32) -> f32 {
        let hazards = self.outlook(class).hazards.iter().take(bucket_of(age));
        1.0 - hazards.map(|hazard| 1.0 - hazard).product::<f32>()
    }

    /// How much of its page such a use goes on to read.
    pub fn coverage(&self, class: Class) -> f32 {
        self.coverage.get(&class.by_shape()).copied().unwrap_or_else(|| {
            let guess = match class.shape() {
                Shape::Glance => 0.0,
                Shape::Part => 0.25,
                Shape::WholeShort | Shape::Whole => 1.0,
            };
            self.of_shapes[class.shape() as usize].mean(guess, GUESS_PAGES)
        })
    }

    pub fn classes(&self) -> usize {
        self.of_groups.len()
    }

    pub fn heap_bytes(&self) -> usize {
        let outlooks = self.of_groups.allocation_size() + self.pooled.allocation_size();
        outlooks + self.coverage.allocation_size()
    }

    fn outlook(&self, class: Class) -> &Outlook {
        let learnt = self.of_groups.get(&class).or_else(|| self.pooled.get(&class.pooled()));
        learnt.unwrap_or_else(|| guess(class))
    }
}

impl Outlook {
    fn learnt(table: &LifeTable, prior: &Hazards, prior_pages: f32) -> Self {
        let mut last = 0.0f32;
        Self::new(std::array::from_fn(|bucket| {
            // A partition's pages all come back at once, and the next one's may be a little later.
            last = table.0[bucket].mean(prior[bucket].max(last / 2.0), prior_pages).max(NEGLIGIBLE);
            last
        }))
    }

    fn new(hazards: Hazards) -> Self {
        // For all ages side by side, which the compiler turns into vector code.
        let (mut left, mut hits, mut stay) =
            ([1.0f32; BUCKETS], [0.0; BUCKETS], [MIN_STAY_LAPS; BUCKETS]);
        let (mut staying, mut written) = ([0.0f32; BUCKETS], [f32::MIN; BUCKETS]);
        for (until, hazard) in hazards.into_iter().enumerate() {
            let laps = laps(width_of(until)) * (1.0 - hazard / 2.0);
            for age in 0..until + 1 {
                hits[age] += left[age] * hazard;
                stay[age] += left[age] * laps;
                left[age] = larger(left[age] * (1.0 - hazard), NEGLIGIBLE);
                let per_lap = 1.0 / stay[age];
                staying[age] = larger(staying[age], hits[age] * per_lap);
                written[age] = larger(written[age], (hits[age] - WRITE_PRICE) * per_lap);
            }
        }
        let worth = std::array::from_fn(|it| Worth { staying: staying[it], written: written[it] });
        Self { hazards, worth }
    }
}

/// One instruction, which `f32::max` is not.
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// Pages that have not come back so far are not expected to at ages that none has reached yet.
/// Otherwise the oldest would always look the most promising.
fn tempered(guess: Hazards, table: &LifeTable) -> Hazards {
    let mut so_far = Ratio::default();
    std::array::from_fn(|bucket| {
        let stray = so_far.mean(STRAY_HAZARD, 1.0 / STRAY_HAZARD).min(STRAY_HAZARD);
        so_far += table.0[bucket];
        guess[bucket] - STRAY_HAZARD + stray
    })
}

/// With no evidence, a page is most likely to come back after its last gap. The more it has been
/// used, the more likely it is to do so later too, about as long as LRU would keep it.
fn guess(class: Class) -> &'static Outlook {
    static GUESSES: LazyLock<Vec<Outlook>> = LazyLock::new(|| {
        let hazard = |class: Class, age: usize| {
            let is_near = |ticks: u32| age.abs_diff(bucket_of(ticks)) <= 4;
            let likely = match class.past() {
                Past::Gap(ticks) if is_near(ticks) => EXPECTED_HAZARD,
                Past::Gap(ticks) if (ticks..TICKS_PER_LAP / 4 * 3).contains(&start_of(age)) => {
                    (HAZARD_PER_REPEAT * f32::from(class.repeats())).min(EXPECTED_HAZARD)
                }
                Past::Warmed | Past::Unknown if is_near(TICKS_PER_LAP) => HAZARD_PER_REPEAT,
                _ => 0.0,
            };
            STRAY_HAZARD + likely
        };
        let outlook = |class| Outlook::new(std::array::from_fn(|age| hazard(class, age)));
        Class::all_pooled().map(outlook).collect()
    });
    &GUESSES[class.pooled_number()]
}
