//! This node's part in a cluster. Nodes share nothing: each works the ring out from the same list
//! of members that have its origins, tells it to clients, and serves whatever it is asked for.
//!
//! | Module | Job |
//! |---|---|
//! | `args`, `identity` | The flags; the id that is kept with the volumes |
//! | `zookeeper`, `registry`, `list` | The two sources of members |
//! | `load` | The hot stripes that clients spread |
//! | `peers`, `replicate`, `drain` | Having other nodes load pages: for a rule, and before leaving |

mod args;
mod drain;
mod identity;
mod list;
mod load;
mod peers;
mod registry;
mod replicate;
mod zookeeper;

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use ringcache_auth::Caller;
use ringcache_protocol::cluster::{Member, MemberState, Ring, View};
use ringcache_protocol::{ByteRange, Code, Failure, OriginInfo, Reply, Request, status};
use tokio::sync::watch;

pub use self::args::ClusterArgs;
pub(crate) use self::args::ClusterSettings;
use self::args::Source;
use self::drain::Drainer;
pub(crate) use self::identity::settle_node_id;
use self::load::Meter;
use self::peers::Peers;
use self::replicate::Replicator;
use crate::service::{OpenFile, Service};
use crate::{Error, Settings};

pub(crate) struct Cluster {
    settings: ClusterSettings,
    /// This node, as it wants to be listed.
    own: watch::Sender<Member>,
    /// What it caches. Only nodes that cache the same share a ring.
    origins: Vec<OriginInfo>,
    ring: RwLock<Arc<Ring>>,
    problem: Mutex<Option<String>>,
    /// Whether the source has been tried once.
    tried: watch::Sender<bool>,
    peers: Peers,
    meter: Meter,
    replicator: Replicator,
    drainer: Drainer,
}

impl Cluster {
    /// `None` for a node that stands alone.
    pub fn new(
        node: &Settings,
        id: &str,
        listening: SocketAddr,
        origins: Vec<OriginInfo>,
    ) -> Result<Option<Self>, Error> {
        let Some(settings) = node.cluster.clone() else { return Ok(None) };
        if !is_plain(id) {
            return Err(Error::Usage(format!(
                "in a cluster, a --node-id is made of letters, digits and . _ -, unlike {id:?}"
            )));
        }
        let own = Member {
            id: id.into(),
            address: settings.address(listening),
            capacity_bytes: node.engine.disks.iter().map(|disk| disk.bytes).sum(),
            up: true,
            state: MemberState::Serving,
            stripe_bytes: settings.stripe_bytes,
            replicas: settings.replicas,
        };
        let root = origins[0].uri.clone();
        Ok(Some(Self {
            settings,
            origins,
            ring: Arc::new(Ring::new(view_of(vec![own.clone()], root, true))).into(),
            own: watch::Sender::new(own),
            problem: Mutex::new(None),
            tried: watch::Sender::new(false),
            peers: Peers::new(node),
            meter: Meter::default(),
            replicator: Replicator::default(),
            drainer: Drainer::default(),
        }))
    }

    pub fn ring(&self) -> Arc<Ring> {
        self.ring.read().clone()
    }

    /// Returns once this node has joined, or has failed to and serves all the same.
    pub async fn wait_for_first_try(&self) {
        let _ = self.tried.subscribe().wait_for(|tried| *tried).await;
    }

    pub fn status(&self) -> status::Cluster {
        let View { stripe_bytes, replicas, members, .. } = self.ring().view().clone();
        let (source, problem) = (self.settings.source.to_string(), self.problem.lock().clone());
        status::Cluster { source, problem, stripe_bytes, replicas, members }
    }

    /// Call it for each read request.
    pub fn note_read(&self, open: &OpenFile, ranges: &[ByteRange]) {
        self.meter.note(self, open, ranges);
        self.note_warm(open, ranges);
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

    fn own_id(&self) -> String {
        self.own.borrow().id.clone()
    }

    fn publish(&self, members: Vec<Member>, problem: Option<String>) {
        self.replace_ring(members, false, problem);
    }

    fn freeze(&self, cause: &str) {
        let members = self.ring().view().members.clone();
        self.replace_ring(members, true, Some(format!("the ring is frozen: {cause}")));
    }

    fn replace_ring(&self, members: Vec<Member>, frozen: bool, problem: Option<String>) {
        let old = self.ring();
        let view = view_of(members, old.view().root.clone(), frozen);
        let ClusterSettings { stripe_bytes, replicas, .. } = self.settings;
        let outvoted = (view.stripe_bytes, view.replicas) != (stripe_bytes, replicas);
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
            let ring = Arc::new(old.with(view));
            *self.ring.write() = ring;
        }
        let before = std::mem::replace(&mut *self.problem.lock(), problem.clone());
        if let Some(problem) = problem.filter(|it| Some(it) != before.as_ref()) {
            tracing::warn!("{problem}");
        }
        self.tried.send_replace(true);
    }
}

/// Never returns in a cluster.
pub(crate) async fn run(service: Arc<Service>) {
    let Some(cluster) = &service.cluster else { return };
    let membership = async {
        match &cluster.settings.source {
            Source::ZooKeeper(location) => zookeeper::follow(cluster, location).await,
            Source::List(addresses) => list::follow(cluster, addresses).await,
        }
    };
    tokio::join!(membership, cluster.meter.run(), cluster.replicate(), cluster.drain(&service));
}

/// The requests behind the cluster feature.
pub(crate) fn answer(
    service: &Service,
    caller: &Caller,
    request: Request,
) -> Result<Reply, Failure> {
    let refusal = || Failure::new(Code::Unsupported, "this node was started without --cluster");
    let cluster = service.cluster.as_ref().ok_or_else(refusal)?;
    Ok(match request {
        Request::GetRing(known_tag) => match cluster.ring().view() {
            view if view.tag == known_tag => {
                Reply::Ring(View { tag: known_tag, ..View::default() })
            }
            view => Reply::Ring(view.clone()),
        },
        Request::GetLoad => Reply::Load(cluster.meter.load()),
        Request::GetMember => Reply::Member(cluster.own.borrow().clone()),
        Request::Drain(drain) => Reply::DrainProgress(cluster.order_drain(service, caller, drain)?),
        _ => return Err(Failure::new(Code::Unsupported, "unexpected request")),
    })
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

fn describe(origins: &[OriginInfo]) -> String {
    origins.iter().map(OriginInfo::to_string).collect::<Vec<_>>().join(" and ")
}

/// The earliest wins a tie.
fn commonest<T: Ord>(votes: &[T]) -> Option<&T> {
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    votes.iter().for_each(|vote| *counts.entry(vote).or_default() += 1);
    votes.iter().rev().max_by_key(|vote| counts[vote])
}

/// Safe in a name in ZooKeeper.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
