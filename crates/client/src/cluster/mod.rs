//! Reading from a cluster. A client has one of these only if its server is a member of one.
//!
//! | Module | Job |
//! |---|---|
//! | here | The ring as last heard, and keeping it current |
//! | `node` | One member's connection, health and load |
//! | `route` | Which member gets a request, and which one next |
//! | `striped` | A file that is open on several members |
//! | `members` | Requests to every member, and about one |
//! | `discover` | Finding members in ZooKeeper |

mod discover;
mod members;
mod node;
mod route;
mod striped;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::RwLock;
use ringcache_protocol::cluster::{FEATURE_CLUSTER, Ring, View};
use ringcache_protocol::{Reply, Request};

pub(crate) use self::discover::discover;
pub(crate) use self::members::all_of;
use self::node::Node;
pub(crate) use self::striped::Striped;
use crate::address::Address;
use crate::link::Link;
use crate::{Error, Options, Result, Servers};

const REFRESH: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Cluster {
    seeds: Servers,
    options: Options,
    topology: RwLock<Arc<Topology>>,
}

/// A ring, and a node for each of its members.
#[derive(Debug)]
struct Topology {
    ring: Arc<Ring>,
    nodes: Vec<Arc<Node>>,
}

impl Cluster {
    /// `None` for a server that stands alone, which is asked nothing.
    pub async fn of(link: &Arc<Link>, seeds: Servers) -> Result<Option<Arc<Self>>> {
        let options = link.options().clone();
        if options.direct || link.welcome().features & FEATURE_CLUSTER == 0 {
            return Ok(None);
        }
        let view = ask(link, 0).await?.ok_or_else(Error::wrong_reply)?;
        let nodes = view.members.iter().map(|member| Node::new(member, &options)).collect();
        let topology = Arc::new(Topology { ring: Arc::new(Ring::new(view)), nodes }).into();
        let cluster = Arc::new(Self { seeds, options, topology });
        tokio::spawn(follow(Arc::downgrade(&cluster), link.clone()));
        Ok(Some(cluster))
    }

    pub fn ring(&self) -> Arc<Ring> {
        self.topology.read().ring.clone()
    }

    fn topology(&self) -> Arc<Topology> {
        self.topology.read().clone()
    }

    /// Returns the source again if it is worth asking next time.
    async fn refresh(&self, source: Option<Arc<Link>>) -> Option<Arc<Link>> {
        let source = match source {
            Some(link) => link,
            None => Arc::new(Link::new(self.any_server()?, self.options.clone()).await.ok()?),
        };
        let ring = self.ring();
        let Some(view) = ask(&source, ring.view().tag).await.ok()? else {
            return (!ring.view().frozen).then_some(source);
        };
        let frozen = view.frozen;
        // A server that started during an outage knows only itself.
        if !frozen || ring.view().members.len() <= 1 {
            self.adopt(ring.with(view));
        }
        (!frozen).then_some(source)
    }

    /// Now and then a seed, in case every member has moved.
    fn any_server(&self) -> Option<Servers> {
        let ring = self.ring();
        let up: Vec<_> = ring.view().members.iter().filter(|member| member.up).collect();
        let member = fastrand::choice(up).filter(|_| fastrand::u8(..4) > 0);
        let address = member.map(|member| Address::Tcp(member.address.clone()));
        Some(Servers(vec![address.or_else(|| fastrand::choice(&self.seeds.0).cloned())?]))
    }

    /// A member that has moved, gone or come back starts afresh.
    fn adopt(&self, ring: Ring) {
        let old = self.topology();
        let known = old.ring.view().members.iter().zip(&old.nodes);
        let known: HashMap<_, _> =
            known.map(|(it, node)| ((&it.id, &it.address, it.up), node)).collect();
        let nodes = ring.view().members.iter().map(|it| {
            let kept = known.get(&(&it.id, &it.address, it.up)).copied().cloned();
            kept.unwrap_or_else(|| Node::new(it, &self.options))
        });
        let nodes = nodes.collect();
        *self.topology.write() = Arc::new(Topology { ring: Arc::new(ring), nodes });
    }
}

/// `None` if the known ring still holds.
async fn ask(link: &Link, known_tag: u64) -> Result<Option<View>> {
    match link.call(&Request::GetRing(known_tag)).await? {
        Reply::Ring(view) => Ok(Some(view).filter(|view| view.tag != known_tag)),
        _ => Err(Error::wrong_reply()),
    }
}

async fn follow(cluster: Weak<Cluster>, first: Arc<Link>) {
    let mut source = Some(first);
    loop {
        tokio::time::sleep(REFRESH).await;
        let Some(cluster) = cluster.upgrade() else { return };
        let refresh =
            tokio::time::timeout(cluster.options.failover_timeout, cluster.refresh(source));
        source = refresh.await.ok().flatten();
    }
}
