//! The requests behind `ringcache why`. None of their work is done on a core that serves reads.

use std::sync::Arc;

use ringcache_auth::Caller;
use ringcache_engine::{FileId, PageKey, Store};
use ringcache_origin::EntryKind;
use ringcache_protocol::why::{MAX_PROBED_PARTS, Missed, Probe, VersionedEntry, Versions};
use ringcache_protocol::{Code, Failure, List, MAX_REPLY_BYTES, Reply, Request, Target, VersionId};
use ringcache_rules::partition::folder_of;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::control::unexpected;
use crate::service::{Service, entry};

pub(super) async fn answer(
    service: Arc<Service>,
    caller: &Caller,
    request: Request,
) -> Result<Reply, Failure> {
    let (background, authenticator) = (service.background.clone(), service.authenticator().clone());
    match request {
        Request::Missed(_) if !caller.may_report() => Ok(Reply::Done),
        Request::Missed(missed) => {
            background.run_blocking(move || count(&service, &missed)).await?;
            Ok(Reply::Done)
        }
        Request::Why(target) => {
            authenticator.require_admin_for(caller, "why", Some(&target))?;
            explain(service, target).await
        }
        // The Why is in the audit log, and these many are not.
        Request::ListVersions(_) | Request::Probe(_) if !caller.is_admin() => {
            authenticator.require_admin(caller, "why").map(|()| Reply::Done)
        }
        Request::ListVersions(list) => {
            let caller = caller.clone();
            background.run(async move { versions(&service, &caller, list).await }).await
        }
        Request::Probe(probe) => {
            background.run_blocking(move || held(&service.store, &probe)).await?
        }
        _ => Err(unexpected()),
    }
}

fn count(service: &Service, missed: &[Missed]) {
    for Missed { target, cause, .. } in missed {
        if matches!(&**cause, "unknown_user" | "unauthenticated") {
            let reason = format!("its client reports {cause}");
            service.authenticator().note_unidentified(&target.user, &reason);
        }
    }
    service.rules.usage.misses.count_reported(missed);
}

async fn explain(service: Arc<Service>, target: Target) -> Result<Reply, Failure> {
    let background = service.background.clone();
    let explain = move || serde_json::to_string(&service.rules.usage.misses.explain(&target.path));
    let json = background.run_blocking(explain).await?.expect("it has only string keys");
    if json.len() + 4 > MAX_REPLY_BYTES {
        let message = "too many partitions were read there: ask about one table";
        return Err(Failure::new(Code::LimitExceeded, message));
    }
    Ok(Reply::Json(json))
}

async fn versions(service: &Service, caller: &Caller, list: List) -> Result<Reply, Failure> {
    let (target, misses) = (list.target.clone(), &service.rules.usage.misses);
    let (folder, entries, more) = match service.list_versions(caller, list).await {
        Ok((listing, versions)) => {
            let versioned = |found: ringcache_origin::Entry| {
                let is_stable = found.kind == EntryKind::File && !found.being_written;
                let version = versions.get(&found.name).filter(|_| is_stable);
                VersionedEntry { version: version.copied().map(VersionId), entry: entry(found) }
            };
            (&*target.path, listing.entries.into_iter().map(versioned).collect(), listing.more)
        }
        Err(failure) if failure.code == Code::NotDirectory => {
            let entry = service.stat(caller, target.clone()).await?;
            let version = Some(service.cache_id(caller, target.clone()).await?);
            (folder_of(&target.path), vec![VersionedEntry { entry, version }], false)
        }
        Err(failure) => return Err(failure),
    };
    let (table, partition) = misses.locate(folder);
    Ok(Reply::Versions(Versions { table, partition, entries, more }))
}

fn held(store: &Store, Probe { part_bytes, files }: &Probe) -> Result<Reply, Failure> {
    let parts = files.iter().map(|file| file.length.div_ceil((*part_bytes).max(1)));
    let count = parts.fold(0, u64::saturating_add);
    if *part_bytes == 0 || count > MAX_PROBED_PARTS {
        let message = format!("a probe may have {MAX_PROBED_PARTS} parts, and none is empty");
        return Err(Failure::new(Code::LimitExceeded, message));
    }
    let mut bits = vec![0u8; count.div_ceil(8) as usize];
    let parts =
        files.iter().flat_map(|file| file.parts(*part_bytes).map(|it| (file.version.0, it)));
    for (number, (version, part)) in parts.enumerate() {
        // Every node picks the same page, and none favours a file's first columns.
        let offset = part.start + xxh3_64_with_seed(&version, part.start) % (part.end - part.start);
        let key =
            PageKey { file: FileId(version), page: (offset / store.page_bytes() as u64) as u32 };
        bits[number / 8] |= u8::from(store.holds(key)) << (number % 8);
    }
    Ok(Reply::Probed(bits.into()))
}
