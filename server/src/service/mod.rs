//! The one service behind every front end. Open binds a handle to a version that the origin lets
//! this user read; read gives verified bytes of that version, from wherever they are.
//!
//! | Module | Job |
//! |---|---|
//! | this one, `status` | Open, stat and list; what the node says about itself |
//! | `reader`, `warmer`, `purger` | Read, warm and purge |
//! | `planner` | Which pages to fetch for a request, and ahead of it |
//! | `fetcher`, `fetch`, `l2_tier` | Getting them in runs, from L2 or the origin |
//! | `keeper`, `unconfirmed` | Confirming and keeping them |
//! | `replication` | Queueing pages for their replicas |
//! | `stream`, `window`, `open_file` | A handle's state |
//! | `authorizer`, `grants`, `users` | Who may ask about which path |

mod authorizer;
mod fetch;
mod fetcher;
mod grants;
mod keeper;
mod l2_tier;
mod open_file;
mod planner;
mod purger;
mod reader;
pub(crate) mod replication;
pub(crate) mod status;
mod stream;
mod unconfirmed;
mod users;
mod warmer;
mod window;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use ringcache_auth::{Authenticator, Caller};
use ringcache_engine::{Engine, IoMode, Store};
use ringcache_origin::{EntryKind, ErrorKind, FileVersion, Listing, OriginPath, Versions};
use ringcache_protocol::{Code, Entry, Failure, List, Open, ServerInfo, Target, VersionId};
use tokio::time::timeout;

use self::authorizer::{Authorized, Authorizer, not_granted};
use self::fetcher::{Fetcher, MAX_KEPT_READERS};
use self::keeper::Keeper;
use self::l2_tier::L2Tier;
pub(crate) use self::open_file::{OpenFile, Piece};
pub(crate) use self::planner::{Plan, Planned};
use self::purger::Purger;
use self::reader::PageReader;
pub(crate) use self::reader::{NotHere, Work};
use self::replication::Replication;
pub(crate) use self::stream::Stream;
pub(crate) use self::warmer::WarmUp;
use self::warmer::Warmer;
use crate::background::Background;
use crate::config::Config;
use crate::credits::Credits;
use crate::failure::IntoFailure;
use crate::membership::Membership;
use crate::metadata::{MetadataCache, caller_context};
use crate::metrics::Metrics;
use crate::per_core_arc::PerCoreArc;
use crate::rules::Rules;
use crate::shared_memory::SharedMemory;
use crate::upstream::l2::L2;
use crate::upstream::{Origins, Upstream};

const LISTING_ENTRIES: usize = 1000;

pub(crate) struct Service {
    pub authorizer: Authorizer,
    pub metadata: Arc<MetadataCache>,
    pub fetcher: Arc<Fetcher>,
    pub reader: PageReader,
    pub warmer: Warmer,
    pub purger: Purger,
    pub rules: Arc<Rules>,
    pub origins: Arc<Origins>,
    pub membership: Option<Arc<Membership>>,
    pub store: Arc<Store>,
    pub metrics: Arc<Metrics>,
    pub background: Background,
    pub shared_memory: SharedMemory,
    pub node_id: String,
    /// One for each connection that is let in with no token, where there are credentials.
    pub guests: Arc<Credits>,
    pub handles: Arc<Credits>,
    io: IoMode,
    cores: usize,
    started: Instant,
}

/// What a [`Service`] is built on.
pub(crate) struct Dependencies {
    pub node_id: String,
    pub authenticator: Arc<Authenticator>,
    pub origins: Origins,
    pub l2: Option<Arc<L2>>,
    pub metadata: MetadataCache,
    pub rules: Rules,
    pub membership: Option<Arc<Membership>>,
    pub replication: Option<Arc<Replication>>,
    pub shared_memory: SharedMemory,
    pub background: Background,
}

impl Service {
    pub fn new(config: &Config, engine: &Engine, on: Dependencies) -> Self {
        let Dependencies {
            node_id, authenticator, l2, membership, replication, background, ..
        } = on;
        let (store, metrics) = (engine.store().clone(), Arc::new(Metrics::new()));
        let (origins, metadata) = (Arc::new(on.origins), Arc::new(on.metadata));
        let rules = Arc::new(on.rules);
        let keeper = Arc::new(Keeper {
            store: store.clone(),
            l2: L2Tier(l2),
            metadata: metadata.clone(),
            background: background.clone(),
            holders: Default::default(),
            checked: Default::default(),
        });
        let fetcher = Arc::new(Fetcher {
            keeper,
            table: Default::default(),
            metrics: metrics.clone(),
            usage: rules.usage.clone(),
            kept_readers: Credits::new(MAX_KEPT_READERS),
        });
        Self {
            authorizer: Authorizer::new(authenticator.clone(), origins.clone(), store.clone()),
            reader: PageReader {
                fetcher: PerCoreArc::new(fetcher.clone()),
                membership: membership.clone(),
                replication: replication.clone(),
            },
            warmer: Warmer::new(fetcher.clone(), replication),
            purger: Purger {
                authenticator,
                origins: origins.clone(),
                rules: rules.clone(),
                fetcher: fetcher.clone(),
            },
            metadata,
            fetcher,
            rules,
            origins,
            membership,
            store,
            metrics,
            background,
            node_id,
            shared_memory: on.shared_memory,
            guests: Credits::new(config.max_guests()),
            handles: Credits::new(config.max_handles()),
            io: engine.io(),
            cores: engine.cores(),
            started: Instant::now(),
        }
    }

    pub fn authenticator(&self) -> &Arc<Authenticator> {
        &self.authorizer.authenticator
    }

    pub fn info(&self) -> ServerInfo {
        let max_staleness_ms = self.metadata.max_staleness().as_millis() as u32;
        ServerInfo { origins: self.origins.describe(), max_staleness_ms }
    }

    pub fn takes_presigned(&self) -> bool {
        let mut upstreams =
            self.origins.uris().into_iter().flat_map(|it| self.origins.resolve(&it));
        upstreams.any(|(upstream, _)| upstream.origin.takes_presigned())
    }

    /// Goes by the origin's answer to this user, so a hit needs the same permission as a miss.
    pub async fn open(&self, caller: &Caller, request: Open) -> Result<Arc<Stream>, Failure> {
        let outcome = self.bind(caller, &request).await;
        let action = if request.presigned.0.is_empty() { "open" } else { "presigned open" };
        self.authenticator().record(caller, action, Some(&request.target), outcome.as_ref().err());
        outcome
    }

    pub async fn stat(&self, caller: &Caller, target: Target) -> Result<Entry, Failure> {
        let stat = async {
            let Authorized { user, upstream, path, visible } =
                self.authorizer.authorize(caller, &target)?;
            match self.metadata.status(&upstream.origin, path, user.name.clone()).await? {
                found if visible.is_some() && found.kind == EntryKind::File => {
                    Err(not_granted(&target))
                }
                found => Ok(entry(found)),
            }
        };
        stat.await.inspect_err(|it| self.authorizer.record_denial(caller, "stat", &target, it))
    }

    pub async fn list(
        &self,
        caller: &Caller,
        List { target, after }: List,
    ) -> Result<ringcache_protocol::Listing, Failure> {
        let list = async {
            let authorized = self.authorizer.authorize(caller, &target)?;
            if let Some(names) = &authorized.visible {
                return self.list_only(&authorized, names, &after).await;
            }
            let Authorized { user, upstream, path, .. } = authorized;
            let listing = self.metadata.listing(&upstream.origin, path, user.name.clone(), after);
            self.in_turn(&upstream, listing).await
        };
        let Listing { entries, more, left_out } = list
            .await
            .inspect_err(|it| self.authorizer.record_denial(caller, "list", &target, it))?;
        let entries = entries.into_iter().map(entry).collect();
        Ok(ringcache_protocol::Listing { entries, more, left_out })
    }

    /// A listing with its files' versions, which always comes from the origin.
    pub async fn list_versions(
        &self,
        caller: &Caller,
        List { target, after }: List,
    ) -> Result<(Listing, Versions), Failure> {
        let list = async {
            let authorized = self.authorizer.authorize(caller, &target)?;
            let Some(names) = &authorized.visible else {
                let Authorized { user, upstream, path, .. } = authorized;
                let origin = upstream.origin.clone();
                let list = async move { origin.list_versions(&user.name, &path, &after).await };
                return self.in_turn(&upstream, self.background.run(list)).await;
            };
            let (listing, mut versions) =
                (self.list_only(&authorized, names, &after).await?, Versions::new());
            for file in listing.entries.iter().filter(|entry| entry.kind == EntryKind::File) {
                let target =
                    Target { path: format!("{}/{}", target.path, file.name), ..target.clone() };
                let open = self.open(caller, Open::new(target, 0)).await;
                let tag = open.map(|open| open.version.tag(file.file_id, file.modified_ms));
                versions.extend(tag.map(|tag| (file.name.clone(), tag)));
            }
            Ok((listing, versions))
        };
        list.await.inspect_err(|it| self.authorizer.record_denial(caller, "list", &target, it))
    }

    /// What a file's pages are kept under. Unlike an open, it leaves the cache as it is.
    pub async fn cache_id(&self, caller: &Caller, target: Target) -> Result<VersionId, Failure> {
        let Authorized { upstream, path, visible: None, .. } =
            self.authorizer.authorize(caller, &target)?
        else {
            return Err(not_granted(&target));
        };
        let version = self.metadata.version(&upstream.origin, &path, &Open::new(target, 0)).await?;
        Ok(VersionId(version.cache_id()))
    }

    async fn bind(&self, caller: &Caller, request: &Open) -> Result<Arc<Stream>, Failure> {
        let is_presigned = !request.presigned.0.is_empty();
        let authorized = match is_presigned {
            true => self.authorizer.defer_to_bucket(caller, request)?,
            false => self.authorizer.authorize(caller, &request.target)?,
        };
        let Authorized { user, upstream, path, visible: None } = authorized else {
            return Err(not_granted(&request.target));
        };
        let uri = upstream.uri_of(&path);
        let (version, etag) = match is_presigned {
            true => self.presigned_version(&upstream, &path, request).await?,
            false => {
                (self.metadata.version(&upstream.origin, &path, request).await?, String::new())
            }
        };
        let page_bytes = self.store.page_bytes() as u64;
        if version.length / page_bytes >= u64::from(u32::MAX) {
            return Err(Failure::new(Code::Unsupported, format!("{uri:?} has over 2^32 pages")));
        }
        let mut file = self.rules.labeler.open(&uri, &version);
        if request.version.is_some_and(|demanded| demanded.0 != version.id) {
            let message = format!("{uri:?} has changed since it was first opened");
            return Err(Failure::new(Code::FileChanged, message));
        }
        let policy = self.rules.policy_for(&uri, &user.name, &version, &file).await;
        file.group = policy.usage.group;
        let cached = policy.cached && version.uncacheable.is_none();
        if !cached && request.flags & Open::ONLY_IF_CACHED != 0 {
            return Err(Failure::new(Code::NotCached, format!("{uri:?} is not cached")));
        }
        Ok(Stream::new(OpenFile {
            version,
            etag,
            cached,
            keeps_all: cached && request.flags & Open::KEEP != 0,
            page_bytes,
            policy,
            path,
            user,
            file,
            caller_context: caller_context(request),
            fetching: Default::default(),
            upstream,
        }))
    }

    /// The bucket is asked each time, so a hit needs what a miss does.
    async fn presigned_version(
        &self,
        upstream: &Upstream,
        path: &OriginPath,
        request: &Open,
    ) -> Result<(FileVersion, String), Failure> {
        let (origin, path, url) =
            (upstream.origin.clone(), path.clone(), request.presigned.clone());
        let ask = async move {
            origin.presigned_version(&path, &url.0).await.map_err(|error| match error.kind {
                ErrorKind::InvalidPath => Failure::new(Code::UnknownOrigin, error.message),
                _ => error.into_failure(),
            })
        };
        self.background.run(ask).await
    }

    /// Listings are large, so each origin has only so many at once.
    async fn in_turn<T>(
        &self,
        upstream: &Upstream,
        list: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (deadline, began) = (upstream.deadline, Instant::now());
        let late = |_| {
            let uri = upstream.origin.uri();
            let message = format!("{uri} has too many listings to answer within {deadline:?}");
            Failure::new(Code::OriginUnavailable, message)
        };
        if let Ok(_turn) = upstream.listings.try_acquire() {
            return list.await;
        }
        let _turn = timeout(deadline, upstream.listings.acquire()).await.map_err(late)?;
        timeout(deadline.saturating_sub(began.elapsed()), list).await.map_err(late)?
    }

    /// Lists a directory as if it held only `names`.
    async fn list_only(
        &self,
        Authorized { user, upstream, path, .. }: &Authorized,
        names: &BTreeSet<String>,
        after: &str,
    ) -> Result<Listing, Failure> {
        let mut entries = Vec::new();
        for name in names.iter().filter(|name| name.as_str() > after) {
            if entries.len() == LISTING_ENTRIES {
                return Ok(Listing { entries, more: true, left_out: Vec::new() });
            }
            let child = OriginPath::parse(&format!("{path}/{name}"));
            let child = child.map_err(IntoFailure::into_failure)?;
            match self.metadata.status(&upstream.origin, child, user.name.clone()).await {
                Err(failure) if failure.code == Code::NotFound => {}
                found => entries.push(found?),
            }
        }
        Ok(Listing { entries, more: false, left_out: Vec::new() })
    }
}

pub(crate) fn entry(entry: ringcache_origin::Entry) -> Entry {
    Entry {
        name: entry.name,
        is_directory: entry.kind == EntryKind::Directory,
        length: entry.length,
        modified_ms: entry.modified_ms,
        mode: entry.mode,
        owner: entry.owner,
        group: entry.group,
        file_id: entry.file_id,
    }
}
