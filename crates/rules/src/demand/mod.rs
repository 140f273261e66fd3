//! How much each table is read, by how new the partition was at the time, and how much room that
//! would take. The shadow cache and the audit-log reader both fill one; the advisor reads it.
//!
//! Amounts are bytes for the shadow cache and files for an audit log. Reads are counted exactly.
//! What was read for the first time, and the room, are estimated from a [`Ledger`].

mod groups;
mod ledger;
mod place;
mod table;

use std::collections::HashMap;

pub(crate) use groups::group_of;
pub use groups::{Groups, SharedGroups};
pub use ledger::UNKNOWN_VERSION;
pub(crate) use ledger::{Item, is_sampled, weight};
use ledger::{Ledger, Sighting};
pub(crate) use place::{Place, TableId};
use serde::{Deserialize, Serialize};
pub(crate) use table::{PartitionKey, RANKS, Table, Tally};
pub use table::{SIZES, Traffic};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub tables: usize,
    pub partitions: usize,
    pub samples: usize,
    /// The window is this many steps long.
    pub steps: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Demand {
    bounds: Bounds,
    tables: HashMap<TableId, Table>,
    partitions: usize,
    ledger: Ledger,
    step: u64,
}

impl Demand {
    pub(crate) fn new(bounds: Bounds, finest_unit: u64) -> Self {
        let ledger = Ledger::new(bounds.samples, finest_unit);
        Self { bounds, tables: HashMap::new(), partitions: 0, ledger, step: 0 }
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = (TableId, &Table)> {
        self.tables.iter().map(|(id, table)| (*id, table))
    }

    pub(crate) fn known(&mut self, id: TableId) -> Option<&mut Table> {
        self.tables.get_mut(&id)
    }

    /// The most that can be read without leaving a trace in the sample, on average.
    pub(crate) fn resolution(&self) -> u64 {
        self.ledger.unit() - 1
    }

    pub(crate) fn current_step(&self) -> usize {
        (self.step % self.bounds.steps as u64) as usize
    }

    pub(crate) fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// What the sample holds, the longest unused first.
    pub(crate) fn sampled(&self) -> Vec<(TableId, Item)> {
        self.ledger.items()
    }

    /// Forgets about half of its sample, and once that is small, its quietest tables. False if
    /// there is nothing left to forget.
    pub(crate) fn shrink(&mut self) -> bool {
        let before = (self.ledger.len(), self.tables.len());
        if before.0 > 16 * before.1 {
            self.ledger.thin(before.0 / 2);
        } else {
            self.forget_quiet_tables();
        }
        before != (self.ledger.len(), self.tables.len())
    }

    /// Notes that the table and partition exist. Gives the table, and the slot of the partition.
    pub(crate) fn visit(&mut self, place: &Place) -> (&mut Table, usize) {
        if self.tables.len() >= self.bounds.tables && !self.tables.contains_key(&place.table) {
            self.forget_quiet_tables();
        }
        let new = || Table::new(place.location.clone(), self.bounds.steps);
        let table = self.tables.entry(place.table).or_insert_with(new);
        let Some(key) = &place.partition else { return (table, 0) };
        let before = table.partition_count();
        let rank = table.meet(key, self.partitions < self.bounds.partitions);
        self.partitions += table.partition_count() - before;
        // One id that looks like a date proves nothing.
        table.tells_time = place.tells_time && (table.tells_time || before == 0);
        let slot = table.slot_of(rank);
        (table, slot)
    }

    pub(crate) fn count_read(&mut self, place: &Place, amount: u64) -> &mut Table {
        let step = self.current_step();
        let (table, slot) = self.visit(place);
        table.steps[step].slot(slot).read += amount as f64;
        table
    }

    /// Notes one use of a page or file, if it is in the sample.
    pub(crate) fn sample(&mut self, place: &Place, mut item: Item) {
        if !is_sampled(item.hash, item.size, self.ledger.unit()) {
            return;
        }
        let (step, amount) =
            (self.current_step(), f64::from(item.size) * weight(item.size, self.ledger.unit()));
        let (table, _) = self.visit(place);
        item.version = item.version.wrapping_add(table.generation(place.partition.as_ref()));
        let partition = place.partition.map(|key| key.id());
        let sighting = self.ledger.see(item, place.table, partition, self.step);
        if sighting != Sighting::Again {
            let (table, slot) = self.visit(place);
            table.steps[step].slot(slot).first += amount;
            if sighting == Sighting::Changed {
                table.steps[step].changed += amount;
            }
        }
    }

    /// Makes the next use of whatever `place` names a first one: a partition, or else the table.
    pub(crate) fn replace(&mut self, place: &Place) {
        if let Some(table) = self.known(place.table) {
            table.replace(place.partition.as_ref());
        }
    }

    pub(crate) fn forget(&mut self, hash: u64) {
        self.ledger.forget(hash);
    }

    /// Drops the oldest step of the window, and starts a new one.
    pub(crate) fn slide(&mut self) {
        self.step += 1;
        let step = self.current_step();
        self.tables.values_mut().for_each(|table| table.steps[step] = Tally::default());
        self.ledger.expire((self.step + 1).saturating_sub(self.bounds.steps as u64));
    }

    /// The distinct data read within the window: in all, and of each table by today's slots.
    pub(crate) fn working_sets(&self) -> (f64, HashMap<TableId, [f64; RANKS.len()]>) {
        let mut by_partition = HashMap::<_, f64>::new();
        for (table, partition, amount) in self.ledger.amounts() {
            *by_partition.entry((table, partition)).or_default() += amount;
        }
        let total = by_partition.values().fold(0.0, |sum, amount| sum + amount);
        let mut by_table = HashMap::new();
        let mut add = |table, slot: usize, amount| {
            by_table.entry(table).or_insert([0.0; RANKS.len()])[slot] += amount;
        };
        for (id, table) in self.tables() {
            for (newer, key) in table.newest_first().enumerate() {
                if let Some(amount) = by_partition.remove(&(id, Some(key.id()))) {
                    add(id, table.slot_of(newer + 1), amount);
                }
            }
        }
        for ((table, partition), amount) in by_partition {
            if let Some(known) = self.tables.get(&table) {
                add(table, partition.map_or(0, |_| known.slot_of(u32::MAX as usize)), amount);
            }
        }
        (total, by_table)
    }

    /// A quarter at a time, so that a stream of new names costs little for each.
    fn forget_quiet_tables(&mut self) {
        let mut by_reads: Vec<_> =
            self.tables().map(|(id, table)| (table.read() as u64, id.0)).collect();
        by_reads.sort_unstable();
        for (_, id) in &by_reads[..by_reads.len().div_ceil(4)] {
            let forgotten = self.tables.remove(&TableId(*id));
            self.partitions -= forgotten.map_or(0, |table| table.partition_count());
        }
    }
}
