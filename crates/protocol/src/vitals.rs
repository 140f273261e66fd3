//! More keys of the status document, beside those of [`Status`](crate::status::Status).

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vitals {
    /// Over the last minute. `None` if there were no such requests.
    pub read_latency: Option<Latency>,
    pub open_latency: Option<Latency>,
    /// The allocator's sizes, smallest first.
    pub segments: Vec<Segments>,
    /// One for each origin that a tailer is to vouch for.
    pub tailers: Vec<TailerLag>,
}

/// Estimated from a histogram's buckets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Latency {
    pub per_second: f64,
    pub p50_seconds: f64,
    pub p99_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Segments {
    pub bytes: u64,
    pub in_use: u64,
    pub free: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TailerLag {
    pub origin: String,
    /// Whether opens may skip the NameNode.
    pub current: bool,
    /// Since a tailer last proved itself current. `None` if no proof stands.
    pub lag_seconds: Option<f64>,
}
