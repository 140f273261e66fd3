//! The directories that one origin has registered with its tailer. None is ever taken back; as
//! they grow in number, new ones are cut shorter, down to the origin's root.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_client::{Code, Prefixes};
use ringcache_origin::OriginPath;

/// Warehouse, database, table.
const TABLE_DEPTH: usize = 3;
/// What a prefix takes besides its text, here and in the watcher.
const PREFIX_BYTES: usize = 128;
/// An open waits no longer for the tailer. Its answer is then not kept.
const TIMEOUT: Duration = Duration::from_millis(100);

pub(crate) struct Watches {
    /// Set once a tailer has answered.
    pub prefixes: OnceLock<Prefixes>,
    offered: Mutex<Offered>,
    budget_bytes: usize,
}

#[derive(Default)]
struct Offered {
    /// Whether the tailer has confirmed each.
    prefixes: HashMap<String, bool>,
    confirmed: usize,
    bytes: usize,
}

impl Watches {
    pub fn new(budget_bytes: usize) -> Self {
        Self { prefixes: OnceLock::new(), offered: Mutex::default(), budget_bytes }
    }

    pub fn count(&self) -> usize {
        self.offered.lock().confirmed
    }

    /// True if every change from now on, at, below or above `directory`, will be heard of.
    pub async fn ensure(&self, directory: &OriginPath) -> bool {
        let Some(prefixes) = self.prefixes.get() else { return false };
        let Some(prefix) = self.offered.lock().offer(directory, self.budget_bytes) else {
            return true;
        };
        match tokio::time::timeout(TIMEOUT, prefixes.add(&prefix)).await {
            Ok(Ok(())) => {
                let mut offered = self.offered.lock();
                offered.confirmed +=
                    usize::from(offered.prefixes.insert(prefix, true) != Some(true));
                return true;
            }
            // The root takes the least room there.
            Ok(Err(error)) if error.code() == Some(Code::LimitExceeded) => {
                self.offered.lock().bytes = self.budget_bytes;
            }
            _ => {}
        }
        false
    }
}

impl Offered {
    /// The prefix to register, unless a confirmed one covers the directory.
    fn offer(&mut self, directory: &OriginPath, budget_bytes: usize) -> Option<String> {
        let upwards = ancestors(directory.as_prefix());
        let upwards: Vec<_> = upwards.map(|it| if it.is_empty() { "/" } else { it }).collect();
        if upwards.iter().any(|prefix| self.prefixes.get(*prefix) == Some(&true)) {
            return None;
        }
        let depth = match self.bytes {
            bytes if bytes < budget_bytes / 2 => usize::MAX,
            bytes if bytes < budget_bytes => TABLE_DEPTH,
            _ => 0,
        };
        let prefix = upwards[(upwards.len() - 1).saturating_sub(depth)].to_owned();
        if self.prefixes.insert(prefix.clone(), false).is_none() {
            self.bytes += PREFIX_BYTES + 2 * prefix.len();
        }
        Some(prefix)
    }
}

/// `path` and all that precedes each of its slashes, longest first.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    [path].into_iter().chain(path.rmatch_indices('/').map(|(slash, _)| &path[..slash]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_widen_to_tables_and_then_to_the_root_as_room_runs_out() {
        let mut offered = Offered::default();
        let mut depths: Vec<_> = (0..1000)
            .filter_map(|number| {
                let directory = OriginPath::parse(&format!("/w/db/t{number}/day=1")).unwrap();
                let prefix = offered.offer(&directory, 10_000)?;
                offered.prefixes.insert(prefix.clone(), true);
                Some(prefix.split('/').filter(|name| !name.is_empty()).count())
            })
            .collect();
        assert!(depths.len() < 100);
        depths.dedup();
        assert_eq!(depths, [4, 3, 0]);
    }
}
