//! The simulations, and what they predict.

use std::time::Duration;

use ringcache_engine::{Group, PageRead};
use serde::{Deserialize, Serialize};

use super::model::{Miniature, Model};
use crate::demand::{
    Bounds, Demand, Item, Place, SIZES, Tally, Traffic, group_of, is_sampled, weight,
};

pub const SIMULATED_PAGES: u64 = 4096;
const BOUNDS: Bounds = Bounds { tables: 2048, partitions: 65_536, samples: 57_000, steps: 8 };

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub capacity_bytes: u64,
    pub page_bytes: u32,
    pub window: Duration,
}

impl Config {
    fn capacity(&self, size: f64) -> u64 {
        (self.capacity_bytes as f64 * size) as u64
    }

    /// The data that one sampled page stands for.
    pub(super) fn unit(&self, size: f64) -> u64 {
        (self.capacity(size) / SIMULATED_PAGES).max(1)
    }
}

/// Over the window.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prediction {
    pub read_bytes: u64,
    pub working_set_bytes: u64,
    /// Uses of pages in the simulation of the real size. With few, the rates mean little.
    pub samples: u64,
    /// Byte hit rates at each of [`SIZES`].
    pub hit_rates: [f64; SIZES.len()],
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableReport {
    pub location: String,
    /// Since the table was first read.
    pub traffic: Traffic,
    pub prediction: Prediction,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub capacities: [u64; SIZES.len()],
    pub traffic: Traffic,
    pub overall: Prediction,
    /// The most read first.
    pub tables: Vec<TableReport>,
}

pub struct Shadow {
    pub(super) config: Config,
    simulations: [Box<dyn Model>; SIZES.len()],
    pub(crate) demand: Demand,
    /// Apart from the tables', which may be forgotten.
    overall: [Tally; BOUNDS.steps],
    traffic: Traffic,
    steps_taken: u128,
}

/// The window's tallies, for a restart.
#[derive(Clone, Serialize, Deserialize)]
pub struct Saved {
    /// Predictions for other sizes, and steps of another length, would mean nothing.
    config: Config,
    demand: Demand,
    overall: [Tally; BOUNDS.steps],
    steps_taken: u128,
}

impl Saved {
    /// Forgets some of it. False if it is as small as it gets.
    pub fn shrink(&mut self) -> bool {
        self.demand.shrink()
    }
}

impl Shadow {
    pub fn new(config: Config) -> Self {
        Self::with_model(config, |capacity| {
            let largest = (capacity / SIMULATED_PAGES).max(config.page_bytes.into());
            Box::new(Miniature::new(capacity, largest))
        })
    }

    /// `model` makes a simulated cache of a capacity in bytes.
    pub fn with_model(config: Config, model: impl Fn(u64) -> Box<dyn Model>) -> Self {
        Self {
            config,
            simulations: SIZES.map(|size| model(config.capacity(size))),
            demand: Demand::new(BOUNDS, config.unit(SIZES[0])),
            overall: Default::default(),
            traffic: Traffic::default(),
            steps_taken: 0,
        }
    }

    /// Slides the window, an eighth at a time. `now` counts from the Unix epoch.
    pub fn advance(&mut self, now: Duration) {
        let due = now.as_nanos() * BOUNDS.steps as u128 / self.config.window.as_nanos().max(1);
        for _ in 0..due.saturating_sub(self.steps_taken).min(BOUNDS.steps as u128) {
            self.demand.slide();
            self.overall[self.demand.current_step()] = Tally::default();
        }
        self.steps_taken = self.steps_taken.max(due);
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    pub(crate) fn read_bytes(&self) -> f64 {
        self.overall.iter().map(Tally::read).sum()
    }

    /// `watched` is the part of the traffic whose sampled pages also come to [`Self::touch`].
    pub(super) fn count(&mut self, place: &Place, user: &str, traffic: Traffic, watched: u64) {
        self.overall[self.demand.current_step()].slot(0).read += watched as f64;
        let table = self.demand.count_read(place, watched);
        if !user.is_empty() && *table.reader != *user {
            table.reader = user.into();
        }
        for total in [&mut table.traffic, &mut self.traffic] {
            total.hit_bytes = total.hit_bytes.saturating_add(traffic.hit_bytes);
            total.miss_bytes = total.miss_bytes.saturating_add(traffic.miss_bytes);
            total.passed_bytes = total.passed_bytes.saturating_add(traffic.passed_bytes);
            total.fetched_bytes = total.fetched_bytes.saturating_add(traffic.fetched_bytes);
        }
    }

    /// `has_missed` tells, for each size, whether this pass over the page has missed.
    pub(super) fn touch(
        &mut self,
        place: &Place,
        page: Item,
        read: PageRead,
        has_missed: &mut [bool; SIZES.len()],
    ) {
        if read.is_new_use {
            self.demand.sample(place, page);
        }
        let group = group_of(place.table, self.demand.visit(place).1);
        let missed = self.simulate(page, group, read.clone(), has_missed);
        let samples =
            u64::from(read.is_new_use && is_sampled(page.hash, page.size, self.config.unit(1.0)));
        let step = self.demand.current_step();
        let of_table = self.demand.known(place.table).map(|table| &mut table.steps[step]);
        for tally in of_table.into_iter().chain([&mut self.overall[step]]) {
            tally.samples += samples;
            tally.missed.iter_mut().zip(missed).for_each(|(total, bytes)| *total += bytes);
        }
    }

    /// Returns the bytes that the read stands for, at each size where it misses.
    fn simulate(
        &mut self,
        page: Item,
        group: Group,
        mut read: PageRead,
        has_missed: &mut [bool; SIZES.len()],
    ) -> [f64; SIZES.len()] {
        let key = mix(page.hash ^ u64::from(page.version));
        std::array::from_fn(|at| {
            let unit = self.config.unit(SIZES[at]);
            read.has_missed = has_missed[at];
            let is_miss = is_sampled(page.hash, page.size, unit)
                && !self.simulations[at].read(key, unit.max(page.size.into()), group, &read);
            has_missed[at] |= is_miss;
            if has_missed[at] { read.range.len() as f64 * weight(page.size, unit) } else { 0.0 }
        })
    }

    pub fn save(&self) -> Saved {
        let Self { config, demand, overall, steps_taken, .. } = self;
        Saved {
            config: *config,
            demand: demand.clone(),
            overall: overall.clone(),
            steps_taken: *steps_taken,
        }
    }

    /// Before the first read.
    pub fn restore(&mut self, Saved { config, demand, overall, steps_taken }: Saved) {
        if config != self.config || demand.bounds() != BOUNDS {
            return;
        }
        // Or the simulations would start cold, and their misses count as predictions.
        for (table, page) in demand.sampled() {
            let whole = (0..page.size as usize).into();
            self.simulate(page, group_of(table, 0), whole, &mut Default::default());
        }
        (self.demand, self.overall, self.steps_taken) = (demand, overall, steps_taken);
    }

    pub fn report(&self) -> Report {
        let (working_set, by_table) = self.demand.working_sets();
        let report = |(id, table): (_, &crate::demand::Table)| TableReport {
            location: table.location.to_string(),
            traffic: table.traffic,
            prediction: predict(
                &table.steps,
                by_table.get(&id).map_or(0.0, |set| set.iter().sum()),
            ),
        };
        let mut tables: Vec<_> = self.demand.tables().map(report).collect();
        tables.sort_by(|a, b| {
            (b.prediction.read_bytes, &a.location).cmp(&(a.prediction.read_bytes, &b.location))
        });
        Report {
            capacities: SIZES.map(|size| self.config.capacity(size)),
            traffic: self.traffic,
            overall: predict(&self.overall, working_set),
            tables,
        }
    }
}

fn predict(steps: &[Tally], working_set: f64) -> Prediction {
    let read: f64 = steps.iter().map(Tally::read).sum();
    let hit_rate = |size: usize| {
        let missed: f64 = steps.iter().map(|step| step.missed[size]).sum();
        if read > 0.0 { (1.0 - missed / read).max(0.0) } else { 0.0 }
    };
    Prediction {
        read_bytes: read as u64,
        working_set_bytes: working_set as u64,
        samples: steps.iter().map(|step| step.samples).sum(),
        hit_rates: std::array::from_fn(hit_rate),
    }
}

/// SplitMix64's finaliser.
pub(super) fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
