//! What this node knows of one HDFS origin, and for how long it may believe that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use metrics::{counter, describe_counter, describe_gauge, gauge};
use ringcache_origin::{FileVersion, Origin, OriginPath};
use ringcache_protocol::status::TailerLag;

use super::key::{self, Key, Kind, Outcome, Value};
use super::recent_opens::RecentOpens;
use super::shards::Shards;
use super::watches::Watches;
use crate::config::Config;
use crate::metrics::Counter;

/// Of these two, an origin gets an even share among those that there are when it is added.
const WATCHES_BYTES: usize = 2 << 20;
const RECENT_OPENS_BYTES: usize = 1 << 20;
/// A longer path is asked about at each open.
pub(crate) const MAX_PATH_BYTES: usize = 2048;

pub(crate) struct OriginCache {
    pub origin: Arc<dyn Origin>,
    pub max_staleness: Duration,
    pub watches: Watches,
    pub recent_opens: RecentOpens,
    table: Shards,
    /// The table reflects every change that HDFS had acknowledged by then.
    current_as_of: ArcSwapOption<Instant>,
    hits: Counter,
}

impl OriginCache {
    /// It is one of `origins`.
    pub(super) fn new(origin: Arc<dyn Origin>, config: &Config, origins: usize) -> Self {
        Self {
            origin,
            max_staleness: config.max_staleness,
            watches: Watches::new(WATCHES_BYTES / origins),
            recent_opens: RecentOpens::new(RECENT_OPENS_BYTES / origins),
            table: Shards::new(config.metadata_bytes() / origins, config.permission_ttl),
            current_as_of: ArcSwapOption::empty(),
            hits: Counter::default(),
        }
    }

    pub(super) fn share_with(&self, config: &Config, origins: usize) {
        self.table.set_budget(config.metadata_bytes() / origins);
    }

    /// The origin's earlier answer, if it provably still stood a short while ago.
    pub fn get(&self, key: &Key) -> Option<Outcome> {
        // In this order: what a proof covers has left the table before the proof is seen.
        let outcome = self.is_current().then(|| self.table.get(key, Instant::now()))??;
        self.hits.add(1);
        Some(Outcome::clone(&outcome))
    }

    /// Asks the origin, and keeps the answer if every change to it will be heard of. A `fresh`
    /// answer also displaces all that it contradicts, without waiting for the event.
    pub async fn fetch(&self, key: Key, fresh: bool) -> Outcome {
        let key = Arc::new(key);
        let is_watched = self.is_current() && self.watch(&key).await;
        let (before, ticket) = {
            let (mut table, now) = (self.table.of(&key.path).write(), Instant::now());
            (table.get(&key, now), is_watched.then(|| table.reserve(&key, fresh, now)))
        };
        let outcome = key.fetch_from(&*self.origin).await;
        if let Ok(Value::Version(version)) = &outcome {
            self.recent_opens.add(key.clone(), version.id);
        }
        if before.map_or(fresh, |before| !key::agree(&before, &outcome)) {
            self.table.invalidate(&key.path, ticket.filter(|_| fresh));
        }
        if let Some(ticket) = ticket {
            self.table.of(&key.path).write().fill(&key, ticket, &outcome);
        }
        outcome
    }

    pub fn invalidate(&self, path: &OriginPath) {
        self.table.invalidate(path, None);
    }

    pub fn clear(&self) {
        self.table.clear();
    }

    /// Up to `limit` of the versions that are known at and below `path`, expired or not.
    pub fn versions_under(&self, path: &OriginPath, limit: usize) -> Vec<(Key, FileVersion)> {
        self.table.versions_under(path, limit)
    }

    pub fn current_as_of(&self) -> Option<Instant> {
        self.current_as_of.load().as_deref().copied()
    }

    pub fn set_current_as_of(&self, time: Option<Instant>) {
        self.current_as_of.store(time.map(Arc::new));
    }

    pub fn is_current(&self) -> bool {
        self.current_as_of().is_some_and(|as_of| as_of.elapsed() < self.max_staleness)
    }

    async fn watch(&self, Key { path, kind, .. }: &Key) -> bool {
        let parent = path.parent().filter(|_| !matches!(kind, Kind::Listing { .. }));
        path.is_own_name()
            && path.as_str().len() <= MAX_PATH_BYTES
            && self.watches.ensure(parent.as_ref().unwrap_or(path)).await
    }

    pub fn label(&self) -> [(&'static str, String); 1] {
        [("origin", self.origin.uri().into())]
    }

    pub fn lag(&self) -> TailerLag {
        let lag_seconds = self.current_as_of().map(|it| it.elapsed().as_secs_f64());
        TailerLag { origin: self.origin.uri().into(), current: self.is_current(), lag_seconds }
    }

    /// Its origin has gone. A gauge cannot be taken back, and a stale one would hold an alert.
    pub fn retire(&self) {
        for name in ["current", "bytes", "prefixes", "lag_seconds"] {
            gauge!(format!("ringcache_metadata_{name}"), &self.label()).set(f64::NAN);
        }
    }

    pub fn export_metrics(&self) {
        let (label, bytes) = (self.label(), self.table.bytes());
        for (name, help, value) in [
            ("current", "1 while a tailer is provably current", self.is_current().into()),
            ("bytes", "Memory that holds cached metadata", bytes),
            ("prefixes", "Directories registered with the tailer", self.watches.count()),
        ] {
            describe_gauge!(format!("ringcache_metadata_{name}"), help);
            gauge!(format!("ringcache_metadata_{name}"), &label).set(value as f64);
        }
        let lag = "ringcache_metadata_lag_seconds";
        describe_gauge!(lag, "Since a tailer last proved itself current; NaN while none has");
        gauge!(lag, &label).set(self.lag().lag_seconds.unwrap_or(f64::NAN));
        for (name, help) in [
            ("hits", "Opens, stats and listings answered without the origin"),
            ("events", "Events heard from tailers"),
            ("resyncs", "Times that all metadata was dropped as events were lost"),
            ("preloads", "Files loaded because they were closed or renamed"),
            ("skipped", "Events that freed or loaded no pages for lack of queue room"),
        ] {
            describe_counter!(format!("ringcache_metadata_{name}_total"), help);
            counter!(format!("ringcache_metadata_{name}_total"), &label).increment(0);
        }
        counter!("ringcache_metadata_hits_total", &label).absolute(self.hits.get());
    }
}
