//! The ring as this node sees it, and its own entry.

use std::mem::replace;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use ringcache_protocol::cluster::{Member, MemberState, Ring, View};
use ringcache_protocol::{OriginInfo, status};
use tokio::sync::watch;

use super::load::Meter;
use super::peers::Peers;
use crate::Error;
use crate::config::{ClusterConfig, Config, MemberSource, check_member_id};

pub(crate) struct Membership {
    /// This node, as it wants to be listed.
    pub own: watch::Sender<Member>,
    pub peers: Peers,
    pub meter: Meter,
    pub(super) config: ClusterConfig,
    pub(super) source: MemberSource,
    /// What it caches. Only nodes that cache the same share a ring.
    pub(super) origins: watch::Sender<Vec<OriginInfo>>,
    ring: ArcSwap<Ring>,
    problem: Mutex<Option<String>>,
    /// Whether the source has been tried once.
    tried: watch::Sender<bool>,
}

impl Membership {
    /// `None` for a node that stands alone.
    pub fn new(
        node: &Config,
        id: &str,
        listening: SocketAddr,
        origins: Vec<OriginInfo>,
    ) -> Result<Option<Self>, Error> {
        let config = node.cluster.clone();
        let Some(source) = config.source().map_err(Error::Usage)? else { return Ok(None) };
        check_member_id(id).map_err(Error::Usage)?;
        let own = Member {
            id: id.into(),
            address: config.address(listening),
            capacity_bytes: capacity_bytes(node),
            up: true,
            state: MemberState::Serving,
            stripe_bytes: config.stripe_size.0,
            replicas: config.replicas,
        };
        let root = origins[0].uri.clone();
        Ok(Some(Self {
            config,
            source,
            origins: watch::Sender::new(origins),
            ring: Arc::new(Ring::new(view_of(vec![own.clone()], root, true))).into(),
            own: watch::Sender::new(own),
            problem: Mutex::new(None),
            tried: watch::Sender::new(false),
            peers: Peers::new(node.own_credentials.credentials()),
            meter: Meter::default(),
        }))
    }

    pub fn ring(&self) -> Guard<Arc<Ring>> {
        self.ring.load()
    }

    /// After a reload it stands on the ring as it would after a restart.
    pub fn reconfigure(&self, node: &Config, origins: Vec<OriginInfo>) {
        let bytes = capacity_bytes(node);
        self.own.send_if_modified(|own| replace(&mut own.capacity_bytes, bytes) != bytes);
        self.origins.send_if_modified(|own| replace(own, origins) != *own);
    }

    /// Returns once this node has joined, or has failed to and serves all the same.
    pub async fn wait_for_first_try(&self) {
        let _ = self.tried.subscribe().wait_for(|tried| *tried).await;
    }

    pub fn status(&self) -> status::Cluster {
        let View { stripe_bytes, replicas, members, .. } = self.ring().view().clone();
        let (source, problem) = (self.source.to_string(), self.problem.lock().clone());
        status::Cluster { source, problem, stripe_bytes, replicas, members }
    }

    /// The parts of a file whose reads come to this node.
    pub fn own_stripes(&self, uri: &str, range: Range<u64>) -> Vec<Range<u64>> {
        let (ring, id) = (self.ring(), self.own_id());
        let members = &ring.view().members;
        let is_own = |part: &Range<u64>| {
            let first = ring.rank(ring.position(uri, part.start), 1, |index| members[index].up);
            first.iter().any(|index| members[*index].id == id)
        };
        ring.stripes(range).filter(is_own).collect()
    }

    pub fn own_id(&self) -> String {
        self.own.borrow().id.clone()
    }

    pub(super) fn publish(&self, members: Vec<Member>, problem: Option<String>) {
        self.replace_ring(members, false, problem);
    }

    pub(super) fn freeze(&self, cause: &str) {
        let members = self.ring().view().members.clone();
        self.replace_ring(members, true, Some(format!("the ring is frozen: {cause}")));
    }

    fn replace_ring(&self, members: Vec<Member>, frozen: bool, problem: Option<String>) {
        let old = self.ring();
        let view = view_of(members, self.origins.borrow()[0].uri.clone(), frozen);
        let ClusterConfig { stripe_size, replicas, .. } = self.config;
        let outvoted = (view.stripe_bytes, view.replicas) != (stripe_size.0, replicas);
        let problem = problem.or(outvoted.then(|| {
            "most nodes have another --stripe-size or --replicas, and the ring goes by them".into()
        }));
        if view.tag != old.view().tag {
            if view.members != old.view().members {
                let placed = view.members.iter().filter(|member| member.is_placed());
                let (all, up) = (placed.clone().count(), placed.filter(|it| it.up).count());
                tracing::info!("nodes on the ring: {all}, of which up: {up}");
                self.peers.keep_only(&view.members);
            }
            self.ring.store(Arc::new(old.with(view)));
        }
        let before = replace(&mut *self.problem.lock(), problem.clone());
        if let Some(problem) = problem.filter(|it| Some(it) != before.as_ref()) {
            tracing::warn!("{problem}");
        }
        self.tried.send_replace(true);
    }
}

fn capacity_bytes(node: &Config) -> u64 {
    node.cache.iter().map(|disk| disk.bytes).sum()
}

/// Equal on every node that has the same members, tag included.
fn view_of(mut members: Vec<Member>, root: String, frozen: bool) -> View {
    members.sort_by(|left, right| left.id.cmp(&right.id));
    let votes = members.iter().filter(|it| it.is_placed()).map(|it| (it.stripe_bytes, it.replicas));
    let (stripe_bytes, replicas) = *commonest(&votes.collect::<Vec<_>>()).unwrap_or(&(1 << 27, 1));
    let mut view = View { tag: 0, frozen, stripe_bytes, replicas, root, members };
    view.tag = xxhash_rust::xxh3::xxh3_64(format!("{view:?}").as_bytes()).max(1);
    view
}

pub(super) fn describe(origins: &[OriginInfo]) -> String {
    origins.iter().map(OriginInfo::to_string).collect::<Vec<_>>().join(" and ")
}

/// The earliest wins a tie.
pub(super) fn commonest<T: Ord>(votes: &[T]) -> Option<&T> {
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    votes.iter().for_each(|vote| *counts.entry(vote).or_default() += 1);
    votes.iter().rev().max_by_key(|vote| counts[vote])
}
