//! Loading the files that rules ask for, as they are closed or renamed into place.

use std::ops::Range;

use futures::future::join_all;
use metrics::counter;
use ringcache_auth::Caller;
use ringcache_origin::OriginPath;
use ringcache_protocol::{ByteRange, Code, Failure, List, Open, Target};
use ringcache_rules::partition::Content;
use ringcache_rules::rules::Decision;
use tokio::sync::mpsc;

use crate::failure::is_obsolete;
use crate::metadata::OriginCache;
use crate::service::Service;

pub(super) const MAX_QUEUED: usize = 1024;
const PATHS_AT_ONCE: usize = 4;
/// Of one renamed directory.
const MAX_ENTRIES: usize = 4096;
/// With more rules than this that preload, the whole of each origin is watched.
const MAX_WATCHED_RULES: usize = 4096;

/// Directories that hold every file that could be wanted.
pub(super) fn directories(service: &Service) -> Vec<String> {
    let (names, compiled) = (&service.rules.active.names, service.rules.active.current());
    let rules = compiled.rules.rules().iter().filter(|rule| rule.preload);
    if rules.clone().count() > MAX_WATCHED_RULES {
        return service.origins.uris();
    }
    let trees = rules.flat_map(|rule| names.in_origins(&names.label_uri(rule.prefix.as_str())));
    trees.map(|(origin, top)| format!("{}{}", origin.uri(), top.as_prefix())).collect()
}

/// Writers stage files under names that readers skip.
pub(super) fn is_wanted(service: &Service, uri: &str) -> bool {
    wants(service, uri, Content::of_file)
}

fn wants(service: &Service, uri: &str, content_of: fn(&str) -> Content) -> bool {
    let name = service.rules.active.names.name_of(uri);
    match service.rules.active.current().rules.decide(name) {
        Decision::Cache(Some(rule)) | Decision::IfNewest(rule, _) => {
            rule.preload && content_of(rule.below(name)) != Content::Scratch
        }
        _ => false,
    }
}

pub(super) async fn run(
    cache: &OriginCache,
    service: &Service,
    user: &str,
    mut queue: mpsc::Receiver<OriginPath>,
) {
    let mut paths = Vec::new();
    while queue.recv_many(&mut paths, PATHS_AT_ONCE).await > 0 {
        join_all(paths.drain(..).map(|path| load_tree(cache, service, user, path))).await;
    }
}

async fn load_tree(cache: &OriginCache, service: &Service, user: &str, path: OriginPath) {
    let mut uris = vec![format!("{}{}", cache.origin.uri(), path.as_prefix())];
    let mut room = MAX_ENTRIES;
    while let Some(uri) = uris.pop() {
        let target = Target { user: user.into(), path: uri };
        let outcome = match load(service, target.clone()).await {
            Ok(()) => {
                counter!("ringcache_metadata_preloads_total", &cache.label()).increment(1);
                Ok(())
            }
            Err(failure) if failure.code == Code::IsDirectory => {
                list(service, &target, &mut room).await.map(|found| uris.extend(found))
            }
            Err(failure) => Err(failure),
        };
        if let Err(failure) = outcome
            && !is_obsolete(failure.code)
        {
            tracing::warn!("cannot preload {:?}: {:?}", target.path, failure.message);
        }
    }
}

async fn load(service: &Service, target: Target) -> Result<(), Failure> {
    let request = Open::new(target, Open::ONLY_IF_CACHED);
    let open = service.open(&Caller::server(), request).await?;
    let all = 0..open.version.length;
    let own = service.membership.as_ref().map(|it| it.own_stripes(&open.uri(), all.clone()));
    let as_range =
        |part: Range<u64>| ByteRange { offset: part.start, length: part.end - part.start };
    let ranges: Vec<_> = own.unwrap_or(vec![all]).into_iter().map(as_range).collect();
    service.warmer.warm(&open, &ranges).await.map(drop)
}

/// The wanted entries of a directory, as far as there is `room`.
async fn list(
    service: &Service,
    target: &Target,
    room: &mut usize,
) -> Result<Vec<String>, Failure> {
    let (mut uris, mut after) = (Vec::new(), String::new());
    while *room > 0 {
        let page = service.list(&Caller::server(), List { target: target.clone(), after }).await?;
        after = page.entries.last().map(|entry| entry.name.clone()).unwrap_or_default();
        uris.extend(page.entries.iter().take(*room).filter_map(|entry| {
            let content_of = if entry.is_directory { Content::of_folder } else { Content::of_file };
            Some(format!("{}/{}", target.path, entry.name))
                .filter(|it| wants(service, it, content_of))
        }));
        *room = room.saturating_sub(page.entries.len().max(1));
        if !page.more {
            break;
        }
    }
    Ok(uris)
}
