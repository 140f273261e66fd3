//! The stripes that other nodes cache. They are read as any client reads them, with its failover, so
//! that each is cached once whichever port is asked.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use metrics::{Counter, counter, describe_counter};
use parking_lot::Mutex;
use ringcache_client::{Buffer, Client, Error, File, OpenOptions, VersionId};
use ringcache_protocol::{Code, Failure};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use crate::background::Background;
use crate::membership::Membership;
use crate::service::OpenFile;

/// A columnar reader sends many ranges in a row, and each open costs the origin a call.
const KEPT_FOR: Duration = Duration::from_secs(2);
const MAX_KEPT_FILES: usize = 256;
const SEEDS: usize = 3;
/// After the cluster could not be joined, so that not every request waits to find that out.
const PAUSE: Duration = Duration::from_secs(5);
const WARN_EVERY: Duration = Duration::from_secs(10);

/// A user, a URI and a version.
type Key = (String, String, [u8; 16]);

pub(super) struct PeerReader {
    membership: Arc<Membership>,
    background: Background,
    /// The latest try to connect, and when it ended.
    client: tokio::sync::Mutex<Option<(Result<Client, Error>, Instant)>>,
    /// Each is given only to a user who has just opened that version here.
    kept: Mutex<LruCache<Key, (Arc<PeerFile>, Instant)>>,
    warned: Mutex<Option<Instant>>,
    bytes: Counter,
    failures: Counter,
}

/// One version of a file on the other nodes, as one user. Its first read opens it.
pub(super) struct PeerFile {
    peers: Arc<PeerReader>,
    user: String,
    uri: String,
    version: VersionId,
    opened: OnceCell<File>,
}

impl PeerReader {
    pub fn new(membership: Arc<Membership>, background: Background) -> Arc<Self> {
        let (bytes, failures) =
            ("ringcache_s3_peer_bytes_total", "ringcache_s3_peer_failures_total");
        describe_counter!(bytes, "Bytes that the S3 port read from the nodes that cache them");
        describe_counter!(failures, "Downloads that this node served itself, as its peers did not");
        let (bytes, failures) = (counter!(bytes), counter!(failures));
        [&bytes, &failures].into_iter().for_each(|it| it.increment(0));
        let kept = LruCache::new(MAX_KEPT_FILES.try_into().expect("not zero")).into();
        let (client, warned) = Default::default();
        Arc::new(Self { membership, background, client, kept, warned, bytes, failures })
    }

    /// The part of `range` that lies in its first stripe, and where to read it unless that is here.
    pub fn first_stripe(
        self: &Arc<Self>,
        user: &str,
        open: &OpenFile,
        range: Range<u64>,
    ) -> (Range<u64>, Option<Arc<PeerFile>>) {
        let part = self.membership.ring().stripes(range.clone()).next().unwrap_or(range);
        if !self.membership.own_stripes(&open.uri(), part.clone()).is_empty() {
            return (part, None);
        }
        let new = || {
            let (uri, version) = (open.uri(), VersionId(open.version.id));
            let (peers, user, opened) = (self.clone(), user.into(), OnceCell::new());
            (Arc::new(PeerFile { peers, user, uri, version, opened }), Instant::now())
        };
        let mut kept = self.kept.lock();
        let (file, used) = kept.get_or_insert_mut(key_of(user, open), new);
        *used = Instant::now();
        (part, Some(file.clone()))
    }

    /// Never returns.
    pub async fn close_idle_files(self: Arc<Self>) {
        loop {
            tokio::time::sleep(KEPT_FOR / 2).await;
            self.kept.lock().retain(|_, (_, used)| used.elapsed() < KEPT_FOR);
        }
    }

    pub fn note_failure(&self, user: &str, open: &OpenFile, cause: &str) {
        self.kept.lock().pop(&key_of(user, open));
        self.failures.increment(1);
        let mut warned = self.warned.lock();
        if warned.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            *warned = Some(Instant::now());
            tracing::warn!(
                "the S3 port serves other nodes' stripes of {:?}: {cause:?}",
                open.uri()
            );
        }
    }

    async fn client(&self) -> Result<Client, Error> {
        let mut latest = self.client.lock().await;
        if let Some((client, ended)) = &*latest
            && (client.is_ok() || ended.elapsed() < PAUSE)
        {
            return client.clone();
        }
        let mut options = self.membership.peers.options.clone();
        options.direct = false;
        // This node first, so that both go by the same ring.
        let (mut members, id) =
            (self.membership.ring().view().members.clone(), self.membership.own_id());
        members.sort_by_key(|member| (member.id != id, !member.up));
        let seeds: Vec<_> = members.into_iter().take(SEEDS).map(|member| member.address).collect();
        let client = Client::connect_with(seeds.join(",").parse()?, options).await;
        latest.insert((client, Instant::now())).0.clone()
    }
}

impl PeerFile {
    /// Connections must not land on the engine's cores, so it runs in the background.
    pub async fn read(self: Arc<Self>, range: Range<u64>) -> Result<Buffer, Failure> {
        let (runtime, mut task) = (self.peers.background.0.clone(), JoinSet::new());
        let read = async move {
            let open = || async {
                let client = self.peers.client().await?.as_user(&self.user);
                client.open_with(&self.uri, OpenOptions::default().version(self.version)).await
            };
            let file = self.opened.get_or_try_init(open).await?;
            let bytes = file.read_at(range.start, range.end - range.start).await?;
            self.peers.bytes.increment(bytes.len() as u64);
            Ok::<_, Error>(bytes)
        };
        task.spawn_on(read, &runtime);
        let failed = |cause: String| Failure::new(Code::Internal, cause);
        let ended = task.join_next().await.expect("one task");
        ended.map_err(|it| failed(it.to_string()))?.map_err(|it| failed(it.to_string()))
    }
}

fn key_of(user: &str, open: &OpenFile) -> Key {
    (user.into(), open.uri(), open.version.cache_id())
}
