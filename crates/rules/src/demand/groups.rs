//! What the cache's policy learns apart: each table's newest partitions, and its older ones. So a
//! backfill is not taken for the table's daily reads.

use arc_swap::ArcSwap;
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
const SHARDS: usize = 64;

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
        let key = tells_time(partition).then(|| PartitionKey::new(partition));
        group_of(table, key.map_or(0, |key| self.meet(table, key, MAX_TABLES)))
    }

    /// The partition's rank, and whether it is one of the newest for the first time.
    fn rank(&self, table: TableId, key: PartitionKey) -> (usize, bool) {
        let newest = self.0.get(&table).map_or(&[][..], Vec::as_slice);
        let newer = newest.partition_point(|known| *known > key);
        (newer + 1, newer < NEW_PARTITIONS && newest.get(newer) != Some(&key))
    }

    fn meet(&mut self, table: TableId, key: PartitionKey, max_tables: usize) -> usize {
        if self.0.len() >= max_tables && !self.0.contains_key(&table) {
            self.0.clear();
        }
        let (rank, is_new) = self.rank(table, key);
        if is_new {
            let newest = self.0.entry(table).or_default();
            newest.insert(rank - 1, key);
            newest.truncate(NEW_PARTITIONS);
        }
        rank
    }
}

/// [`Groups`] for all cores. An open writes nothing, unless it is the first of a new partition.
pub struct SharedGroups([ArcSwap<Groups>; SHARDS]);

impl Default for SharedGroups {
    fn default() -> Self {
        Self(std::array::from_fn(|_| ArcSwap::default()))
    }
}

impl SharedGroups {
    /// For a file that is opened.
    pub fn of(&self, Location { table, partition }: Location<'_>) -> Group {
        let table = TableId::of(table);
        if !tells_time(partition) {
            return group_of(table, 0);
        }
        let (shard, key) = (&self.0[shard_of(table)], PartitionKey::new(partition));
        let (rank, is_new) = shard.load().rank(table, key);
        if is_new {
            shard.rcu(|groups| {
                let mut groups = Groups::clone(groups);
                groups.meet(table, key, MAX_TABLES / SHARDS);
                groups
            });
        }
        group_of(table, rank)
    }

    pub fn save(&self) -> Groups {
        Groups(self.0.iter().flat_map(|shard| shard.load().0.clone()).collect())
    }

    pub fn restore(&self, saved: Groups) {
        let mut shards = vec![Groups::default(); SHARDS];
        for (table, newest) in saved.0 {
            shards[shard_of(table)].0.insert(table, newest);
        }
        self.0.iter().zip(shards).for_each(|(shard, groups)| shard.store(groups.into()));
    }
}

fn shard_of(table: TableId) -> usize {
    table.0 as usize % SHARDS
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

    #[test]
    fn threads_that_meet_partitions_at_once_agree_on_the_newest() {
        let (shared, mut alone) = (SharedGroups::default(), Groups::default());
        let folders: Vec<_> = (0..4000).map(|n| format!("/t{}/dt={}", n % 200, n / 200)).collect();
        std::thread::scope(|scope| {
            for part in folders.chunks(1000) {
                scope.spawn(|| part.iter().for_each(|it| _ = shared.of(Location::guess(it))));
            }
        });
        folders.iter().for_each(|it| _ = alone.of(Location::guess(it)));
        let restored = SharedGroups::default();
        restored.restore(shared.save());
        assert_eq!(restored.save().0, alone.0);
        for location in folders.iter().map(|it| Location::guess(it)) {
            assert_eq!(restored.of(location), alone.of(location));
        }
    }
}
