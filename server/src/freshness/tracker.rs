//! What this node knows of one HDFS origin, and for how long it may believe that.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use metrics::{counter, describe_counter, describe_gauge, gauge};
use parking_lot::RwLock;
use ringcache_origin::{Origin, OriginPath};
use ringcache_protocol::vitals::TailerLag;

use super::args::FreshnessSettings;
use super::question::{self, About, Answer, Outcome, Question};
use super::reap::Reaper;
use super::table::Table;
use super::watched::Watched;

/// These three are shared out among the origins.
const TABLE_BYTES: usize = 16 << 20;
const WATCHED_BYTES: usize = 2 << 20;
const REAPER_BYTES: usize = 2 << 20;
/// A longer path is asked about at each open.
pub(super) const MAX_PATH_BYTES: usize = 2048;

pub(crate) struct Tracker {
    pub(super) origin: Arc<dyn Origin>,
    pub(super) settings: FreshnessSettings,
    pub(super) known: RwLock<Known>,
    pub(super) watched: Watched,
    pub(super) reaper: Reaper,
    hits: AtomicU64,
}

pub(super) struct Known {
    pub table: Table,
    /// The table reflects every change that HDFS had acknowledged by then.
    pub current_as_of: Option<Instant>,
}

impl Tracker {
    /// It is one of `origins`.
    pub(super) fn new(
        origin: Arc<dyn Origin>,
        settings: &FreshnessSettings,
        origins: usize,
    ) -> Self {
        let table = Table::new(TABLE_BYTES / origins, settings.permission_ttl);
        Self {
            origin,
            settings: settings.clone(),
            known: RwLock::new(Known { table, current_as_of: None }),
            watched: Watched::new(WATCHED_BYTES / origins),
            reaper: Reaper::new(REAPER_BYTES / origins),
            hits: AtomicU64::new(0),
        }
    }

    /// The origin's earlier answer, if it provably still stood a short while ago.
    pub fn recall(&self, question: &Question) -> Option<Outcome> {
        let known = self.known.read();
        let now = Instant::now();
        let outcome = self.vouches(&known, now).then(|| known.table.get(question, now))??;
        drop(known);
        self.hits.fetch_add(1, Relaxed);
        Some(Outcome::clone(&outcome))
    }

    /// Asks the origin, and keeps the answer if every change to it will be heard of. A `fresh`
    /// answer also displaces all that it contradicts, without waiting for the event.
    pub async fn ask(&self, question: Question, fresh: bool) -> Outcome {
        let question = Arc::new(question);
        let is_heard = self.is_current() && self.listen_for(&question).await;
        let (before, ticket) = {
            let (table, now) = (&mut self.known.write().table, Instant::now());
            (table.get(&question, now), is_heard.then(|| table.reserve(&question, fresh, now)))
        };
        let outcome = question.put_to(&*self.origin).await;
        if let Ok(Answer::Version(version)) = &outcome {
            self.reaper.note_open(question.clone(), version.id);
        }
        let table = &mut self.known.write().table;
        if before.map_or(fresh, |before| !question::agree(&before, &outcome)) {
            table.forget(&question.path, ticket.filter(|_| fresh));
        }
        if let Some(ticket) = ticket {
            table.settle(&question, ticket, &outcome);
        }
        outcome
    }

    /// For when something other than an event has shown the answers about `path` to be wrong.
    pub fn doubt(&self, path: &OriginPath) {
        self.known.write().table.forget(path, None);
    }

    pub(super) fn is_current(&self) -> bool {
        self.vouches(&self.known.read(), Instant::now())
    }

    fn vouches(&self, known: &Known, now: Instant) -> bool {
        known.current_as_of.is_some_and(|as_of| now < as_of + self.settings.max_staleness)
    }

    async fn listen_for(&self, Question { path, about, .. }: &Question) -> bool {
        let parent = path.parent().filter(|_| !matches!(about, About::Listing { .. }));
        path.is_own_name()
            && path.as_str().len() <= MAX_PATH_BYTES
            && self.watched.ensure(parent.as_ref().unwrap_or(path)).await
    }

    pub(super) fn label(&self) -> [(&'static str, String); 1] {
        [("origin", self.origin.uri().into())]
    }

    pub(super) fn lag(&self) -> TailerLag {
        let mut lag = TailerLag::default();
        (lag.origin, lag.current) = (self.origin.uri().into(), self.is_current());
        lag.lag_seconds = self.known.read().current_as_of.map(|it| it.elapsed().as_secs_f64());
        lag
    }

    pub(super) fn render_metrics(&self) {
        let (label, bytes) = (self.label(), self.known.read().table.bytes);
        for (name, help, value) in [
            ("current", "1 while a tailer is provably current", self.is_current().into()),
            ("bytes", "Memory that holds the origin's answers", bytes),
            ("prefixes", "Directories registered with the tailer", self.watched.count()),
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
            ("resyncs", "Times that all answers were dropped as events were lost"),
            ("preloads", "Files loaded because they were closed or renamed"),
            ("skipped", "Events that freed or loaded no pages for lack of queue room"),
        ] {
            describe_counter!(format!("ringcache_metadata_{name}_total"), help);
            counter!(format!("ringcache_metadata_{name}_total"), &label).increment(0);
        }
        counter!("ringcache_metadata_hits_total", &label).absolute(self.hits.load(Relaxed));
    }
}
