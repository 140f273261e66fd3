//! Pages of keys. A walk is kept for a while after each page, so the next one goes on without
//! reading anything twice. Without it the next page is the same, and only costs more calls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ringcache_origin::{Entry, EntryKind};
use ringcache_protocol::{Code, Failure, List};

use super::auth::Requester;
use super::errors::is_absent;
use super::folder::Order;
use super::values::fits_xml;
use super::walk::{Found, Next, Query, Walk, is_directory_key};
use crate::service::Service;

const KEPT_FOR: Duration = Duration::from_secs(10);
const MAX_KEPT_WALKS: usize = 64;
const MAX_KEPT_ENTRIES: usize = 50_000;
/// A longer one could not come back in the request for the next page.
const MAX_LISTED_KEY_BYTES: usize = 4096;
pub(super) const MARKER_VERSION: [u8; 16] = [0; 16];

pub(super) struct Listings {
    service: Arc<Service>,
    kept: Mutex<VecDeque<Kept>>,
}

#[derive(PartialEq)]
struct Position {
    user: String,
    bucket: String,
    query: Query,
}

struct Kept {
    position: Position,
    walk: Walk,
    first: Found,
    since: Instant,
}

pub(super) struct Page {
    pub found: Vec<Found>,
    /// The last key, if there are more.
    pub more_after: Option<String>,
}

impl Listings {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, kept: Mutex::default() }
    }

    /// `continues` says that the query's `after` ended an earlier page. The empty bucket is the root.
    pub async fn page(
        &self,
        requester: &Requester,
        bucket: &str,
        query: Query,
        continues: bool,
        max_keys: usize,
    ) -> Result<Page, Failure> {
        let mut position = Position { user: requester.user.clone(), bucket: bucket.into(), query };
        let (mut walk, mut next) = match continues.then(|| self.resume(&position)).flatten() {
            Some(kept) => (kept.walk, Some(kept.first)),
            None => {
                let mut walk = new_walk(&self.service, position.query.clone());
                let first = match next_key(&self.service, requester, bucket, &mut walk).await? {
                    None => self.only_marker(requester, bucket, &position.query).await?,
                    first => first,
                };
                (walk, first)
            }
        };
        let mut found = Vec::new();
        while let Some(one) = next.take_if(|_| found.len() < max_keys) {
            found.push(one);
            next = next_key(&self.service, requester, bucket, &mut walk).await?;
        }
        let Some((first, last)) = next.zip(found.last()) else {
            return Ok(Page { found, more_after: None });
        };
        position.query.after = last.key.clone();
        let more_after = Some(position.query.after.clone());
        self.keep(Kept { position, walk, first, since: Instant::now() });
        Ok(Page { found, more_after })
    }

    /// For a listing that found nothing, though its prefix may name a directory.
    async fn only_marker(
        &self,
        requester: &Requester,
        bucket: &str,
        Query { prefix, after, .. }: &Query,
    ) -> Result<Option<Found>, Failure> {
        let key = format!("{}/", prefix.strip_suffix('/').unwrap_or(prefix));
        if bucket.is_empty() || after >= prefix || !is_directory_key(&key) {
            return Ok(None);
        }
        // A user who has only some of a directory's names may be refused any other.
        let entry = match directory_as_object(&self.service, requester, bucket, &key).await {
            Err(Failure { code: Code::PermissionDenied | Code::Unsupported, .. }) => None,
            entry => entry?,
        };
        Ok(entry.map(|entry| Found { key, is_prefix: false, entry, version: Some(MARKER_VERSION) }))
    }

    fn resume(&self, position: &Position) -> Option<Kept> {
        let mut kept = self.kept.lock();
        let index = kept.iter().position(|it| it.position == *position)?;
        kept.remove(index).filter(|it| it.since.elapsed() < KEPT_FOR)
    }

    fn keep(&self, newest: Kept) {
        let mut kept = self.kept.lock();
        kept.retain(|it| it.position != newest.position && it.since.elapsed() < KEPT_FOR);
        kept.push_back(newest);
        let mut entries: usize = kept.iter().map(|it| it.walk.weight()).sum();
        while (kept.len() > MAX_KEPT_WALKS || entries > MAX_KEPT_ENTRIES)
            && let Some(oldest) = kept.pop_front()
        {
            entries -= oldest.walk.weight();
        }
    }
}

fn new_walk(service: &Service, query: Query) -> Walk {
    let signed = service.origins.first().sorts_bytes_as_signed();
    Walk::new(if signed { Order::SignedBytes } else { Order::Bytes }, query)
}

async fn next_key(
    service: &Service,
    requester: &Requester,
    bucket: &str,
    walk: &mut Walk,
) -> Result<Option<Found>, Failure> {
    loop {
        let (directory, after) = match walk.next() {
            Next::Found(found) => match why_not_listed(&found.key, walk.is_plain()) {
                None => return Ok(Some(found)),
                Some(cause) => {
                    let path = requester.target(bucket, &found.key).path;
                    tracing::warn!("{path:?} is left out of an S3 listing: {cause}");
                    continue;
                }
            },
            Next::End => return Ok(None),
            Next::List { directory, after } => (directory, after),
        };
        let list = List { target: requester.target(bucket, &directory), after };
        let (listing, versions) = match service.list_versions(&requester.caller, list).await {
            Err(failure) if is_absent(failure.code) => Default::default(),
            other => other?,
        };
        walk.take(listing, &versions);
    }
}

fn why_not_listed(key: &str, is_plain: bool) -> Option<String> {
    if key.len() > MAX_LISTED_KEY_BYTES {
        return Some(format!("its key has over {MAX_LISTED_KEY_BYTES} bytes"));
    }
    (is_plain && !fits_xml(key))
        .then(|| "XML cannot hold its name without encoding-type=url".into())
}

/// A directory with no file under it is an empty object whose key ends in `/`. Clients take it for
/// missing otherwise.
pub(super) async fn marker(
    service: &Service,
    requester: &Requester,
    bucket: &str,
    key: &str,
) -> Result<Option<Entry>, Failure> {
    let mut walk = new_walk(service, Query { prefix: key.into(), ..Query::default() });
    match next_key(service, requester, bucket, &mut walk).await? {
        Some(_) => Ok(None),
        None => directory_as_object(service, requester, bucket, key).await,
    }
}

async fn directory_as_object(
    service: &Service,
    requester: &Requester,
    bucket: &str,
    key: &str,
) -> Result<Option<Entry>, Failure> {
    let found = match service.stat(&requester.caller, requester.target(bucket, key)).await {
        Err(failure) if is_absent(failure.code) => return Ok(None),
        found => found?,
    };
    Ok(found.is_directory.then_some(Entry {
        name: found.name,
        kind: EntryKind::File,
        length: 0,
        modified_ms: found.modified_ms,
        mode: found.mode,
        owner: found.owner,
        group: found.group,
        file_id: found.file_id,
        being_written: false,
    }))
}
