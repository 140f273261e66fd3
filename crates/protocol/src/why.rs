//! The messages behind [`FEATURE_WHY`]: what is cached of a table, and why the rest was missed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::wire::records;
use crate::{Entry, Target, VersionId};

/// Missed, Why, ListVersions and Probe.
pub const FEATURE_WHY: u64 = 512;
/// In one [`Probe`].
pub const MAX_PROBED_PARTS: u64 = 1 << 21;

records! {
    /// What a client read of one file without any node.
    pub struct Missed {
        pub target: Target,
        /// As in a [`Report`](crate::Report).
        pub cause: String,
        pub bytes: u64,
    }

    /// A page of a folder's listing, or a file alone, and where the rules place that folder.
    pub struct Versions {
        pub table: String,
        pub partition: String,
        /// A folder has no version, nor has a file that cannot be cached.
        pub entries: Vec<VersionedEntry>,
        pub more: bool,
    }

    pub struct VersionedEntry {
        pub entry: Entry,
        pub version: Option<VersionId>,
    }

    /// Asks, for each part of each file, whether one page of it is cached. The reply has a bit for each.
    pub struct Probe {
        pub part_bytes: u64,
        pub files: Vec<ProbedFile>,
    }

    #[derive(Copy)]
    pub struct ProbedFile {
        pub version: VersionId,
        pub length: u64,
    }
}

impl ProbedFile {
    /// `part_bytes` is not 0.
    pub fn parts(self, part_bytes: u64) -> impl Iterator<Item = Range<u64>> {
        let starts = (0..self.length.div_ceil(part_bytes)).map(move |part| part * part_bytes);
        starts.map(move |start| start..start.saturating_add(part_bytes).min(self.length))
    }
}

/// Why bytes did not come from the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    FirstRead,
    Evicted,
    Changed,
    NotAdmitted,
    Expired,
    Purged,
    Quota,
    Rule,
    BeingWritten,
    OutsideOrigins,
    Fallback,
    #[serde(other)]
    Unknown,
}

impl Cause {
    /// In the order of their numbers.
    pub const ALL: [Self; 12] = [
        Self::FirstRead,
        Self::Evicted,
        Self::Changed,
        Self::NotAdmitted,
        Self::Expired,
        Self::Purged,
        Self::Quota,
        Self::Rule,
        Self::BeingWritten,
        Self::OutsideOrigins,
        Self::Fallback,
        Self::Unknown,
    ];
}

/// A node's answer to Why, as JSON. It counts from the node's start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    /// The node follows one page in so many. Past 1, the split among causes is an estimate.
    pub sampling: u64,
    /// Missed bytes, of any table, whose counts it had no room for.
    pub forgotten_bytes: u64,
    /// The path lies within a table, some of whose folders it counts only as a sum.
    pub has_merged_folders: bool,
    pub partitions: Vec<PartitionReads>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionReads {
    pub table: String,
    /// Relative to the table. Empty for what lies in no partition.
    pub partition: String,
    #[serde(flatten)]
    pub reads: Reads,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reads {
    pub hit_bytes: u64,
    pub causes: Vec<MissedBytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MissedBytes {
    pub cause: Cause,
    /// The rule, or the cause that a client gave. It may be empty.
    pub detail: String,
    pub bytes: u64,
}

impl Reads {
    pub fn missed_bytes(&self) -> u64 {
        self.causes.iter().fold(0, |sum, it| sum.saturating_add(it.bytes))
    }

    /// Keeps the largest first.
    pub fn add_missed(&mut self, cause: Cause, detail: &str, bytes: u64) {
        match self.causes.iter_mut().find(|it| it.cause == cause && it.detail == detail) {
            Some(known) => known.bytes = known.bytes.saturating_add(bytes),
            None if bytes == 0 => return,
            None => self.causes.push(MissedBytes { cause, detail: detail.into(), bytes }),
        }
        self.causes.sort_by_key(|it| (std::cmp::Reverse(it.bytes), it.cause));
    }

    pub fn add(&mut self, more: &Self) {
        self.hit_bytes = self.hit_bytes.saturating_add(more.hit_bytes);
        more.causes.iter().for_each(|it| self.add_missed(it.cause, &it.detail, it.bytes));
    }
}
