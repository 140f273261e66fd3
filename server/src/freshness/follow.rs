//! Listening to the tailers on one origin's behalf.

use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics::counter;
use ringcache_client::{Event, EventKind, Heartbeat, Notice, WatchOptions, Watcher};
use ringcache_origin::OriginPath;
use tokio::sync::{Notify, mpsc};

use super::preload;
use super::question::{Answer, Question};
use super::reap::Reach;
use super::tracker::{MAX_PATH_BYTES, Tracker};
use crate::service::Service;

const CONNECT_PAUSE: Duration = Duration::from_millis(500);
/// A log that was rolled back unseen may have grown past its old end, and then shows no gap.
const SHORTEST_ROLLBACK: Duration = Duration::from_secs(10);
/// The pages of a renamed directory's other files move when they are next opened.
const MAX_RELABELS: usize = 1024;

struct Follower<'a> {
    tracker: &'a Tracker,
    service: &'a Service,
    /// The origin's root in HDFS, with no slash at the end.
    root: &'a str,
    preloads: mpsc::Sender<OriginPath>,
    heartbeat: &'a Notify,
    name_node: String,
    last_proof: Option<Instant>,
    problem: Option<String>,
}

/// Where an HDFS path lies, seen from the origin.
enum Place {
    Inside(OriginPath),
    Above,
    Elsewhere,
}

pub(super) async fn run(tracker: Arc<Tracker>, service: Arc<Service>) {
    let (preloads, queue) = mpsc::channel(preload::MAX_QUEUED);
    let heartbeat = Notify::new();
    let authority_on = tracker.origin.uri().trim_start_matches("hdfs://");
    let follower = Follower {
        tracker: &tracker,
        service: &service,
        root: authority_on.find('/').map_or("", |slash| &authority_on[slash..]),
        preloads,
        heartbeat: &heartbeat,
        name_node: String::new(),
        last_proof: None,
        problem: None,
    };
    tokio::join!(
        follower.listen(),
        register(&tracker, &service, &heartbeat),
        tracker.reaper.run(&*tracker.origin, &service.store),
        preload::run(&tracker, &service, queue),
    );
}

/// Registers what no open would: the rules that preload, and pages cached while no tailer was there.
async fn register(tracker: &Tracker, service: &Service, heartbeat: &Notify) {
    let mut done_for = None;
    loop {
        heartbeat.notified().await;
        let situation = Some((tracker.is_current(), service.policy.generation()));
        if done_for == situation {
            continue;
        }
        done_for = situation;
        let (uris, folders) = (service.policy.preloaded_uris(), service.store.folders_on_disk());
        let mut wanted: Vec<_> = uris.iter().map(String::as_str).collect();
        wanted.extend(folders.iter().map(|folder| folder.path()));
        for uri in wanted {
            if let Some(Ok(directory)) = tracker.origin.locate(uri)
                && directory.is_own_name()
                && !tracker.watched.ensure(&directory).await
            {
                done_for = None;
                break;
            }
            tokio::task::consume_budget().await;
        }
    }
}

impl Follower<'_> {
    async fn listen(mut self) {
        let mut watcher = loop {
            match self.connect().await {
                Ok(watcher) => break watcher,
                Err(problem) => self.report(Some(problem)),
            }
            tokio::time::sleep(CONNECT_PAUSE).await;
        };
        self.tracker.watched.prefixes.get_or_init(|| watcher.prefixes());
        self.heartbeat.notify_one();
        let events = counter!("ringcache_metadata_events_total", &self.tracker.label());
        loop {
            match watcher.next().await {
                Ok(Notice::Event(event)) => {
                    self.apply(&event);
                    events.increment(1);
                }
                Ok(Notice::Heartbeat(heartbeat)) => self.take_heartbeat(heartbeat),
                Ok(Notice::Resync { reason, .. }) => {
                    let (uri, reason) = (self.tracker.origin.uri(), reason.name());
                    tracing::warn!("{uri}: events were lost ({reason}); asking HDFS afresh");
                    self.forget_all();
                    counter!("ringcache_metadata_resyncs_total", &self.tracker.label())
                        .increment(1);
                }
                Err(error) => self.report(Some(error.to_string())),
            }
        }
    }

    async fn connect(&self) -> Result<Watcher, String> {
        let origin = &self.tracker.origin;
        let mut options = WatchOptions::default();
        options.origin = Some(origin.uri().into());
        options.credentials = self.tracker.settings.credentials.clone();
        let watcher = Watcher::connect(self.tracker.settings.tailers.clone(), options).await;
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
        let origin = &self.tracker.origin;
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
            self.forget_all();
        }
        self.tracker.known.write().current_as_of = proven;
        let is_behind = heartbeat.current_as_of.is_some() && !self.tracker.is_current();
        self.report(is_behind.then(|| "the tailer cannot prove itself current".into()));
        self.heartbeat.notify_one();
    }

    fn forget_all(&self) {
        let old = self.tracker.known.write().table.clear();
        drop(old);
    }

    fn report(&mut self, problem: Option<String>) {
        let uri = self.tracker.origin.uri();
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
        let (from, to) = (self.place(&event.path), event.to.as_deref().map(|to| self.place(to)));
        let is_trashed = event.to.as_ref().is_some_and(|to| to.contains("/.Trash/"));
        match (event.kind, &from, &to) {
            (EventKind::Rename, Place::Inside(from), Some(Place::Inside(to))) if !is_trashed => {
                self.relabel(from, to);
                // Only the files that were opened lately have been given their new names.
                if self.service.policy.gains_limits(&self.uri_of(from), &self.uri_of(to)) {
                    self.doom(from, Reach::Tree);
                    self.service.policy.sweep_soon();
                }
            }
            (EventKind::Delete | EventKind::Rename, Place::Inside(path), _) => {
                self.doom(path, Reach::Tree);
            }
            (EventKind::Delete, Place::Above, _) => self.doom(&OriginPath::root(), Reach::Tree),
            (EventKind::Create | EventKind::Append | EventKind::Truncate, Place::Inside(it), _) => {
                self.doom(it, Reach::File);
            }
            _ => {}
        }
        for place in [&from].into_iter().chain(&to) {
            match place {
                Place::Inside(path) => self.tracker.doubt(path),
                Place::Above => self.forget_all(),
                Place::Elsewhere => {}
            }
        }
        match (event.kind, from, to) {
            (EventKind::Rename, _, Some(Place::Inside(path))) => {
                self.doom(&path, Reach::File);
                self.preload(path);
            }
            (EventKind::Close, Place::Inside(path), _) => self.preload(path),
            _ => {}
        }
    }

    fn place(&self, path: &str) -> Place {
        let rest = path.strip_prefix(self.root);
        match rest.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            // A path that makes no sense could be anything.
            Some(rest) => {
                OriginPath::parse(&format!("/{rest}")).map_or(Place::Above, Place::Inside)
            }
            None if super::ancestors(self.root).any(|it| it == path.trim_end_matches('/')) => {
                Place::Above
            }
            None => Place::Elsewhere,
        }
    }

    /// Files the pages under their new names, so that they outlive the directory that they left.
    fn relabel(&self, from: &OriginPath, to: &OriginPath) {
        let moved = |(question, outcome): (&Question, &super::Outcome)| {
            let Ok(Answer::Version(version)) = outcome else { return None };
            let rest = question.path.as_str().strip_prefix(from.as_prefix())?;
            let path = OriginPath::parse(&format!("{to}{rest}")).ok()?;
            let file = self.service.file_id(version, &self.uri_of(&question.path));
            Some((Question { path, ..question.clone() }, version.id, file))
        };
        let moved: Vec<_> = {
            let table = &self.tracker.known.read().table;
            table.answers_under(from).filter_map(moved).take(MAX_RELABELS).collect()
        };
        for (question, id, file) in moved {
            self.service.store.open(file, &self.uri_of(&question.path));
            self.tracker.reaper.note_open(Arc::new(question), id);
        }
    }

    fn doom(&self, path: &OriginPath, reach: Reach) {
        let unchanged_at = self.tracker.known.read().current_as_of;
        if !self.tracker.reaper.doom(self.uri_of(path), reach, unchanged_at) {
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
        counter!("ringcache_metadata_skipped_total", &self.tracker.label()).increment(1);
    }

    fn uri_of(&self, path: &OriginPath) -> String {
        format!("{}{}", self.tracker.origin.uri(), path.as_prefix())
    }
}
