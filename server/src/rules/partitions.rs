//! Tables are listed only when they are read, as the reader, and one listing serves all who wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_origin::{EntryKind, ErrorKind, Origin, OriginPath};
use ringcache_rules::partition::{Folder, Keep, Newest, Standing};
use ringcache_rules::rules::{Prefix, Rule, RuleKind};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use super::active::ActiveRules;
use super::names::Names;

/// How long after a listing began an open still waits for it.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// After a listing that failed, or did not show the partition that called for it.
const BACKOFF: Duration = Duration::from_secs(5);
const LISTINGS_AT_ONCE: usize = 4;
const MAX_SUBFOLDERS: usize = 200_000;
/// Past this many names in all, the tables that were listed longest ago are forgotten.
const MAX_NAMES: usize = 200_000;

/// The newest partitions of each table.
pub(crate) struct Partitions {
    active: Arc<ActiveRules>,
    runtime: Handle,
    tables: Mutex<HashMap<(Prefix, Keep), Listed>>,
    turns: Semaphore,
}

#[derive(Default)]
struct Listed {
    newest: Option<Arc<Newest>>,
    failure: Option<String>,
    /// When the listing that ended last began.
    as_of: Option<Instant>,
    not_before: Option<Instant>,
    /// Closes when the listing in progress ends.
    running: Option<(Instant, watch::Receiver<()>)>,
}

#[derive(Clone, Copy)]
pub(super) enum Need<'a> {
    /// A recent listing, and a new one if this path is in a partition that it lacks.
    Covering(&'a str),
    Fresh,
}

impl Partitions {
    pub(super) fn new(active: Arc<ActiveRules>, runtime: Handle) -> Self {
        Self { active, runtime, tables: Mutex::default(), turns: Semaphore::new(LISTINGS_AT_ONCE) }
    }

    pub fn known(&self, rule: &Rule) -> Option<Arc<Newest>> {
        let RuleKind::Table { keep: Some(keep), .. } = rule.kind else { return None };
        self.tables.lock().get(&(rule.prefix.clone(), keep))?.newest.clone()
    }

    pub fn trim(&self) {
        let names = |listed: &Listed| {
            1 + listed
                .newest
                .as_ref()
                .map_or(0, |it| it.kept().len() + it.older().map_or(0, <[_]>::len))
        };
        let mut tables = self.tables.lock();
        let mut by_age: Vec<_> = tables.values().map(|it| (it.as_of, names(it))).collect();
        by_age.sort_unstable();
        let mut newer = 0;
        let too_old = by_age.into_iter().rev().find(|(_, names)| {
            let over = newer > MAX_NAMES;
            newer += names;
            over
        });
        if let Some((too_old, _)) = too_old {
            tables.retain(|_, listed| listed.running.is_some() || listed.as_of > too_old);
        }
    }

    /// An older listing stands in for one that fails or is late.
    pub(super) async fn newest(
        self: &Arc<Self>,
        rule: &Rule,
        keep: Keep,
        user: &str,
        need: Need<'_>,
    ) -> Result<Arc<Newest>, String> {
        let (key, arrived) = ((rule.prefix.clone(), keep), Instant::now());
        let mut waited_out = false;
        loop {
            let (began, mut ended) = {
                let mut tables = self.tables.lock();
                let listed = tables.entry(key.clone()).or_default();
                let lacking = listed.newest.as_ref().is_none_or(|newest| match need {
                    Need::Covering(path) => newest.standing(path) == Standing::Unlisted,
                    Need::Fresh => true,
                });
                let fresh = listed.as_of >= Some(arrived);
                if lacking && fresh && matches!(need, Need::Covering(_)) {
                    listed.not_before = Some(Instant::now() + BACKOFF);
                }
                let stale = listed.as_of.is_none_or(|as_of| as_of + self.active.refresh < arrived);
                let held_back = listed.not_before > Some(arrived) && !matches!(need, Need::Fresh);
                if fresh
                    || held_back
                    || waited_out
                    || !(lacking || stale && listed.running.is_none())
                {
                    let failure = || listed.failure.clone().unwrap_or("the listing is late".into());
                    return listed.newest.clone().ok_or_else(failure);
                }
                listed.running.get_or_insert_with(|| self.begin_listing(key.clone(), user)).clone()
            };
            waited_out = tokio::time::timeout_at(began + MAX_WAIT, ended.changed()).await.is_err();
        }
    }

    fn begin_listing(
        self: &Arc<Self>,
        key: (Prefix, Keep),
        user: &str,
    ) -> (Instant, watch::Receiver<()>) {
        let (began, (running, ended)) = (Instant::now(), watch::channel(()));
        let (partitions, user) = (self.clone(), user.to_owned());
        self.runtime.spawn(async move {
            let _turn = partitions.turns.acquire().await;
            let (lister, (table, keep)) = (partitions.clone(), key.clone());
            let listing = move || lister.list_now(table.as_str(), keep, &user);
            let outcome = tokio::task::spawn_blocking(listing)
                .await
                .unwrap_or_else(|error| Err(error.to_string()));
            partitions.end_listing(key, began, outcome);
            drop(running);
        });
        (began, ended)
    }

    fn end_listing(&self, key: (Prefix, Keep), began: Instant, outcome: Result<Newest, String>) {
        let mut tables = self.tables.lock();
        let listed = tables.entry(key.clone()).or_default();
        (listed.as_of, listed.running) = (Some(began), None);
        match outcome {
            Ok(newest) => {
                listed.failure = None;
                if listed.newest.as_deref() != Some(&newest) {
                    listed.newest = Some(Arc::new(newest));
                    self.active.note_change();
                }
            }
            Err(cause) => {
                if listed.failure.is_none() {
                    tracing::warn!("cannot list the partitions of {:?}: {cause}", key.0.as_str());
                }
                (listed.failure, listed.not_before) = (Some(cause), Some(Instant::now() + BACKOFF));
            }
        }
    }

    /// Lets a table that clients read around be listed again, without waiting for that.
    pub(super) fn refresh_in_background(
        self: &Arc<Self>,
        rule: &Rule,
        keep: Keep,
        user: &str,
        path: &str,
    ) {
        let _context = self.runtime.enter();
        futures::FutureExt::now_or_never(self.newest(rule, keep, user, Need::Covering(path)));
    }

    /// Blocks, and bypasses the cached listings.
    pub(super) fn list_now(&self, table: &str, keep: Keep, user: &str) -> Result<Newest, String> {
        list_newest(&self.active.names, &self.runtime, table, keep, user)
    }
}

/// Blocks. A table that does not exist has no partitions.
pub(super) fn list_newest(
    names: &Names,
    runtime: &Handle,
    table: &str,
    keep: Keep,
    user: &str,
) -> Result<Newest, String> {
    let (origin, root) = names.locate(table).ok_or("it is under none of the origins")?;
    let list = |folder: &str| {
        let path = OriginPath::parse(&format!("{root}/{folder}")).map_err(|error| error.message)?;
        runtime.block_on(list_folder(&**origin, user, &path))
    };
    Newest::survey(keep, list).map_err(|error| error.to_string())
}

async fn list_folder(origin: &dyn Origin, user: &str, path: &OriginPath) -> Result<Folder, String> {
    let (mut folder, mut after) = (Folder::default(), String::new());
    loop {
        let page = match origin.list(user, path, &after).await {
            Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotDirectory) => {
                return Ok(folder);
            }
            page => page.map_err(|error| error.message)?,
        };
        after = page.entries.last().map(|entry| entry.name.clone()).unwrap_or_default();
        let before = folder.folders.len();
        page.entries
            .into_iter()
            .for_each(|entry| folder.add(entry.name, entry.kind == EntryKind::Directory));
        if folder.folders.len() > MAX_SUBFOLDERS {
            return Err(format!("{:?} holds over {MAX_SUBFOLDERS} folders", path.as_str()));
        }
        // A whole page of files is a partition's data, and the rest need not be seen.
        if !page.more || folder.folders.len() == before {
            return Ok(folder);
        }
    }
}
