//! What a node says about itself. Releases add keys, and readers ignore those they do not know.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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
    /// Why the disk is out.
    pub problem: Option<String>,
    pub direct_io: bool,
    pub capacity_bytes: u64,
    pub used_bytes: u64,
    pub pages: u64,
    pub errors: u64,
}
