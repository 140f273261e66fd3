//! Tables are listed only when they are read, as the reader, and one listing serves all who wait.
//! An open only reads a snapshot of what is known: what changes it makes a new one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use ringcache_origin::{EntryKind, ErrorKind, Origin, OriginPath};
use ringcache_rules::partition::{Content, Folder, Keep, Newest, Standing, folder_of};
use ringcache_rules::rules::{Rule, RuleKind};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_128_with_seed;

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
/// A change copies one of these.
const SHARDS: usize = 256;

/// The newest partitions of each table.
pub(crate) struct Partitions {
    active: Arc<ActiveRules>,
    runtime: Handle,
    tables: Box<[ArcSwap<HashMap<Key, Listed>>]>,
    changing: Mutex<()>,
    turns: Semaphore,
}

/// A hash of a table's prefix and limit, and of which origins the prefix speaks of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(u128);

#[derive(Clone, Default)]
struct Listed {
    newest: Option<Arc<Newest>>,
    failure: Option<Arc<str>>,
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

impl Listed {
    fn lacks(&self, need: Need<'_>) -> bool {
        self.newest.as_ref().is_none_or(|newest| match need {
            Need::Covering(path) => newest.standing(path) == Standing::Unlisted,
            Need::Fresh => true,
        })
    }

    /// Whether a caller who arrived then should wait for a listing.
    fn is_due(&self, need: Need<'_>, arrived: Instant, refresh: Duration) -> bool {
        let held_back = self.not_before > Some(arrived) && !matches!(need, Need::Fresh);
        let stale = self.as_of.is_none_or(|as_of| as_of + refresh < arrived);
        self.as_of < Some(arrived)
            && !held_back
            && (stale && self.running.is_none() || self.lacks(need))
    }

    fn outcome(&self) -> Result<&Arc<Newest>, String> {
        self.newest
            .as_ref()
            .ok_or_else(|| self.failure.as_deref().unwrap_or("the listing is late").into())
    }
}

impl Partitions {
    pub(super) fn new(active: Arc<ActiveRules>, runtime: Handle) -> Self {
        let tables = (0..SHARDS).map(|_| ArcSwap::default()).collect();
        let (changing, turns) = (Mutex::new(()), Semaphore::new(LISTINGS_AT_ONCE));
        Self { active, runtime, tables, changing, turns }
    }

    fn key_of(&self, rule: &Rule, Keep { partitions, depth }: Keep) -> Key {
        let limit = u64::from(partitions) << 32 | u64::from(depth.unwrap_or(u32::MAX));
        let hash = xxh3_128_with_seed(rule.prefix.as_str().as_bytes(), limit);
        Key(hash ^ u128::from(self.active.names.epoch()))
    }

    fn shard(&self, key: Key) -> &ArcSwap<HashMap<Key, Listed>> {
        &self.tables[key.0 as usize % SHARDS]
    }

    fn read<T>(&self, key: Key, look: impl FnOnce(&Listed) -> T) -> T {
        look(self.shard(key).load().get(&key).unwrap_or(&Listed::default()))
    }

    fn change<T>(&self, key: Key, change: impl FnOnce(&mut Listed) -> T) -> T {
        let _changing = self.changing.lock();
        let mut tables = HashMap::clone(&self.shard(key).load());
        let outcome = change(tables.entry(key).or_default());
        self.shard(key).store(tables.into());
        outcome
    }

    pub fn known(&self, rule: &Rule) -> Option<Arc<Newest>> {
        let RuleKind::Table { keep: Some(keep), .. } = rule.kind else { return None };
        self.read(self.key_of(rule, keep), |listed| listed.newest.clone())
    }

    pub fn trim(&self) {
        let names = |listed: &Listed| {
            1 + listed
                .newest
                .as_ref()
                .map_or(0, |it| it.kept().len() + it.older().map_or(0, <[_]>::len))
        };
        let mut by_age = Vec::new();
        for shard in &self.tables {
            by_age.extend(shard.load().values().map(|it| (it.as_of, names(it))));
        }
        by_age.sort_unstable();
        let mut newer = 0;
        let too_old = by_age.into_iter().rev().find(|(_, names)| {
            let over = newer > MAX_NAMES;
            newer += names;
            over
        });
        let Some((too_old, _)) = too_old else { return };
        for shard in &self.tables {
            let _changing = self.changing.lock();
            let mut tables = HashMap::clone(&shard.load());
            tables.retain(|_, listed| listed.running.is_some() || listed.as_of > too_old);
            shard.store(tables.into());
        }
    }

    /// Of a file that is opened, by its path in the table.
    pub(super) async fn standing(
        self: &Arc<Self>,
        rule: &Rule,
        keep: Keep,
        user: &str,
        path: &str,
    ) -> Result<Standing, String> {
        // An engine reads it first, and no listing would change the answer.
        if Content::of_folder(folder_of(path)) == Content::Metadata && path.contains('/') {
            return Ok(Standing::Unpartitioned);
        }
        let key = self.wait_for(rule, keep, user, Need::Covering(path)).await;
        self.read(key, |listed| Ok(listed.outcome()?.standing(path)))
    }

    /// An older listing stands in for one that fails or is late.
    pub(super) async fn newest(
        self: &Arc<Self>,
        rule: &Rule,
        keep: Keep,
        user: &str,
        need: Need<'_>,
    ) -> Result<Arc<Newest>, String> {
        let key = self.wait_for(rule, keep, user, need).await;
        self.read(key, |listed| listed.outcome().cloned())
    }

    async fn wait_for(
        self: &Arc<Self>,
        rule: &Rule,
        keep: Keep,
        user: &str,
        need: Need<'_>,
    ) -> Key {
        let (key, arrived) = (self.key_of(rule, keep), Instant::now());
        let is_due = |listed: &Listed| listed.is_due(need, arrived, self.active.refresh);
        let join = |listed: &mut Listed| {
            let begin = || self.begin_listing(key, rule, keep, user);
            is_due(listed).then(|| listed.running.get_or_insert_with(begin).clone())
        };
        while let Some(running) = self.read(key, |it| is_due(it).then(|| it.running.clone()))
            && let Some((began, mut ended)) = running.or_else(|| self.change(key, join))
            && tokio::time::timeout_at(began + MAX_WAIT, ended.changed()).await.is_ok()
        {}
        let was_in_vain = |it: &Listed| {
            it.as_of >= Some(arrived) && it.not_before < Some(arrived) && it.lacks(need)
        };
        if matches!(need, Need::Covering(_)) && self.read(key, was_in_vain) {
            self.change(key, |listed| listed.not_before = Some(Instant::now() + BACKOFF));
        }
        key
    }

    fn begin_listing(
        self: &Arc<Self>,
        key: Key,
        rule: &Rule,
        keep: Keep,
        user: &str,
    ) -> (Instant, watch::Receiver<()>) {
        let (began, (running, ended)) = (Instant::now(), watch::channel(()));
        let (partitions, rule, user) = (self.clone(), rule.clone(), user.to_owned());
        self.runtime.spawn(async move {
            let _turn = partitions.turns.acquire().await;
            let (lister, table) = (partitions.clone(), rule.prefix.clone());
            let listing = move || lister.list_now(table.as_str(), keep, &user);
            let outcome = tokio::task::spawn_blocking(listing)
                .await
                .unwrap_or_else(|error| Err(error.to_string()));
            partitions.end_listing(key, &rule, began, outcome);
            drop(running);
        });
        (began, ended)
    }

    fn end_listing(&self, key: Key, rule: &Rule, began: Instant, outcome: Result<Newest, String>) {
        let outcome = outcome.map(Arc::new);
        let is_news = self.change(key, |listed| {
            (listed.as_of, listed.running) = (Some(began), None);
            match &outcome {
                Ok(newest) => {
                    listed.failure = None;
                    listed.newest.replace(newest.clone()).as_ref() != Some(newest)
                }
                Err(cause) => {
                    listed.not_before = Some(Instant::now() + BACKOFF);
                    listed.failure.replace(cause.as_str().into()).is_none()
                }
            }
        });
        match outcome {
            Ok(_) if is_news => self.active.note_change(),
            Err(cause) if is_news => {
                tracing::warn!("cannot list the partitions of {:?}: {cause}", rule.prefix.as_str());
            }
            _ => {}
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
        futures::FutureExt::now_or_never(self.wait_for(rule, keep, user, Need::Covering(path)));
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
        runtime.block_on(list_folder(&*origin, user, &path))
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
        // A whole page of files is a partition's data, and the rest need not be seen. But Delta
        // keeps its deletion vectors beside the partitions.
        if !page.more || folder.folders.len() == before && !after.starts_with("deletion_vector_") {
            return Ok(folder);
        }
    }
}
