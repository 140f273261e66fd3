//! The one service behind every front end. Open binds a handle to a version that the origin lets
//! this user read; read gives verified bytes of that version, from wherever they are.

mod ahead;
mod authorise;
mod consult;
mod fetch;
mod metadata;
mod origins;
mod purge;
mod read;
mod second_level;
mod status;
mod stream;
mod users;
mod vitals;
mod warm;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

use ringcache_auth::{Authenticator, Caller};
use ringcache_engine::{Engine, FileId, IoMode, Store};
use ringcache_origin::{FileVersion, Origin, OriginPath};
use ringcache_protocol::{Code, Failure, Open};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use self::ahead::ReadAhead;
pub(crate) use self::authorise::without_names_unless_admin;
use self::authorise::{Cleared, not_granted};
use self::fetch::Fetches;
use self::origins::{Origins, Upstream};
pub(crate) use self::read::{Piece, pieces};
use self::stream::Stream;
use self::users::{User, Users};
use crate::Settings;
use crate::freshness::Freshness;
use crate::l2::L2;
use crate::policy::{Policy, Terms};
use crate::telemetry::Telemetry;

pub(crate) struct Service {
    pub store: Arc<Store>,
    pub telemetry: Telemetry,
    pub policy: Arc<Policy>,
    pub authenticator: Arc<Authenticator>,
    pub freshness: Freshness,
    pub node_id: String,
    pub cluster: Option<crate::cluster::Cluster>,
    pub arena_bytes: usize,
    origins: Origins,
    l2: Option<Arc<L2>>,
    origin_deadline: Duration,
    origin_runtime: Handle,
    users: Users,
    kept_readers: Arc<Semaphore>,
    fetches: Fetches,
    warm_slots: Semaphore,
    io: IoMode,
    cores: usize,
    started: Instant,
}

/// One user's handle on one version.
pub(crate) struct OpenFile {
    pub version: FileVersion,
    /// False when its bytes only pass through.
    pub cached: bool,
    terms: Terms,
    upstream: Arc<Upstream>,
    path: OriginPath,
    user: Arc<User>,
    file: ringcache_engine::File,
    page_bytes: u64,
    ahead: ReadAhead,
    stream: Stream,
    plain_id_misses: AtomicU32,
}

impl OpenFile {
    pub fn uri(&self) -> String {
        self.upstream.uri_of(&self.path)
    }

    /// How to open it on another node.
    pub fn target(&self) -> ringcache_protocol::Target {
        ringcache_protocol::Target { user: self.user.name.clone(), path: self.uri() }
    }

    pub fn is_replicated(&self) -> bool {
        self.cached && self.terms.replicated
    }

    pub fn page_bytes(&self) -> u64 {
        self.page_bytes
    }

    fn page_start(&self, page: u32) -> u64 {
        u64::from(page) * self.page_bytes
    }

    /// The last page is short.
    pub fn page_length(&self, page: u32) -> usize {
        (self.version.length - self.page_start(page)).min(self.page_bytes) as usize
    }
}

impl Service {
    pub fn new(
        settings: &Settings,
        engine: &Engine,
        origins: Vec<Arc<dyn Origin>>,
        l2: Option<Arc<L2>>,
        policy: Arc<Policy>,
        authenticator: Arc<Authenticator>,
        origin_runtime: Handle,
    ) -> Self {
        let stats = engine.store().stats();
        Self {
            store: engine.store().clone(),
            telemetry: Telemetry::new(),
            policy,
            authenticator,
            freshness: Freshness::new(settings.freshness.as_ref(), &origins),
            node_id: crate::cluster::settle_node_id(settings, &stats),
            cluster: None,
            arena_bytes: stats.arena_bytes as usize,
            origins: Origins::new(
                origins,
                stats.arena_bytes as usize / 4 / settings.engine.page_bytes,
            ),
            l2,
            origin_deadline: settings.origin_deadline,
            origin_runtime,
            users: Users::default(),
            kept_readers: Arc::new(Semaphore::new(stream::MAX_KEPT_READERS)),
            fetches: Fetches::new(stats.arena_bytes as usize),
            warm_slots: Semaphore::new(warm::PAGES_AT_ONCE),
            io: engine.io(),
            cores: engine.cores(),
            started: Instant::now(),
        }
    }

    /// Goes by the origin's answer to this user, so a hit needs the same permission as a miss.
    pub async fn open(&self, caller: &Caller, request: Open) -> Result<Arc<OpenFile>, Failure> {
        let outcome = self.bind(caller, &request).await;
        self.authenticator.record(caller, "open", Some(&request.target), outcome.as_ref().err());
        outcome
    }

    async fn bind(&self, caller: &Caller, request: &Open) -> Result<Arc<OpenFile>, Failure> {
        let Cleared { user, upstream, path, ways: None } = self.clear(caller, &request.target)?
        else {
            return Err(not_granted(&request.target));
        };
        let uri = upstream.uri_of(&path);
        let version = self.version_of(&upstream, &path, request).await?;
        let page_bytes = self.store.page_bytes() as u64;
        if version.length / page_bytes >= u64::from(u32::MAX) {
            return Err(Failure::new(Code::Unsupported, format!("{uri:?} has over 2^32 pages")));
        }
        let file = self.policy.open(self.file_id(&version, &uri), &uri, &version);
        if request.version.is_some_and(|demanded| demanded.0 != version.id) {
            let message = format!("{uri:?} has changed since it was first opened");
            return Err(Failure::new(Code::FileChanged, message));
        }
        let terms = self.policy.terms(&uri, &user.name, &version, &file).await;
        let cached = terms.cached && version.uncacheable.is_none();
        if !cached && request.flags & Open::ONLY_IF_CACHED != 0 {
            return Err(Failure::new(Code::NotCached, format!("{uri:?} is not cached")));
        }
        let ahead = ReadAhead::default();
        Ok(Arc::new(OpenFile {
            version,
            cached,
            terms,
            upstream,
            path,
            user,
            file,
            page_bytes,
            ahead,
            stream: Stream::default(),
            plain_id_misses: AtomicU32::new(0),
        }))
    }

    /// What the version's pages are kept under. Earlier releases used its plain id, and pages that
    /// they cached under this name since the file was written stay in use.
    pub fn file_id(&self, version: &FileVersion, uri: &str) -> FileId {
        let (plain, own) = (FileId(version.id), FileId(version.cache_id()));
        let since = (plain != own).then(|| self.store.on_disk_since(plain, uri)).flatten();
        if since.is_some_and(|second| version.owns_pages_since(second.into())) {
            plain
        } else {
            own
        }
    }

    /// Returns once every page that a reader has had is kept or dropped.
    pub async fn settle(&self) {
        self.fetches.settle().await;
    }

    /// Runs a call on the origins' threads. A library's panic there fails only this call.
    async fn ask<T: Send + 'static, E: IntoFailure>(
        &self,
        call: impl Future<Output = Result<T, E>> + Send + 'static,
    ) -> Result<T, Failure> {
        match self.origin_runtime.spawn(call).await {
            Ok(result) => result.map_err(E::into_failure),
            Err(error) => {
                Err(Failure::new(Code::Internal, format!("an origin call ended: {error}")))
            }
        }
    }
}

fn being_written(uri: &str) -> Failure {
    Failure::new(Code::BeingWritten, format!("{uri:?} is still being written, so it is not cached"))
}

trait IntoFailure: Send + 'static {
    fn into_failure(self) -> Failure;
}

impl IntoFailure for Failure {
    fn into_failure(self) -> Failure {
        self
    }
}
