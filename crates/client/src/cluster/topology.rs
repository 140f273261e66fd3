//! The ring as last heard, and keeping it current.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::RwLock;
use ringcache_protocol::cluster::{FEATURE_CLUSTER, Member, Ring, View};
use ringcache_protocol::{Reply, Request};

use super::node::Node;
use crate::address::Address;
use crate::link::Link;
use crate::{Error, Options, Result, Servers};

const NODES_AT_ONCE: usize = 64;
const REFRESH: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Cluster {
    seeds: Servers,
    pub(super) options: Options,
    topology: RwLock<Arc<Topology>>,
}

/// A ring, and a node for each of its members.
#[derive(Debug)]
pub(super) struct Topology {
    pub ring: Arc<Ring>,
    pub nodes: Vec<Arc<Node>>,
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

    /// Runs `work` on the link of each member that has not left, in the order of their ids.
    pub async fn on_each<T, F>(&self, work: impl Fn(Arc<Link>) -> F) -> Vec<(Member, Result<T>)>
    where
        F: Future<Output = Result<T>>,
    {
        let (topology, work) = (self.topology(), &work);
        let members = topology.ring.view().members.iter().cloned().zip(topology.nodes.clone());
        let members: Vec<_> = members.filter(|(member, _)| !member.has_left()).collect();
        let calls = stream::iter(members)
            .map(|(member, node)| async move { (member, node.attempt(work).await) });
        calls.buffered(NODES_AT_ONCE).collect().await
    }

    pub(super) fn topology(&self) -> Arc<Topology> {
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
