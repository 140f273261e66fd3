//! One watcher's prefixes, kept as hashes so that a long path costs no more than a short one.
//! A collision can only let an extra event through.

use std::sync::Arc;

use hashbrown::HashSet;
use metrics::gauge;
use ringcache_protocol::Event;
use tokio::sync::Semaphore;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) struct Filter {
    watched: HashSet<u64>,
    /// The directories above those.
    above: HashSet<u64>,
    /// A permit for each hash, shared by all filters.
    room: Arc<Semaphore>,
}

impl Filter {
    pub fn new(room: Arc<Semaphore>) -> Self {
        Self { watched: HashSet::new(), above: HashSet::new(), room }
    }

    /// False if the tailer has no room for it.
    pub fn add(&mut self, prefix: &str) -> bool {
        let mut hashes: Vec<_> = ancestor_hashes(prefix).collect();
        if hashes.iter().any(|hash| self.watched.contains(hash)) {
            return true;
        }
        let own = hashes.pop().expect("the root at least");
        hashes.retain(|hash| !self.above.contains(hash));
        let Ok(permits) = self.room.try_acquire_many(hashes.len() as u32 + 1) else { return false };
        permits.forget();
        let before = self.len();
        self.above.extend(hashes);
        self.watched.insert(own);
        gauge!("ringcache_tailer_watched_paths").increment((self.len() - before) as f64);
        true
    }

    pub fn matches(&self, event: &Event) -> bool {
        event.paths().any(|path| {
            for hash in ancestor_hashes(path) {
                if self.watched.contains(&hash) {
                    return true;
                }
                if !self.above.contains(&hash) {
                    return false;
                }
            }
            event.kind.reaches_below()
        })
    }

    fn len(&self) -> usize {
        self.watched.len() + self.above.len()
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        self.room.add_permits(self.len());
        gauge!("ringcache_tailer_watched_paths").decrement(self.len() as f64);
    }
}

/// The hashes of the root, of each directory on the way, and of the path itself.
fn ancestor_hashes(path: &str) -> impl Iterator<Item = u64> {
    let names = path.split('/').filter(|name| !name.is_empty());
    [""].into_iter().chain(names).scan(0, |hash, name| {
        *hash = xxh3_64_with_seed(name.as_bytes(), *hash);
        Some(*hash)
    })
}

#[cfg(test)]
mod tests {
    use ringcache_protocol::EventKind::{self, Close, Delete, Permission, Rename, Times};
    use ringcache_protocol::TxId;

    use super::*;

    fn event(kind: EventKind, path: &str, to: Option<&str>) -> Event {
        let (path, to) = (path.into(), to.map(Into::into));
        Event { txid: TxId(1), kind, path, to, length: None, creates_directory: false }
    }

    #[test]
    fn a_prefix_hears_of_its_tree_and_of_what_its_parents_pass_down() {
        let mut filter = Filter::new(Arc::new(Semaphore::new(100)));
        assert!(filter.add("/w/ads"));
        for (kind, path, to, matched) in [
            (Close, "/w/ads", None, true),
            (Close, "/w/ads/day=1/f", None, true),
            (Close, "/w/ads2/f", None, false),
            (Close, "/ads/w", None, false),
            (Delete, "/w", None, true),
            (Delete, "/w/other", None, false),
            (Permission, "/", None, true),
            (Times, "/w", None, false),
            (Rename, "/tmp/f", Some("/w/ads/f"), true),
            (Rename, "/new", Some("/w"), true),
            (Rename, "/w", Some("/old"), true),
            (Rename, "/a", Some("/b"), false),
        ] {
            assert_eq!(filter.matches(&event(kind, path, to)), matched, "{kind:?} {path}");
        }
    }

    #[test]
    fn filters_share_a_limit_and_give_their_room_back() {
        let room = Arc::new(Semaphore::new(4));
        let (mut first, mut second) = (Filter::new(room.clone()), Filter::new(room));
        assert!(first.add("/a/b") && first.add("/a/c") && first.add("/a/c/covered"));
        assert!(!second.add("/a/b"));
        drop(first);
        assert!(second.add("/a/b"));
    }
}
