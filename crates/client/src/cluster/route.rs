//! A request goes to its stripe's first node that is up, and on a failure to the next.

use std::sync::Arc;

use ringcache_protocol::cluster::{Position, spread};
use ringcache_protocol::{Reply, Request};
use tokio::time::{Instant, sleep};

use super::node::Node;
use super::topology::{Cluster, Topology};
use crate::link::{Link, REDIAL_PAUSE};
use crate::{Code, Error, Result};

/// Beyond a stripe's replicas. Any member can serve any stripe, if only from the origin.
const SPARE_NODES: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aim<'a> {
    First(Position),
    /// Any replica, if the stripe is hot.
    Spread(Position),
    /// The member with this id, or else any.
    Rather(&'a str),
}

impl Cluster {
    /// A request that moves no file bytes. One that names no path prefers the member `home`.
    pub async fn call(&self, request: &Request, home: &str) -> Result<Reply> {
        let aim = match request {
            Request::Stat(target) => Aim::First(self.ring().position(&target.path, 0)),
            Request::List(list) => Aim::First(self.ring().position(&list.target.path, 0)),
            _ => Aim::Rather(home),
        };
        self.route(aim, |_, link| async move { link.call(request).await }).await
    }

    pub(super) async fn route<T, F>(
        &self,
        aim: Aim<'_>,
        mut work: impl FnMut(Arc<Node>, Arc<Link>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut tried, mut failure, mut refusals, mut give_up_at) = (Vec::new(), None, 0, None);
        loop {
            let topology = self.topology();
            let replicas = usize::from(topology.ring.view().replicas);
            let next =
                topology.choose(aim, &tried).filter(|_| tried.len() < replicas + SPARE_NODES);
            let Some(node) = next else {
                // As with a single server, a read outlasts a restart.
                let at = give_up_at.get_or_insert(Instant::now() + self.options.reconnect_window);
                if refusals > 0 || Instant::now() >= *at {
                    let attempts = "the ring has no node".into();
                    return Err(failure.unwrap_or(Error::Unreachable { attempts }));
                }
                tried.clear();
                sleep(REDIAL_PAUSE).await;
                continue;
            };
            match node.attempt(|link| work(node.clone(), link)).await {
                Err(error) if error.blames_server() => drop(failure.get_or_insert(error)),
                Err(error) if another_may_serve(&error) && refusals + 1 < replicas => {
                    (failure, refusals) = (Some(error), refusals + 1);
                }
                outcome => return outcome,
            }
            tried.push(node);
        }
    }
}

fn another_may_serve(error: &Error) -> bool {
    matches!(error.code(), Some(Code::OriginUnavailable | Code::LimitExceeded | Code::Internal))
}

impl Topology {
    /// A member that seems to be down is the last resort.
    fn choose(&self, aim: Aim<'_>, tried: &[Arc<Node>]) -> Option<Arc<Node>> {
        let Self { ring, nodes } = self;
        let members = &ring.view().members;
        let untried = |index: usize| !tried.iter().any(|node| Arc::ptr_eq(node, &nodes[index]));
        let usable =
            |index: usize| members[index].up && nodes[index].is_healthy() && untried(index);
        let position = match aim {
            Aim::First(position) | Aim::Spread(position) => position,
            Aim::Rather(id) => match members.iter().position(|member| member.id == id) {
                Some(index) if usable(index) => return Some(nodes[index].clone()),
                _ => ring.position(id, 0),
            },
        };
        let first = ring.rank(position, 1, usable).pop();
        let mut chosen = first.or_else(|| ring.rank(position, 1, untried).pop())?;
        if first.is_some() && aim == Aim::Spread(position) && nodes[chosen].finds_hot(position) {
            let replicas = ring.rank(position, ring.view().replicas.into(), usable);
            // A replica that is not in use yet is taken to be as busy as the first.
            let presumed = nodes[chosen].bytes_per_second().unwrap_or(0);
            let load = |index: &usize| nodes[*index].bytes_per_second().unwrap_or(presumed);
            let loads: Vec<_> = replicas.iter().map(load).collect();
            chosen = replicas.get(spread(&loads, fastrand::f64())).copied().unwrap_or(chosen);
        }
        Some(nodes[chosen].clone())
    }
}
