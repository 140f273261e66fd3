//! Listening to the tailers on one origin's behalf.

use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics::counter;
use ringcache_client::{Event, EventKind, Heartbeat, Notice, Servers, WatchOptions, Watcher};
use ringcache_origin::OriginPath;
use tokio::sync::{Notify, mpsc};

use super::reaper::{Extent, Reaper};
use crate::jobs::preload;
use crate::metadata::{Key, MAX_PATH_BYTES, OriginCache, ancestors};
use crate::service::Service;

const CONNECT_PAUSE: Duration = Duration::from_millis(500);
/// A log that was rolled back unseen may have grown past its old end, and then shows no gap.
const SHORTEST_ROLLBACK: Duration = Duration::from_secs(10);
/// The pages of a renamed directory's other files move when they are next opened.
const MAX_RELABELS: usize = 1024;

pub(super) struct Follower<'a> {
    cache: &'a OriginCache,
    service: &'a Service,
    reaper: &'a Reaper,
    /// The origin's root in HDFS, with no slash at the end.
    root: &'a str,
    preloads: mpsc::Sender<OriginPath>,
    heartbeat: &'a Notify,
    name_node: String,
    last_proof: Option<Instant>,
    problem: Option<String>,
}

/// Where an HDFS path lies, seen from the origin.
enum Location {
    Inside(OriginPath),
    Above,
    Elsewhere,
}

impl<'a> Follower<'a> {
    pub fn new(
        cache: &'a OriginCache,
        service: &'a Service,
        reaper: &'a Reaper,
        preloads: mpsc::Sender<OriginPath>,
        heartbeat: &'a Notify,
    ) -> Self {
        let authority_on = cache.origin.uri().trim_start_matches("hdfs://");
        let root = authority_on.find('/').map_or("", |slash| &authority_on[slash..]);
        let (name_node, last_proof, problem) = Default::default();
        Self { cache, service, reaper, root, preloads, heartbeat, name_node, last_proof, problem }
    }

    pub async fn listen(mut self, tailers: Servers, options: WatchOptions) {
        let mut watcher = loop {
            match self.connect(tailers.clone(), options.clone()).await {
                Ok(watcher) => break watcher,
                Err(problem) => self.report(Some(problem)),
            }
            tokio::time::sleep(CONNECT_PAUSE).await;
        };
        self.cache.watches.prefixes.get_or_init(|| watcher.prefixes());
        self.heartbeat.notify_one();
        let events = counter!("ringcache_metadata_events_total", &self.cache.label());
        loop {
            match watcher.next().await {
                Ok(Notice::Event(event)) => {
                    self.apply(&event);
                    events.increment(1);
                }
                Ok(Notice::Heartbeat(heartbeat)) => self.take_heartbeat(heartbeat),
                Ok(Notice::Resync { reason, .. }) => {
                    let (uri, reason) = (self.cache.origin.uri(), reason.name());
                    tracing::warn!("{uri}: events were lost ({reason}); asking HDFS afresh");
                    self.cache.clear();
                    counter!("ringcache_metadata_resyncs_total", &self.cache.label()).increment(1);
                }
                Err(error) => self.report(Some(error.to_string())),
            }
        }
    }

    async fn connect(&self, tailers: Servers, options: WatchOptions) -> Result<Watcher, String> {
        let origin = &self.cache.origin;
        let watcher = Watcher::connect(tailers, options).await;
        let watcher = watcher.map_err(|error| error.to_string())?;
        // Many clusters are called "nameservice1".
        let is_ours = |name| origin.locate(&format!("hdfs://{name}{}", self.root)).is_some();
        if !watcher.name_nodes().iter().any(is_ours) {
            return Err(format!(
                "the tailer's NameNodes {:?} are not this origin's: give both the same \
                 HADOOP_CONF_DIR",
                watcher.name_nodes()
            ));
        }
        Ok(watcher)
    }

    fn take_heartbeat(&mut self, heartbeat: Heartbeat) {
        // The last NameNode may have shown changes that it never logged, or gone on answering
        // after it was deposed.
        let origin = &self.cache.origin;
        let is_new = heartbeat.name_node != self.name_node;
        if is_new {
            origin.prefer_name_node(&heartbeat.name_node);
            self.name_node = heartbeat.name_node;
        }
        // One of the two is deposed, so the tailer's log says nothing of this node's answers.
        let asks_another = origin.passes_over_name_node(&self.name_node);
        let proven = heartbeat.current_as_of.filter(|_| !asks_another);
        let was_interrupted =
            self.last_proof.zip(proven).is_some_and(|(last, now)| now > last + SHORTEST_ROLLBACK);
        self.last_proof = proven.or(self.last_proof);
        if is_new || asks_another || was_interrupted {
            self.cache.clear();
        }
        self.cache.set_current_as_of(proven);
        let is_behind = heartbeat.current_as_of.is_some() && !self.cache.is_current();
        self.report(is_behind.then(|| "the tailer cannot prove itself current".into()));
        self.heartbeat.notify_one();
    }

    fn report(&mut self, problem: Option<String>) {
        let uri = self.cache.origin.uri();
        match (&self.problem, &problem) {
            (None, Some(problem)) => {
                tracing::warn!("{uri}: opens will ask the NameNode: {problem}")
            }
            (Some(_), None) => tracing::info!("{uri}: a tailer is answering"),
            _ => {}
        }
        self.problem = problem;
    }

    fn apply(&self, event: &Event) {
        let (from, to) = (self.locate(&event.path), event.to.as_deref().map(|to| self.locate(to)));
        let is_trashed = event.to.as_ref().is_some_and(|to| to.contains("/.Trash/"));
        match (event.kind, &from, &to) {
            (EventKind::Rename, Location::Inside(from), Some(Location::Inside(to)))
                if !is_trashed =>
            {
                self.relabel(from, to);
                // Only the files that were opened lately have been given their new names.
                if self.service.rules.labeler.gains_limits(&self.uri_of(from), &self.uri_of(to)) {
                    self.reap(from, Extent::Tree);
                    self.service.rules.active.sweep_soon();
                }
            }
            (EventKind::Delete | EventKind::Rename, Location::Inside(path), _) => {
                self.reap(path, Extent::Tree);
            }
            (EventKind::Delete, Location::Above, _) => self.reap(&OriginPath::root(), Extent::Tree),
            (
                EventKind::Create | EventKind::Append | EventKind::Truncate,
                Location::Inside(it),
                _,
            ) => {
                self.reap(it, Extent::File);
            }
            _ => {}
        }
        for location in [&from].into_iter().chain(&to) {
            match location {
                Location::Inside(path) => self.cache.invalidate(path),
                Location::Above => self.cache.clear(),
                Location::Elsewhere => {}
            }
        }
        match (event.kind, from, to) {
            (EventKind::Rename, _, Some(Location::Inside(path))) => {
                self.reap(&path, Extent::File);
                self.preload(path);
            }
            (EventKind::Close, Location::Inside(path), _) => self.preload(path),
            _ => {}
        }
    }

    fn locate(&self, path: &str) -> Location {
        let rest = path.strip_prefix(self.root);
        match rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            // A path that makes no sense could be anything.
            Some(rest) => {
                OriginPath::parse(&format!("/{rest}")).map_or(Location::Above, Location::Inside)
            }
            None if ancestors(self.root).any(|it| it == path.trim_end_matches('/')) => {
                Location::Above
            }
            None => Location::Elsewhere,
        }
    }

    /// Files the pages under their new names, so that they outlive the directory that they left.
    fn relabel(&self, from: &OriginPath, to: &OriginPath) {
        for (key, version) in self.cache.versions_under(from, MAX_RELABELS) {
            let rest = key.path.as_str().strip_prefix(from.as_prefix());
            let Some(Ok(path)) = rest.map(|rest| OriginPath::parse(&format!("{to}{rest}"))) else {
                continue;
            };
            let file = self.service.rules.labeler.file_id(&version, &self.uri_of(&key.path));
            self.service.store.open(file, &self.uri_of(&path));
            self.cache.recent_opens.add(Arc::new(Key { path, ..key }), version.id);
        }
    }

    fn reap(&self, path: &OriginPath, extent: Extent) {
        let unchanged_at = self.cache.current_as_of();
        if !self.reaper.enqueue(self.uri_of(path), extent, unchanged_at) {
            self.count_skipped();
        }
    }

    fn preload(&self, path: OriginPath) {
        if path.as_str().len() <= MAX_PATH_BYTES
            && preload::is_wanted(self.service, &self.uri_of(&path))
            && self.preloads.try_send(path).is_err()
        {
            self.count_skipped();
        }
    }

    fn count_skipped(&self) {
        counter!("ringcache_metadata_skipped_total", &self.cache.label()).increment(1);
    }

    fn uri_of(&self, path: &OriginPath) -> String {
        format!("{}{}", self.cache.origin.uri(), path.as_prefix())
    }
}
