//! A cached version or status is found on the caller's own core. All else happens in the background.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use ringcache_origin::{Entry, FileVersion, Listing, Origin, OriginPath, with_caller_context};
use ringcache_protocol::{Failure, MAX_CALLER_CONTEXT_BYTES, Open};
use tokio::sync::Notify;

use super::key::{Key, Kind, Outcome, Value};
use super::origin_cache::OriginCache;
use crate::background::Background;
use crate::config::Config;
use crate::failure::{IntoFailure, being_written};

pub(crate) struct MetadataCache {
    pub origins: OriginCaches,
    background: Background,
}

/// One for each HDFS origin, or none without a tailer.
#[derive(Default)]
pub(crate) struct OriginCaches {
    caches: ArcSwap<Vec<Arc<OriginCache>>>,
    changed: Notify,
}

impl OriginCaches {
    pub fn iter(&self) -> impl Iterator<Item = Arc<OriginCache>> + use<> {
        Vec::clone(&self.caches.load()).into_iter()
    }

    pub fn len(&self) -> usize {
        self.caches.load().len()
    }

    /// For one waiter, who misses no change.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// An origin that a reload has replaced has none.
    fn with<T>(&self, origin: &dyn Origin, work: impl FnOnce(&Arc<OriginCache>) -> T) -> Option<T> {
        let is_its = |cache: &&Arc<OriginCache>| std::ptr::addr_eq(&*cache.origin, origin);
        self.caches.load().iter().find(is_its).map(work)
    }
}

impl MetadataCache {
    pub fn new(config: &Config, origins: &[Arc<dyn Origin>], background: Background) -> Self {
        let cache = Self { origins: OriginCaches::default(), background };
        cache.set_origins(config, origins);
        cache
    }

    /// Those that stay keep what is known of them.
    pub fn set_origins(&self, config: &Config, origins: &[Arc<dyn Origin>]) {
        let is_tailed = |uri: &str| !config.tailer.is_empty() && uri.starts_with("hdfs://");
        let tailed = origins.iter().filter(|origin| is_tailed(origin.uri()));
        let count = tailed.clone().count();
        let caches = tailed.map(|origin| {
            let kept = self.origins.with(&**origin, Arc::clone);
            let kept = kept.inspect(|cache| cache.share_with(config, count));
            kept.unwrap_or_else(|| Arc::new(OriginCache::new(origin.clone(), config, count)))
        });
        self.origins.caches.store(Arc::new(caches.collect()));
        self.origins.changed.notify_one();
    }

    /// Zero without a tailer.
    pub fn max_staleness(&self) -> Duration {
        self.origins.caches.load().first().map(|cache| cache.max_staleness).unwrap_or_default()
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
        let key = Key { path, user, kind: Kind::Listing { after } };
        let value = match self.origins.with(&**origin, Arc::clone) {
            None => self.fetch(origin, key, false, None).await?,
            // Copying a thousand entries would hold up the hits on this core.
            Some(cache) => {
                let lookup = async move {
                    match cache.get(&key) {
                        Some(outcome) => outcome,
                        None => cache.fetch(key, false).await,
                    }
                };
                self.background.run(lookup).await?
            }
        };
        let Value::Listing(listing) = value else { unreachable!("another key's value") };
        Ok(listing)
    }

    /// The next lookup of this file or tree goes to the origin.
    pub fn invalidate(&self, origin: &dyn Origin, path: &OriginPath) {
        let caches = self.origins.iter().filter(|cache| cache.origin.uri() == origin.uri());
        caches.for_each(|cache| cache.invalidate(path));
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
        let cached = if fresh { None } else { self.cached(&**origin, &key) };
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
        match self.cached(&**origin, &key) {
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
        let (cache, origin) = (self.origins.with(&**origin, Arc::clone), origin.clone());
        let fetch = async move {
            match cache {
                Some(cache) => cache.fetch(key, fresh).await,
                None => key.fetch_from(&*origin).await,
            }
        };
        self.background.run(with_caller_context(context, fetch)).await
    }

    fn cached(&self, origin: &dyn Origin, key: &Key) -> Option<Outcome> {
        self.origins.with(origin, |cache| cache.get(key)).flatten()
    }
}

/// What the NameNode's audit log is to say of the calls that are made for this open.
pub(crate) fn caller_context(request: &Open) -> Option<Arc<str>> {
    let text = &request.caller_context;
    let text = &text[..text.floor_char_boundary(MAX_CALLER_CONTEXT_BYTES)];
    // The log is a line for each call, with tabs between its fields.
    (!text.is_empty()).then(|| text.replace(char::is_control, " ").into())
}
