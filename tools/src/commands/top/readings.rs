//! A node's totals, taken again and again, and the rates that follow from them.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;
use ringcache_client::{Client, Status};

/// More than any terminal has columns.
const KEPT_RATES: usize = 1000;

#[derive(Clone)]
pub struct Reading {
    pub at: Instant,
    pub status: Status,
}

impl Reading {
    pub async fn take(client: &Client) -> Result<Self> {
        let status = client.status().await?;
        Ok(Self { at: Instant::now(), status })
    }
}

pub struct Readings {
    before: Reading,
    pub latest: Reading,
    /// Bytes served in a second, newest first.
    pub throughput: VecDeque<u64>,
    /// Why there is no newer reading.
    pub problem: Option<String>,
}

impl Readings {
    pub fn new(first: Reading) -> Self {
        Self { before: first.clone(), latest: first, throughput: VecDeque::new(), problem: None }
    }

    pub fn add(&mut self, reading: Reading) {
        self.before = std::mem::replace(&mut self.latest, reading);
        self.problem = None;
        // Another node of the list has answered, whose totals are its own.
        if self.before.status.node_id != self.latest.status.node_id {
            *self = Self::new(self.latest.clone());
        }
        self.throughput.push_front(self.rate(|status| Some(served(status))) as u64);
        self.throughput.truncate(KEPT_RATES);
    }

    /// A total's growth in a second. It is 0 if the total is new, or has begun again.
    pub fn rate(&self, total: impl Fn(&Status) -> Option<u64>) -> f64 {
        let totals = total(&self.latest.status).zip(total(&self.before.status));
        match totals.map_or(0, |(latest, before)| latest.saturating_sub(before)) {
            0 => 0.0,
            growth => growth as f64 / (self.latest.at - self.before.at).as_secs_f64(),
        }
    }
}

pub fn served(status: &Status) -> u64 {
    status.read_bytes.values().fold(0, |sum, bytes| sum.saturating_add(*bytes))
}
