//! What this node knows of one HDFS origin, and for how long it may believe that.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use metrics::{counter, describe_counter, describe_gauge, gauge};
use parking_lot::RwLock;
use ringcache_origin::{FileVersion, Origin, OriginPath};
use ringcache_protocol::status::TailerLag;

use super::key::{self, Key, Kind, Outcome, Value};
use super::recent_opens::RecentOpens;
use super::table::Table;
use super::watches::Watches;
use crate::config::Config;

/// These three are shared out among the origins.
const TABLE_BYTES: usize = 16 << 20;
const WATCHES_BYTES: usize = 2 << 20;
const RECENT_OPENS_BYTES: usize = 1 << 20;
/// A longer path is asked about at each open.
pub(crate) const MAX_PATH_BYTES: usize = 2048;

pub(crate) struct OriginCache {
    pub origin: Arc<dyn Origin>,
    pub max_staleness: Duration,
    pub watches: Watches,
    pub recent_opens: RecentOpens,
    known: RwLock<Known>,
    hits: AtomicU64,
}

struct Known {
    table: Table,
    /// The table reflects every change that HDFS had acknowledged by then.
    current_as_of: Option<Instant>,
}

impl OriginCache {
    /// It is one of `origins`.
    pub(super) fn new(origin: Arc<dyn Origin>, config: &Config, origins: usize) -> Self {
        let table = Table::new(TABLE_BYTES / origins, config.permission_ttl);
        Self {
            origin,
            max_staleness: config.max_staleness,
            watches: Watches::new(WATCHES_BYTES / origins),
            recent_opens: RecentOpens::new(RECENT_OPENS_BYTES / origins),
            known: RwLock::new(Known { table, current_as_of: None }),
            hits: AtomicU64::new(0),
        }
    }

    /// The origin's earlier answer, if it provably still stood a short while ago.
    pub fn get(&self, key: &Key) -> Option<Outcome> {
        let known = self.known.read();
        let now = Instant::now();
        let outcome = self.is_fresh(&known, now).then(|| known.table.get(key, now))??;
        drop(known);
        self.hits.fetch_add(1, Relaxed);
        Some(Outcome::clone(&outcome))
    }

    /// Asks the origin, and keeps the answer if every change to it will be heard of. A `fresh`
    /// answer also displaces all that it contradicts, without waiting for the event.
    pub async fn fetch(&self, key: Key, fresh: bool) -> Outcome {
        let key = Arc::new(key);
        let is_watched = self.is_current() && self.watch(&key).await;
        let (before, ticket) = {
            let (table, now) = (&mut self.known.write().table, Instant::now());
            (table.get(&key, now), is_watched.then(|| table.reserve(&key, fresh, now)))
        };
        let outcome = key.fetch_from(&*self.origin).await;
        if let Ok(Value::Version(version)) = &outcome {
            self.recent_opens.add(key.clone(), version.id);
        }
        let table = &mut self.known.write().table;
        if before.map_or(fresh, |before| !key::agree(&before, &outcome)) {
            table.invalidate(&key.path, ticket.filter(|_| fresh));
        }
        if let Some(ticket) = ticket {
            table.fill(&key, ticket, &outcome);
        }
        outcome
    }

    pub fn invalidate(&self, path: &OriginPath) {
        self.known.write().table.invalidate(path, None);
    }

    pub fn clear(&self) {
        let old = self.known.write().table.clear();
        drop(old);
    }

    /// Up to `limit` of the versions that are known at and below `path`, expired or not.
    pub fn versions_under(&self, path: &OriginPath, limit: usize) -> Vec<(Key, FileVersion)> {
        let table = &self.known.read().table;
        let versions = table.values_under(path).filter_map(|(key, outcome)| match outcome {
            Ok(Value::Version(version)) => Some((key.clone(), version.clone())),
            _ => None,
        });
        versions.take(limit).collect()
    }

    pub fn current_as_of(&self) -> Option<Instant> {
        self.known.read().current_as_of
    }

    pub fn set_current_as_of(&self, time: Option<Instant>) {
        self.known.write().current_as_of = time;
    }

    pub fn is_current(&self) -> bool {
        self.is_fresh(&self.known.read(), Instant::now())
    }

    fn is_fresh(&self, known: &Known, now: Instant) -> bool {
        known.current_as_of.is_some_and(|as_of| now < as_of + self.max_staleness)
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

    pub fn export_metrics(&self) {
        let (label, bytes) = (self.label(), self.known.read().table.bytes);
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
        counter!("ringcache_metadata_hits_total", &label).absolute(self.hits.load(Relaxed));
    }
}
