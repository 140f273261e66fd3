//! Which origin a path belongs to. The list may change while the node runs.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use ringcache_auth::OriginAuth;
use ringcache_origin::{Error, Origin, OriginPath, is_uri};
use ringcache_protocol::{Code, Failure, OriginInfo};
use thread_local::ThreadLocal;
use tokio::sync::Semaphore;

use super::limits::{Lane, Limits, Runs, Share};
use crate::budget::Pool;
use crate::config::Config;
use crate::failure::IntoFailure;

/// An origin and its limits, as one core sees them. An open file keeps its own through a reload.
pub(crate) struct Upstream {
    pub origin: Arc<dyn Origin>,
    pub deadline: Duration,
    /// One for each page that is being filled.
    pub slots: Arc<Semaphore>,
    pub runs: Arc<Runs>,
    /// For pages that are fetched ahead of their readers.
    pub windows: Arc<Pool>,
    /// For pages that wait to be confirmed.
    pub unconfirmed: Arc<Pool>,
    pub listings: Arc<Semaphore>,
}

impl Upstream {
    /// The name under which the cache knows the path, however the client spelt it.
    pub fn uri_of(&self, path: &OriginPath) -> String {
        format!("{}{path}", self.origin.uri())
    }
}

pub(crate) struct Origins {
    table: ArcSwap<Table>,
    arena_bytes: usize,
    page_bytes: usize,
    cores: usize,
}

#[derive(Default)]
struct Table {
    entries: Vec<Entry>,
    described: Vec<OriginInfo>,
    deadline: Duration,
    fetches_each: usize,
    edition: Edition,
}

struct Entry {
    origin: Arc<dyn Origin>,
    limits: Arc<Limits>,
    upstreams: ThreadLocal<Arc<Upstream>>,
}

/// Counts the changes, so that a connection can tell whether what it was told still holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edition {
    /// Of what plain paths mean.
    pub first: u64,
    pub all: u64,
}

impl Origins {
    pub fn new(
        origins: &[Arc<dyn Origin>],
        config: &Config,
        arena_bytes: usize,
        page_bytes: usize,
    ) -> Self {
        let (table, cores) = (ArcSwap::default(), config.engine().cores);
        let this = Self { table, arena_bytes, page_bytes, cores };
        this.set(origins, config);
        this
    }

    /// There is at least one. Call it in a runtime, and from one thread at a time.
    pub fn set(&self, origins: &[Arc<dyn Origin>], config: &Config) {
        let (old, bytes) = (self.table.load_full(), self.arena_bytes / 4 / origins.len());
        let slots = (bytes / self.page_bytes).clamp(1, config.max_fetches());
        let share = Share { slots, bytes };
        // Files that are still open on one that goes must not keep a larger share than the rest.
        old.entries.iter().for_each(|entry| entry.limits.resize(share));
        let entry = |origin: &Arc<dyn Origin>| {
            let kept = old.entries.iter().find(|entry| entry.origin.uri() == origin.uri());
            let limits = kept.map(|entry| entry.limits.clone());
            let limits = limits.unwrap_or_else(|| Arc::new(Limits::new(share, self.cores)));
            Entry { origin: origin.clone(), limits, upstreams: ThreadLocal::new() }
        };
        let mut described: Vec<_> = origins.iter().map(|origin| describe(&**origin)).collect();
        described[1..].sort();
        let edition = Edition {
            first: old.edition.first + u64::from(old.described.first() != described.first()),
            all: old.edition.all + u64::from(old.described != described),
        };
        let (entries, deadline) = (origins.iter().map(entry).collect(), config.origin_deadline);
        let table = Table { entries, described, deadline, fetches_each: slots, edition };
        self.table.store(Arc::new(table));
    }

    pub fn edition(&self) -> Edition {
        self.table.load().edition
    }

    /// `--max-fetches`, or what fits in memory if that is less.
    pub fn fetches_each(&self) -> usize {
        self.table.load().fetches_each
    }

    /// The one that plain paths lie under.
    pub fn first(&self) -> Arc<dyn Origin> {
        self.table.load().entries[0].origin.clone()
    }

    pub fn all(&self) -> Vec<Arc<dyn Origin>> {
        self.table.load().entries.iter().map(|entry| entry.origin.clone()).collect()
    }

    pub fn uris(&self) -> Vec<String> {
        self.table.load().entries.iter().map(|entry| entry.origin.uri().to_owned()).collect()
    }

    /// Equal on nodes where every path means the same file. Only the first one's position matters.
    pub fn describe(&self) -> Vec<OriginInfo> {
        self.table.load().described.clone()
    }

    pub fn resolve(&self, text: &str) -> Result<(Arc<Upstream>, OriginPath), Failure> {
        let table = self.table.load();
        let found = match is_uri(text) {
            true => table.entries.iter().find_map(|it| Some((it, it.origin.locate(text)?))),
            false => Some((&table.entries[0], OriginPath::parse(text))),
        };
        let (Entry { origin, limits, upstreams }, path) = found.ok_or_else(|| {
            let message =
                format!("{text:?} is under none of this server's origins: {:?}", self.uris());
            Failure::new(Code::UnknownOrigin, message)
        })?;
        let upstream = upstreams.get_or(|| {
            let Lane { slots, windows, unconfirmed } = limits.next_lane();
            let (runs, listings) = (limits.runs.clone(), limits.listings.clone());
            let (origin, deadline) = (origin.clone(), table.deadline);
            Arc::new(Upstream { origin, deadline, slots, runs, windows, unconfirmed, listings })
        });
        Ok((upstream.clone(), path.map_err(Error::into_failure)?))
    }
}

pub(crate) fn describe(origin: &dyn Origin) -> OriginInfo {
    let mut backends = origin.backends();
    backends.sort();
    OriginInfo { uri: origin.uri().into(), backends }
}

pub(crate) fn auth_of(origin: &dyn Origin) -> OriginAuth {
    OriginAuth::of(origin.uri(), origin.uses_kerberos())
}
