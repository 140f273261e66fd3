//! Reading is two steps, so that a front end can bound hits and misses apart: a stalled origin
//! must not hold up pages that are cached.

use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::{Core, Lookup, Miss, PageRead, Slice, Tier};
use ringcache_protocol::{ByteRange, Code, Failure, Source};
use ringcache_rules::shadow::Served;
use tokio::time::{Instant, timeout_at};

use super::fetch::{Outcome, Ticket};
use super::fetcher::Fetcher;
use super::open_file::{OpenFile, Piece};
use super::planner::{Plan, Planned, Planner};
use super::replication::Replication;
use super::stream::Stream;
use super::window::MAX_AHEAD_BYTES;
use crate::membership::Membership;
use crate::per_core_arc::PerCoreArc;

/// The origin's own failure says more than a missed deadline, so it gets this long to come first.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct PageReader {
    pub(super) fetcher: PerCoreArc<Fetcher>,
    pub(super) membership: Option<Arc<Membership>>,
    pub(super) replication: Option<Arc<Replication>>,
}

/// The work of a request. Most lie in one page, and need no plan.
pub(crate) enum Work {
    One(Planned),
    Many(Box<Plan>),
}

/// What [`PageReader::read_from_origin`] needs to know of the first step.
pub(crate) struct NotHere(Option<Miss>);

impl PageReader {
    /// Call it for each of a handle's requests, in order. It starts what is to be fetched first.
    pub fn begin(&self, stream: &Arc<Stream>, ranges: Vec<ByteRange>) -> Work {
        let length = stream.version.length;
        if let Some(membership) = &self.membership {
            membership.meter.record(&ranges, length, || (membership.ring(), stream.uri()));
        }
        self.replication.iter().for_each(|replication| replication.offer(stream, &ranges));
        stream.policy.expire();
        let mut planner = Planner::new(&self.fetcher, stream);
        let (mut end, mut ahead) = (0, 0);
        if let [ByteRange { offset, length: bytes }] = ranges[..] {
            end = offset.saturating_add(bytes).min(length);
            ahead = planner.window.advance(offset..end, stream.page_bytes);
            // A long request is its own read-ahead, and a warming one must bring in nothing else.
            if stream.keeps_all || end.saturating_sub(offset) > MAX_AHEAD_BYTES {
                ahead = 0;
            }
        }
        let mut pieces = stream.pieces(&ranges);
        let work = match (pieces.next(), pieces.next()) {
            (Some(piece), None) => {
                // A lone piece is looked up by its read, and so only once.
                Work::One(if ahead > 0 { planner.plan(piece, None) } else { planner.take(piece) })
            }
            _ => {
                drop(planner);
                let plan = self.plan(stream, ranges);
                planner = Planner::new(&self.fetcher, stream);
                Work::Many(Box::new(plan))
            }
        };
        if ahead > 0 {
            // The next stripe is another node's.
            let stripe_bytes = self.membership.as_ref().map(|it| it.ring().view().stripe_bytes);
            let limit = stripe_bytes.map_or(length, |it| end.next_multiple_of(it).min(length));
            planner.fetch_ahead(end, ahead, limit);
        }
        work
    }

    pub fn plan(&self, stream: &Arc<Stream>, ranges: Vec<ByteRange>) -> Plan {
        stream.policy.expire();
        Plan::new(self.fetcher.get().clone(), stream.clone(), ranges)
    }

    pub async fn read_from_cache(
        &self,
        core: &Core,
        open: &OpenFile,
        Planned { piece, read, pin }: &Planned,
    ) -> Result<(Slice, Source), NotHere> {
        if !open.cached || pin.as_ref().is_some_and(|it| it.ticket().is_some()) {
            return Err(NotHere(None));
        }
        open.policy.expire();
        let found = core.read(&open.user.share, &open.file, piece.page, read.clone()).await;
        if open.keeps_all {
            Box::pin(self.fetcher.keeper.persist_cached(open, piece.page)).await;
        }
        match found {
            Lookup::Miss(miss) => Err(NotHere(Some(miss))),
            Lookup::Hit(slice, Tier::Memory) => Ok((slice, credit(open, read, Source::Memory))),
            Lookup::Hit(slice, Tier::Disk) => Ok((slice, credit(open, read, Source::Disk))),
        }
    }

    /// The origin's deadline runs from `since`.
    pub async fn read_from_origin(
        &self,
        stream: &Arc<Stream>,
        Planned { piece, read, pin }: &Planned,
        NotHere(miss): NotHere,
        since: Instant,
    ) -> Result<(Slice, Source), Failure> {
        let fetch = async {
            // What failed before it was waited for may well work now.
            let pinned = pin.as_ref().and_then(|pin| Some((pin.ticket()?, pin.is_miss)));
            let mut pinned = pinned.filter(|(ticket, _)| !ticket.has_failed());
            // Another's fetch may fail for them alone, so the last try is one that nobody shares.
            for may_share in [true, true, false] {
                let (ticket, is_miss) = pinned.take().unwrap_or_else(|| {
                    let mut planner = Planner::new(&self.fetcher, stream);
                    let miss = miss.or_else(|| planner.note_miss(piece.page, &read.again()));
                    planner.claim_now(piece, miss.filter(|_| may_share))
                });
                let is_own = !ticket.is_joined;
                match wait_for(ticket, piece).await {
                    Ok((slice, source)) if is_miss => {
                        *stream.fetching().last_source.lock() = source;
                        return Ok((slice, source));
                    }
                    Ok((slice, _)) => return Ok((slice, credit(stream, read, Source::Memory))),
                    Err(Some(failure)) if is_own => return Err(failure),
                    Err(_) => {}
                }
            }
            Err(Failure::new(Code::Internal, "a fetch ended abruptly"))
        };
        let outcome = timeout_at(since + stream.upstream.deadline + GRACE, fetch).await;
        stream.note_miss();
        if stream.keeps_all {
            // Its fetch did not wait for the disks.
            self.fetcher.keeper.persist_cached(stream, piece.page).await;
        }
        outcome.unwrap_or_else(|_| Err(self.fetcher.too_slow(stream)))
    }

    /// Both steps, for a caller that needs nothing between them.
    pub async fn read(
        &self,
        core: &Core,
        stream: &Arc<Stream>,
        planned: &Planned,
    ) -> Result<(Slice, Source), Failure> {
        let since = Instant::now();
        match self.read_from_cache(core, stream, planned).await {
            Ok(hit) => Ok(hit),
            Err(not_here) => {
                Box::pin(self.read_from_origin(stream, planned, not_here, since)).await
            }
        }
    }

    /// Call it once for each piece that is served.
    pub fn account(&self, open: &OpenFile, piece: &Piece, source: Source) {
        let served = match source {
            Source::Memory | Source::Disk => Served::Hit,
            _ if open.policy.cached => Served::Miss,
            _ => Served::Passed,
        };
        self.fetcher.usage.record(&open.policy.usage, piece.range(), served);
        let (bytes, misses) = (piece.within.len() as u64, &self.fetcher.usage.misses);
        match served {
            Served::Hit => {
                misses.count_hit(&open.policy.reads, piece.page, bytes, source == Source::Disk)
            }
            _ => misses.count_miss(&open.policy.reads, piece.page, bytes),
        }
        self.fetcher.metrics.read_bytes[source as usize - 1].add(bytes);
    }
}

/// Bytes are a hit only if an earlier use paid for their fetch.
fn credit(open: &OpenFile, read: &PageRead, found_in: Source) -> Source {
    if read.has_missed { *open.fetching().last_source.lock() } else { found_in }
}

/// The error is `None` if the fetch was skipped.
async fn wait_for(mut ticket: Ticket, piece: &Piece) -> Result<(Slice, Source), Option<Failure>> {
    match ticket.outcome().await {
        Outcome::Arrived(page, source) => {
            let start = (piece.offset - ticket.fetch.range.start) as usize;
            Ok((page.slice(start..start + piece.within.len()), source))
        }
        Outcome::Failed(failure) => Err(Some(failure)),
        Outcome::Skipped => Err(None),
    }
}
