//! Erasing a file or a tree, under each of its names, from this node and from L2.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ringcache_auth::{Authenticator, Caller};
use ringcache_engine::{Core, Evicted, FileId, Scope};
use ringcache_origin::ErrorKind;
use ringcache_protocol::{Code, Failure, PurgeDetails, Purged, Target};

use super::fetcher::Fetcher;
use super::keeper::Keeper;
use crate::rules::Rules;
use crate::upstream::{Found, Origins, Walk};

/// The search at the origins stops at either of these, and the reply says so.
const MAX_FILES: usize = 1_000_000;
const MAX_SEARCH_TIME: Duration = Duration::from_secs(60);
const MAX_SETTLING_TIME: Duration = Duration::from_secs(1);
const MAX_WARNINGS: usize = 10;

/// What the origins have under a path now.
#[derive(Default)]
struct Present {
    versions: HashSet<FileId>,
    problems: Vec<String>,
}

pub(crate) struct Purger {
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) origins: Arc<Origins>,
    pub(super) rules: Arc<Rules>,
    pub(super) fetcher: Arc<Fetcher>,
}

impl Purger {
    /// Works without the origin too, so what that has deleted can be purged.
    pub async fn purge(
        &self,
        caller: &Caller,
        core: &Core,
        target: Target,
    ) -> Result<Purged, Failure> {
        self.authenticator.require_admin_for(caller, "purge", Some(&target))?;
        let (upstream, path) = self.origins.resolve(&target.path)?;
        let (keeper, deadline) = (&self.fetcher.keeper, &upstream.deadline);
        let Keeper { metadata, background, l2, .. } = &**keeper;
        metadata.invalidate(&*upstream.origin, &path);
        // Only so that what has just been read is counted: it could not be kept afterwards.
        let _ = tokio::time::timeout(MAX_SETTLING_TIME, keeper.settle()).await;
        let (names, text) = (self.rules.active.names.clone(), target.path.clone());
        // A local directory may hang while its links are resolved.
        let meanings = background.run_blocking(move || names.meanings(&text));
        let uris = match tokio::time::timeout(*deadline, meanings).await {
            Ok(Ok(uris)) => uris,
            _ => vec![upstream.uri_of(&path)],
        };
        let (rules, own_uris) = (self.rules.clone(), uris.clone());
        let prefixes = background.run_blocking(move || rules.labeler.label_prefixes(&own_uris));
        let prefixes = prefixes.await?;

        let mut trees: Vec<_> =
            uris.iter().flat_map(|uri| self.rules.active.names.in_origins(uri)).collect();
        if !path.is_own_name() {
            trees.push((upstream.origin.clone(), path));
        }
        // Every page of an origin is filed under its root, whatever was renamed.
        trees.retain(|(_, top)| top.parent().is_some() || l2.0.is_some());
        let walks = trees.into_iter().map(|(origin, top)| Walk::new(origin, top)).collect();
        let present = background.run(search(walks, target.user.clone()));

        let purge = async |scope: Arc<Scope>| {
            let (store, lists_versions) = (core.store().clone(), l2.0.is_some());
            let begin = move || {
                let mut held = Vec::new();
                let mut found = |id| held.extend(lists_versions.then_some(id));
                (store.begin_purge(scope, &mut found), held)
            };
            let (dropped, held) = background.run_blocking(begin).await?;
            Ok::<_, Failure>((core.finish_purge(dropped).await, held))
        };
        // What is filed under the path goes at once, and does not wait for the origin.
        let by_name = Scope { prefixes: prefixes.clone(), versions: HashSet::new() };
        let (by_name, present) = tokio::join!(purge(Arc::new(by_name)), present);
        let ((mut purged, held), Present { versions, problems }) = (by_name?, present?);
        let (by_version, mut evicted) = (Arc::new(Scope { prefixes, versions }), purged.evicted);
        let mut moved = Vec::new();
        if !by_version.versions.is_empty() {
            (purged, moved) = purge(by_version.clone()).await?;
            evicted += purged.evicted;
        }
        self.rules.usage.misses.note_purge(&target.path);
        let Evicted { disk_bytes, memory_bytes } = evicted;
        let from_l2 = match l2.0.clone() {
            Some(l2) => {
                let uris = uris.clone();
                let purge = async move {
                    let versions = by_version.versions.iter().chain(&held).chain(&moved);
                    l2.purge(&uris, versions.map(|id| id.0).collect()).await
                };
                background.run(purge).await
            }
            None => Ok(0),
        };
        tracing::info!("{:?} purged {uris:?}: {disk_bytes} bytes on disk", target.user);

        if let Some(error) = purged.offline.first().filter(|_| !purged.durable) {
            let message =
                format!("the pages are dropped, but a restart could bring them back: {error}");
            return Err(Failure::new(Code::DiskUnavailable, message));
        }
        let l2_objects = from_l2.map_err(|failure| {
            let cause = failure.message;
            let message = format!("the pages are erased here, but may remain in L2: {cause}");
            Failure::new(Code::OriginUnavailable, message)
        })?;
        let unchecked = problems.into_iter().map(|problem| {
            format!("files that were moved here after they were cached may remain: {problem}")
        });
        let offline =
            purged.offline.iter().map(|error| format!("{error}; it is erased when it returns"));
        let details = PurgeDetails { l2_objects, warnings: offline.chain(unchecked).collect() };
        Ok(Purged { disk_bytes, memory_bytes, details })
    }
}

async fn search(walks: Vec<Walk>, user: String) -> Result<Present, Failure> {
    let (mut present, mut files) = (Present::default(), 0);
    let searched = tokio::time::timeout(MAX_SEARCH_TIME, async {
        for mut walk in walks {
            while let Some(listed) = walk.next(&user).await {
                match listed {
                    Ok(found) => {
                        files += found.len();
                        present.versions.extend(found.iter().flat_map(Found::ids));
                    }
                    Err(error) => {
                        present.problems.push(error.message);
                        if error.kind == ErrorKind::Unavailable {
                            break;
                        }
                    }
                }
                if files > MAX_FILES {
                    return false;
                }
            }
        }
        true
    });
    let finished = searched.await == Ok(true);
    let unlisted = present.problems.len().saturating_sub(MAX_WARNINGS);
    present.problems.truncate(MAX_WARNINGS);
    present.problems.extend((unlisted > 0).then(|| format!("{unlisted} more listings failed")));
    present.problems.extend((!finished).then(|| {
        format!(
            "the search stops at {MAX_FILES} files or {MAX_SEARCH_TIME:?}; purge the subfolders \
             one by one"
        )
    }));
    Ok(present)
}
