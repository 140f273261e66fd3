//! Pages of keys. A walk is kept for a while after each page, so the next one goes on without
//! reading anything twice. Without it the next page is the same, and only costs more calls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ringcache_origin::{Entry, EntryKind, Listing};
use ringcache_protocol::{Failure, List};

use super::auth::Requester;
use super::errors::is_absent;
use super::folder::Order;
use super::walk::{Found, Next, Query, Walk, is_name};
use crate::service::Service;

const KEPT_FOR: Duration = Duration::from_secs(10);
const MAX_KEPT_WALKS: usize = 64;
const MAX_KEPT_ENTRIES: usize = 50_000;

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
                let signed = self.service.origins.first().sorts_bytes_as_signed();
                let order = if signed { Order::SignedBytes } else { Order::Bytes };
                let mut walk = Walk::new(order, position.query.clone());
                let mut first = self.next(requester, bucket, &mut walk).await?;
                let Query { prefix, after, .. } = &position.query;
                if first.is_none() && after < prefix {
                    let entry = marker(&self.service, requester, bucket, prefix).await?;
                    let found = |entry| Found {
                        key: prefix.clone(),
                        is_prefix: false,
                        entry,
                        version: None,
                    };
                    first = entry.map(found);
                }
                (walk, first)
            }
        };
        let mut found = Vec::new();
        while let Some(one) = next.take_if(|_| found.len() < max_keys) {
            found.push(one);
            next = self.next(requester, bucket, &mut walk).await?;
        }
        let Some((first, last)) = next.zip(found.last()) else {
            return Ok(Page { found, more_after: None });
        };
        position.query.after = last.key.clone();
        let more_after = Some(position.query.after.clone());
        self.keep(Kept { position, walk, first, since: Instant::now() });
        Ok(Page { found, more_after })
    }

    async fn next(
        &self,
        requester: &Requester,
        bucket: &str,
        walk: &mut Walk,
    ) -> Result<Option<Found>, Failure> {
        loop {
            let (directory, after) = match walk.next() {
                Next::Found(found) => return Ok(Some(found)),
                Next::End => return Ok(None),
                Next::List { directory, after } => (directory, after),
            };
            let list = List { target: requester.target(bucket, &directory), after };
            let (listing, versions) =
                match self.service.list_versions(&requester.caller, list).await {
                    Err(failure) if is_absent(failure.code) => {
                        (Listing { entries: Vec::new(), more: false }, Default::default())
                    }
                    other => other?,
                };
            walk.take(listing, &versions);
        }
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

/// An empty directory is an empty object whose key ends in `/`. Clients take it for missing otherwise.
pub(super) async fn marker(
    service: &Service,
    requester: &Requester,
    bucket: &str,
    key: &str,
) -> Result<Option<Entry>, Failure> {
    if bucket.is_empty() || !key.strip_suffix('/').is_some_and(|path| path.split('/').all(is_name))
    {
        return Ok(None);
    }
    let (caller, target) = (&requester.caller, requester.target(bucket, key));
    let found = async {
        let listing =
            service.list(caller, List { target: target.clone(), after: String::new() }).await?;
        if listing.entries.is_empty() {
            service.stat(caller, target).await.map(Some)
        } else {
            Ok(None)
        }
    };
    match found.await {
        Err(failure) if is_absent(failure.code) => Ok(None),
        found => Ok(found?.map(|it| Entry {
            name: it.name,
            kind: EntryKind::File,
            length: 0,
            modified_ms: it.modified_ms,
            mode: it.mode,
            owner: it.owner,
            group: it.group,
            file_id: it.file_id,
            being_written: false,
        })),
    }
}
