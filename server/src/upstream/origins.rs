//! Which origin a path belongs to.

use std::sync::Arc;

use ringcache_auth::OriginAuth;
use ringcache_origin::{Error, KeyedLimit, Origin, OriginPath};
use ringcache_protocol::{Code, Failure, OriginInfo};
use tokio::sync::Semaphore;

use crate::budget::Pool;
use crate::failure::IntoFailure;

const MAX_PAGES_BEING_FILLED: usize = 256;
const MAX_RUNS_PER_FILE: usize = 32;
/// Each may take some 256 KiB of heap.
const MAX_LISTINGS: usize = 32;

/// An origin, with its own part of each limit. One that hangs holds nothing of the others'.
pub(crate) struct Upstream {
    pub origin: Arc<dyn Origin>,
    /// One for each page that is being filled.
    pub slots: Semaphore,
    /// By version. One file leaves at least half of the slots to the others.
    pub runs: KeyedLimit<[u8; 16]>,
    /// For pages that are fetched ahead of their readers.
    pub windows: Arc<Pool>,
    /// For pages that wait to be confirmed.
    pub unconfirmed: Arc<Pool>,
    pub listings: Semaphore,
}

impl Upstream {
    /// The name under which the cache knows the path, however the client spelt it.
    pub fn uri_of(&self, path: &OriginPath) -> String {
        format!("{}{path}", self.origin.uri())
    }
}

pub(crate) struct Origins(Vec<Arc<Upstream>>);

impl Origins {
    pub fn new(origins: Vec<Arc<dyn Origin>>, arena_bytes: usize, page_bytes: usize) -> Self {
        let quarter = arena_bytes / 4 / origins.len();
        let slots = (quarter / page_bytes).clamp(1, MAX_PAGES_BEING_FILLED);
        let upstream = |origin| {
            Arc::new(Upstream {
                origin,
                slots: Semaphore::new(slots),
                runs: KeyedLimit::new((slots / 2).clamp(1, MAX_RUNS_PER_FILE)),
                windows: Pool::new(quarter),
                unconfirmed: Pool::new(quarter),
                listings: Semaphore::new(MAX_LISTINGS),
            })
        };
        Self(origins.into_iter().map(upstream).collect())
    }

    /// The one that plain paths lie under.
    pub fn first(&self) -> &dyn Origin {
        &*self.0[0].origin
    }

    pub fn uris(&self) -> Vec<String> {
        self.0.iter().map(|upstream| upstream.origin.uri().to_owned()).collect()
    }

    /// Equal on nodes where every path means the same file. Only the first one's position matters.
    pub fn describe(&self) -> Vec<OriginInfo> {
        let describe = |origin: &dyn Origin| {
            let mut backends = origin.backends();
            backends.sort();
            OriginInfo { uri: origin.uri().into(), backends }
        };
        let mut described: Vec<_> = self.0.iter().map(|it| describe(&*it.origin)).collect();
        described[1..].sort();
        described
    }

    pub fn resolve(&self, text: &str) -> Result<(Arc<Upstream>, OriginPath), Failure> {
        let is_uri = !text.starts_with('/') && text.contains(":/");
        let found = match is_uri {
            true => self.0.iter().find_map(|it| Some((it, it.origin.locate(text)?))),
            false => Some((&self.0[0], OriginPath::parse(text))),
        };
        let (upstream, path) = found.ok_or_else(|| {
            let message =
                format!("{text:?} is under none of this server's origins: {:?}", self.uris());
            Failure::new(Code::UnknownOrigin, message)
        })?;
        Ok((upstream.clone(), path.map_err(Error::into_failure)?))
    }
}

pub(crate) fn auth_of(origin: &dyn Origin) -> OriginAuth {
    OriginAuth::of(origin.uri(), origin.uses_kerberos())
}
