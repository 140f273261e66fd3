//! A cached value is found on the caller's own core. The origin is asked in the background.

use std::sync::Arc;
use std::time::Duration;

use ringcache_origin::{Entry, FileVersion, Listing, Origin, OriginPath, with_caller_context};
use ringcache_protocol::{Failure, MAX_CALLER_CONTEXT_BYTES, Open};

use super::key::{Key, Kind, Value};
use super::origin_cache::OriginCache;
use crate::background::Background;
use crate::config::Config;
use crate::failure::{IntoFailure, being_written};

pub(crate) struct MetadataCache {
    /// One for each HDFS origin, or none without a tailer.
    pub origins: Vec<Arc<OriginCache>>,
    background: Background,
}

impl MetadataCache {
    pub fn new(config: &Config, origins: &[Arc<dyn Origin>], background: Background) -> Self {
        let is_tailed = |uri: &str| !config.tailer.is_empty() && uri.starts_with("hdfs://");
        let tailed = origins.iter().filter(|origin| is_tailed(origin.uri()));
        let count = tailed.clone().count();
        let caches = tailed.map(|origin| Arc::new(OriginCache::new(origin.clone(), config, count)));
        Self { origins: caches.collect(), background }
    }

    /// Zero without a tailer.
    pub fn max_staleness(&self) -> Duration {
        self.origins.first().map(|cache| cache.max_staleness).unwrap_or_default()
    }

    /// The version to open. One that is being written has all that can be read of it.
    pub async fn version(
        &self,
        origin: &Arc<dyn Origin>,
        path: &OriginPath,
        request: &Open,
    ) -> Result<FileVersion, Failure> {
        let version = self.listed_version(origin, path, request).await?;
        if !version.is_being_written() {
            return Ok(version);
        }
        if request.flags & Open::ONLY_IF_CACHED != 0 {
            return Err(being_written(&format!("{}{path}", origin.uri())));
        }
        let (origin, user, path) = (origin.clone(), request.target.user.clone(), path.clone());
        let readable = async move { origin.readable(&user, &path, version).await };
        self.background.run(with_caller_context(caller_context(request), readable)).await
    }

    pub async fn status(
        &self,
        origin: &Arc<dyn Origin>,
        path: OriginPath,
        user: String,
    ) -> Result<Entry, Failure> {
        let value = self.lookup(origin, Key { path, user, kind: Kind::Status }).await?;
        let Value::Status(entry) = value else { unreachable!("another key's value") };
        Ok(entry)
    }

    pub async fn listing(
        &self,
        origin: &Arc<dyn Origin>,
        path: OriginPath,
        user: String,
        after: String,
    ) -> Result<Listing, Failure> {
        let value = self.lookup(origin, Key { path, user, kind: Kind::Listing { after } }).await?;
        let Value::Listing(listing) = value else { unreachable!("another key's value") };
        Ok(listing)
    }

    /// The next lookup of this file or tree goes to the origin.
    pub fn invalidate(&self, origin: &dyn Origin, path: &OriginPath) {
        self.cache_of(origin).inspect(|cache| cache.invalidate(path));
    }

    async fn listed_version(
        &self,
        origin: &Arc<dyn Origin>,
        path: &OriginPath,
        request: &Open,
    ) -> Result<FileVersion, Failure> {
        if let Some(version) = origin.version_at_once(path) {
            return Ok(version);
        }
        let key =
            Key { path: path.clone(), user: request.target.user.clone(), kind: Kind::Version };
        let fresh = request.flags & Open::FRESH != 0;
        let cached = self.cache_of(&**origin).filter(|_| !fresh).and_then(|cache| cache.get(&key));
        let value = match (cached, request.version) {
            (None, _) => self.fetch(origin, key, fresh, caller_context(request)).await,
            (Some(outcome), None) => outcome.map_err(IntoFailure::into_failure),
            (Some(Ok(Value::Version(it))), Some(demanded)) if it.id == demanded.0 => return Ok(it),
            // The client may have it from a server that heard of the change first.
            (Some(_), Some(_)) => self.fetch(origin, key, true, caller_context(request)).await,
        };
        let Value::Version(version) = value? else { unreachable!("another key's value") };
        Ok(version)
    }

    async fn lookup(&self, origin: &Arc<dyn Origin>, key: Key) -> Result<Value, Failure> {
        match self.cache_of(&**origin).and_then(|cache| cache.get(&key)) {
            Some(outcome) => outcome.map_err(IntoFailure::into_failure),
            None => self.fetch(origin, key, false, None).await,
        }
    }

    async fn fetch(
        &self,
        origin: &Arc<dyn Origin>,
        key: Key,
        fresh: bool,
        context: Option<Arc<str>>,
    ) -> Result<Value, Failure> {
        let (cache, origin) = (self.cache_of(&**origin).cloned(), origin.clone());
        let fetch = async move {
            match cache {
                Some(cache) => cache.fetch(key, fresh).await,
                None => key.fetch_from(&*origin).await,
            }
        };
        self.background.run(with_caller_context(context, fetch)).await
    }

    fn cache_of(&self, origin: &dyn Origin) -> Option<&Arc<OriginCache>> {
        self.origins.iter().find(|cache| cache.origin.uri() == origin.uri())
    }
}

/// What the NameNode's audit log is to say of the calls that are made for this open.
pub(crate) fn caller_context(request: &Open) -> Option<Arc<str>> {
    let text = &request.caller_context;
    let text = &text[..text.floor_char_boundary(MAX_CALLER_CONTEXT_BYTES)];
    // The log is a line for each call, with tabs between its fields.
    (!text.is_empty()).then(|| text.replace(char::is_control, " ").into())
}
