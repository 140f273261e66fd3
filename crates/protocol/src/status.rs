//! What a node says about itself. Releases add keys, and readers ignore those they do not know.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

/// The location of a table that stands for all those that are not listed.
pub const OTHER_TABLES: &str = "(other)";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub node_id: String,
    pub version: String,
    pub uptime_seconds: u64,
    /// `io_uring` or `pread`.
    pub io: String,
    pub cores: usize,
    pub page_bytes: u64,
    pub origins: Vec<String>,
    pub connections: u64,
    /// The server process's user and system time.
    pub cpu_seconds: f64,
    /// Bytes sent to readers, by source.
    pub read_bytes: BTreeMap<String, u64>,
    pub origin_bytes: u64,
    pub disk_written_bytes: u64,
    pub checksum_failures: u64,
    pub memory: Memory,
    pub disks: Vec<Disk>,
    pub rules: Rules,
    /// Over all tables.
    pub shadow: Shadow,
    pub shadow_window_seconds: u64,
    /// The most read first. The last may be `(other)`, for all the rest.
    pub tables: Vec<Table>,
    /// `None` on a node that stands alone.
    pub cluster: Option<Cluster>,
    /// `None` on a node without a credentials file.
    pub credentials: Option<Credentials>,
    /// Over the last minute. `None` if there were no such requests.
    pub read_latency: Option<Latency>,
    pub open_latency: Option<Latency>,
    /// The allocator's sizes, smallest first.
    pub segments: Vec<Segments>,
    /// One for each origin that has a tailer.
    pub tailers: Vec<TailerLag>,
    pub shared_memory: SharedMemory,
    pub unidentified: Unidentified,
    /// Whether tables, and other names that only admins see, were left out.
    pub redacted: bool,
}

impl Status {
    /// What an operator should look into, in words.
    pub fn problems(&self) -> Vec<String> {
        let disks = self.disks.iter().filter(|disk| !disk.healthy);
        let mut problems = Vec::from_iter(disks.map(|it| format!("disk {} is out", it.directory)));
        problems.extend(self.cluster.as_ref().and_then(|cluster| cluster.problem.clone()));
        problems.extend(self.rules.problem.iter().map(|it| format!("rules not reloaded: {it}")));
        problems.extend(self.credentials.as_ref().and_then(|file| file.warning()));
        problems
    }
}

/// The sums over some nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub capacity_bytes: u64,
    pub used_bytes: u64,
    pub read_bytes: BTreeMap<String, u64>,
    pub origin_bytes: u64,
    /// In the order of a status, and with no predictions.
    pub tables: Vec<Table>,
}

impl Totals {
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a Status>) -> Self {
        let mut totals = Self::default();
        nodes.into_iter().for_each(|node| totals.add(node));
        totals
    }

    pub fn add(&mut self, node: &Status) {
        self.capacity_bytes += node.disks.iter().map(|it| it.capacity_bytes).sum::<u64>();
        self.used_bytes += node.disks.iter().map(|it| it.used_bytes).sum::<u64>();
        self.origin_bytes += node.origin_bytes;
        for (source, bytes) in &node.read_bytes {
            *self.read_bytes.entry(source.clone()).or_default() += bytes;
        }
        let mut more: HashMap<_, _> = node.tables.iter().map(|it| (&*it.location, it)).collect();
        for table in &mut self.tables {
            more.remove(&*table.location).into_iter().for_each(|more| table.add(more));
        }
        self.tables.extend(more.into_values().map(|it| Table::sum(&it.location, [it])));
        Table::sort(&mut self.tables);
    }

    pub fn hit_bytes(&self) -> u64 {
        ["memory", "disk"].iter().filter_map(|source| self.read_bytes.get(*source)).sum()
    }
}

/// Readers that the node turned away since it could not tell that they are who they say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unidentified {
    pub refusals: u64,
    /// The latest hundred, for admins.
    pub users: Vec<UnidentifiedUser>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnidentifiedUser {
    /// The name that it gave, or where it called from if it was refused before it gave one.
    pub user: String,
    pub reason: String,
    pub refusals: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedMemory {
    /// Why no client gets any.
    pub problem: Option<String>,
    pub shares_arena: bool,
    /// Connections that read through it. The others read through their sockets.
    pub windows: u64,
    pub max_windows: u64,
    /// Of all bytes sent to readers.
    pub sent_bytes: u64,
    /// Why the last connection that asked for it in vain stayed on its socket.
    pub last_refusal: Option<String>,
}

/// The answer to a reload: keys of the configuration file that differ from what the node runs with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reloaded {
    pub applied: Vec<String>,
    pub needs_restart: Vec<String>,
}

/// Estimated from a histogram's buckets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    pub per_second: f64,
    pub p50_seconds: f64,
    pub p99_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Segments {
    pub bytes: u64,
    pub in_use: u64,
    pub free: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TailerLag {
    pub origin: String,
    /// Whether opens may skip the NameNode.
    pub current: bool,
    /// Since a tailer last proved itself current. `None` if no proof stands.
    pub lag_seconds: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Credentials {
    /// Why the file cannot be used.
    pub problem: Option<String>,
    /// Whether the last good copy has ceased to stand in for it, so that it grants nothing.
    pub expired: bool,
}

impl Credentials {
    /// The problem and what follows from it.
    pub fn warning(&self) -> Option<String> {
        let effect = if self.expired { "grants nothing" } else { "is about to grant nothing" };
        Some(format!("the credentials file is unusable, and {effect}: {}", self.problem.as_ref()?))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    /// Where its members come from.
    pub source: String,
    /// Why the ring is frozen, or a node is not on it.
    pub problem: Option<String>,
    pub stripe_bytes: u64,
    pub replicas: u16,
    pub members: Vec<crate::cluster::Member>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub arena_bytes: u64,
    pub used_bytes: u64,
    /// The part of `used_bytes` that holds cached pages.
    pub cached_bytes: u64,
    /// The disk index, which lives outside the arena.
    pub index_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disk {
    pub directory: String,
    pub healthy: bool,
    /// Why the disk is offline.
    pub problem: Option<String>,
    pub direct_io: bool,
    pub capacity_bytes: u64,
    pub used_bytes: u64,
    pub pages: u64,
    pub errors: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub source: Option<String>,
    /// `on`, `auto`, `observe` or `off`.
    pub mode: String,
    pub summary: String,
    /// Rule sets made active since the start.
    pub loads: u64,
    /// Why the active set may not be the source's.
    pub problem: Option<String>,
    /// The most used first.
    pub quotas: Vec<Quota>,
    /// The first of the tables and allowed prefixes that do not exist, and how many there are.
    pub missing: Vec<String>,
    pub missing_count: u64,
    /// The largest first.
    pub pins: Vec<Pin>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pin {
    /// `/` for a caller who may not see it.
    pub prefix: String,
    pub disk_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub prefix: String,
    pub quota_bytes: u64,
    pub used_bytes: u64,
}

/// The reads within the shadow cache's window.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shadow {
    pub read_bytes: u64,
    pub working_set_bytes: u64,
    /// How many uses of pages the predictions rest on.
    pub samples: u64,
    pub predictions: Vec<Prediction>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Prediction {
    pub capacity_bytes: u64,
    pub byte_hit_rate: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    pub location: String,
    /// Of pages that an earlier use had fetched.
    pub hit_bytes: u64,
    pub miss_bytes: u64,
    /// Read without the cache, because of the rules.
    pub passed_bytes: u64,
    /// Hit and missed, less all that the cache fetched. Negative if it fetched more than was read.
    pub saved_bytes: i64,
    pub disk_bytes: u64,
    pub shadow: Shadow,
}

impl Table {
    /// It has no predictions, which do not add up.
    pub fn sum<'a>(location: &str, tables: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self { location: location.into(), ..Self::default() };
        tables.into_iter().for_each(|table| sum.add(table));
        sum
    }

    /// The most read first, and the rest's sum last.
    pub fn sort(tables: &mut [Self]) {
        let rank = |it: &Self| {
            (it.location == OTHER_TABLES, Reverse((it.shadow.read_bytes, it.disk_bytes)))
        };
        tables.sort_by(|a, b| (rank(a), &a.location).cmp(&(rank(b), &b.location)));
    }

    pub fn read_bytes(&self) -> u64 {
        self.hit_bytes.saturating_add(self.miss_bytes).saturating_add(self.passed_bytes)
    }

    fn add(&mut self, more: &Self) {
        self.saved_bytes = self.saved_bytes.saturating_add(more.saved_bytes);
        for (sum, more) in [
            (&mut self.hit_bytes, more.hit_bytes),
            (&mut self.miss_bytes, more.miss_bytes),
            (&mut self.passed_bytes, more.passed_bytes),
            (&mut self.disk_bytes, more.disk_bytes),
            (&mut self.shadow.read_bytes, more.shadow.read_bytes),
            (&mut self.shadow.working_set_bytes, more.shadow.working_set_bytes),
        ] {
            *sum = sum.saturating_add(more);
        }
    }
}
