//! What the cache's policy learns apart: each table's newest partitions, and its older ones. So a
//! backfill is not taken for the table's daily reads.

use hashbrown::HashMap;
use ringcache_engine::Group;
use serde::{Deserialize, Serialize};

use super::place::TableId;
use super::table::PartitionKey;
use crate::partition::{Location, tells_time};

const NEW_PARTITIONS: usize = 3;
/// Past it, all are forgotten, and each table's next partitions count as new.
const MAX_TABLES: usize = 16 << 10;
const FEW_TABLES: usize = 32;

/// The newest partitions that have been read of each table, newest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Groups(HashMap<TableId, Vec<PartitionKey>>);

impl Groups {
    /// Forgets a quarter of its tables, if it has more than a few.
    pub fn shrink(&mut self) -> bool {
        let forgotten = if self.0.len() > FEW_TABLES { self.0.len() / 4 } else { 0 };
        self.0.extract_if(|_, _| true).take(forgotten).count() > 0
    }

    /// For a file that is opened.
    pub fn of(&mut self, Location { table, partition }: Location<'_>) -> Group {
        let table = TableId::of(table);
        if !tells_time(partition) {
            return group_of(table, 0);
        }
        if self.0.len() == MAX_TABLES && !self.0.contains_key(&table) {
            self.0.clear();
        }
        let (newest, key) = (self.0.entry(table).or_default(), PartitionKey::new(partition));
        let newer = newest.partition_point(|known| *known > key);
        if newest.get(newer) != Some(&key) {
            newest.insert(newer, key);
            newest.truncate(NEW_PARTITIONS);
        }
        group_of(table, newer + 1)
    }
}

/// The newest partition has the rank 1.
pub(crate) fn group_of(table: TableId, rank: usize) -> Group {
    Group::of(if rank <= NEW_PARTITIONS { table.0 } else { !table.0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backfill_is_apart_from_the_newest_partitions_and_from_other_tables() {
        let mut groups = Groups::default();
        let mut of = |folder: &str| groups.of(Location::guess(folder));
        let new = ["/t/dt=10", "/t/dt=11", "/t/dt=12", "/t/dt=13", "/t/dt=11"].map(&mut of);
        let [old, older, other] = ["/t/dt=10", "/t/dt=2", "/u/dt=13"].map(of);
        assert_eq!((new, old), ([new[0]; 5], older));
        assert!(old != new[0] && other != new[0]);
    }
}
