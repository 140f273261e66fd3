//! Which origin a path belongs to.

use std::sync::Arc;

use ringcache_auth::OriginAuth;
use ringcache_origin::{Error, Origin, OriginPath};
use ringcache_protocol::{Code, Failure, OriginInfo};
use tokio::sync::Semaphore;

use crate::failure::IntoFailure;

/// Each fetch also takes some heap in the origin's client, outside the arena.
const MAX_FETCHES_PER_ORIGIN: usize = 32;

pub(crate) struct Upstream {
    pub origin: Arc<dyn Origin>,
    /// One for each fetch in progress. An origin that hangs holds only its own.
    pub slots: Arc<Semaphore>,
}

impl Upstream {
    /// The name under which the cache knows the path, however the client spelt it.
    pub fn uri_of(&self, path: &OriginPath) -> String {
        format!("{}{path}", self.origin.uri())
    }
}

pub(crate) struct Origins(Vec<Arc<Upstream>>);

impl Origins {
    /// `pages` is how many the fetches of all origins may hold in memory.
    pub fn new(origins: Vec<Arc<dyn Origin>>, pages: usize) -> Self {
        let slots = (pages / origins.len()).clamp(1, MAX_FETCHES_PER_ORIGIN);
        let upstream =
            |origin| Arc::new(Upstream { origin, slots: Arc::new(Semaphore::new(slots)) });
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
