//! One origin's table, split by path so that cores seldom meet at a lock. A change reaches every
//! shard before the tailer's proof of it is believed, so they need not change in one step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::RwLock;
use ringcache_origin::{FileVersion, OriginPath};

use super::key::{Key, Outcome, Value};
use super::table::{Table, Ticket};

/// A shard has room for several full listings.
const MIN_SHARD_BYTES: usize = 1 << 20;
const MAX_SHARDS: usize = 64;

pub(super) struct Shards(Box<[CachePadded<RwLock<Table>>]>);

impl Shards {
    pub fn new(budget_bytes: usize, ttl: Duration) -> Self {
        let count = (budget_bytes / MIN_SHARD_BYTES).clamp(1, MAX_SHARDS);
        Self(
            (0..count).map(|_| RwLock::new(Table::new(budget_bytes / count, ttl)).into()).collect(),
        )
    }

    pub fn set_budget(&self, bytes: usize) {
        self.0.iter().for_each(|shard| shard.write().set_budget(bytes / self.0.len()));
    }

    /// The shard with all the keys about this path.
    pub fn of(&self, path: &OriginPath) -> &RwLock<Table> {
        &self.0[xxhash_rust::xxh3::xxh3_64(path.as_str().as_bytes()) as usize % self.0.len()]
    }

    pub fn get(&self, key: &Key, now: Instant) -> Option<Arc<Outcome>> {
        self.of(&key.path).read().get(key, now)
    }

    /// `spared` is a ticket for a key about `path`.
    pub fn invalidate(&self, path: &OriginPath, spared: Option<Ticket>) {
        let own = self.of(path);
        for shard in &self.0 {
            let spared = spared.filter(|_| std::ptr::eq(own, &**shard));
            let is_affected = shard.read().stale(path, spared).next().is_some();
            if is_affected {
                shard.write().invalidate(path, spared);
            }
        }
    }

    pub fn clear(&self) {
        for shard in &self.0 {
            let old = shard.write().clear();
            drop(old);
        }
    }

    /// Up to `limit` of the versions that are known at and below `path`, expired or not.
    pub fn versions_under(&self, path: &OriginPath, limit: usize) -> Vec<(Key, FileVersion)> {
        let mut found = Vec::new();
        for shard in &self.0 {
            let table = shard.read();
            let versions = table.values_under(path).filter_map(|(key, outcome)| match outcome {
                Ok(Value::Version(version)) => Some((key.clone(), version.clone())),
                _ => None,
            });
            found.extend(versions.take(limit - found.len()));
        }
        found
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|shard| shard.read().bytes).sum()
    }
}

#[cfg(test)]
mod tests {
    use ringcache_origin::{Error, ErrorKind};

    use super::*;
    use crate::metadata::key::Kind;

    fn key(text: &str) -> Arc<Key> {
        let path = OriginPath::parse(text).unwrap();
        Arc::new(Key { path, user: "ana".into(), kind: Kind::Status })
    }

    fn learn(shards: &Shards, key: &Arc<Key>, now: Instant) -> Ticket {
        let mut table = shards.of(&key.path).write();
        let ticket = table.reserve(key, false, now);
        table.fill(key, ticket, &Err(Error::new(ErrorKind::NotFound, "no")));
        ticket
    }

    #[test]
    fn a_change_reaches_every_shard_and_spares_only_the_tickets_own_slot() {
        let (shards, now) = (Shards::new(64 << 20, Duration::from_secs(60)), Instant::now());
        let (tree, other) = (key("/w/t"), key("/w/u"));
        // The first in its shard, so a file in each of the others has the same number.
        let spared = learn(&shards, &tree, now);
        let files: Vec<_> = (0..1000).map(|number| key(&format!("/w/t/{number}"))).collect();
        files.iter().chain([&other]).for_each(|key| _ = learn(&shards, key, now));
        assert!(shards.0.iter().all(|shard| shard.read().bytes > 0));

        shards.invalidate(&tree.path, Some(spared));
        assert!(files.iter().all(|file| shards.get(file, now).is_none()));
        assert!(shards.get(&tree, now).is_some() && shards.get(&other, now).is_some());
        shards.set_budget(0);
        assert_eq!(shards.bytes(), 0);
    }
}
