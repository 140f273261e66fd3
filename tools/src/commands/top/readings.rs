//! Each node's totals, taken again and again, and the rates that follow from them.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use anyhow::Result;
use ringcache_client::{Client, Member, Status};
use ringcache_protocol::status::Totals;

/// More than any terminal has columns.
const KEPT_RATES: usize = 1000;

#[derive(Clone)]
pub struct Reading {
    at: Instant,
    pub nodes: Vec<Status>,
    /// With why each did not answer.
    pub silent: Vec<(Member, String)>,
    pub totals: Totals,
}

impl Reading {
    /// It fails only if no node answers.
    pub async fn take(client: &Client) -> Result<Self> {
        let (mut nodes, mut silent) = (Vec::new(), Vec::new());
        for (member, outcome) in
            client.on_each_node(|node| async move { node.status().await }).await
        {
            match outcome {
                Ok(status) => nodes.push(status),
                Err(error) => silent.push((member, error.to_string())),
            }
        }
        if nodes.is_empty() {
            anyhow::bail!(silent.pop().map_or("no node is up".into(), |(_, cause)| cause));
        }
        Ok(Self { at: Instant::now(), totals: Totals::of(&nodes), nodes, silent })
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
        self.throughput.push_front(self.rate(served) as u64);
        self.throughput.truncate(KEPT_RATES);
    }

    /// A total's growth in a second, over all nodes. One that is new, or has begun again, adds 0.
    pub fn rate(&self, total: impl Fn(&Status) -> u64) -> f64 {
        let growth = self.pairs().map(|(was, is)| total(is).saturating_sub(total(was)));
        self.per_second(growth.fold(0, u64::saturating_add))
    }

    /// The bytes read of each table in a second.
    pub fn table_rates(&self) -> HashMap<&str, f64> {
        let mut rates = HashMap::new();
        for (was, is) in self.pairs() {
            let was: HashMap<_, _> = was.tables.iter().map(|it| (&it.location, it)).collect();
            for table in &is.tables {
                let Some(was) = was.get(&table.location) else { continue };
                *rates.entry(&*table.location).or_default() +=
                    self.per_second(table.read_bytes().saturating_sub(was.read_bytes()));
            }
        }
        rates
    }

    fn pairs(&self) -> impl Iterator<Item = (&Status, &Status)> {
        let earlier = |id| self.before.nodes.iter().find(|it| it.node_id == id);
        self.latest.nodes.iter().filter_map(move |node| Some((earlier(&*node.node_id)?, node)))
    }

    fn per_second(&self, growth: u64) -> f64 {
        let seconds = (self.latest.at - self.before.at).as_secs_f64();
        if growth == 0 { 0.0 } else { growth as f64 / seconds }
    }
}

pub fn served(status: &Status) -> u64 {
    status.read_bytes.values().fold(0, |sum, bytes| sum.saturating_add(*bytes))
}
