//! The children of a cluster's ZooKeeper node. Their names say everything, so that one listing is
//! a consistent picture of any number of members.
//!
//! ```text
//! member1,ID,ADDRESS,CAPACITY,STRIPE,REPLICAS,STATE    persistent: its place on the ring
//! origins1,ID,DIGEST                                   persistent: a hash of what it caches
//! live1,ID                                             ephemeral: it is up
//! ```

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Member, MemberState};

/// A member as ZooKeeper lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration(pub Member);

impl Registration {
    /// Where a `zk://` address has no path.
    pub const DEFAULT_PATH: &str = "/ringcache/cluster";

    pub fn member_name(&self) -> String {
        let Member { id, address, capacity_bytes, stripe_bytes, replicas, state, .. } = &self.0;
        let state = state.name();
        format!("member1,{id},{address},{capacity_bytes},{stripe_bytes},{replicas},{state}")
    }

    pub fn live_name(&self) -> String {
        format!("live1,{}", self.0.id)
    }

    pub fn origins_name(&self, digest: &str) -> String {
        format!("origins1,{},{digest}", self.0.id)
    }

    /// The digest of each member's origins, by its id.
    pub fn parse_origins(children: &[String]) -> HashMap<&str, &str> {
        children.iter().filter_map(|it| it.strip_prefix("origins1,")?.split_once(',')).collect()
    }

    /// In the order of their ids. Names of any other form are ignored.
    pub fn parse_all(children: &[String]) -> Vec<Self> {
        let live: HashSet<_> = children.iter().filter_map(|it| it.strip_prefix("live1,")).collect();
        let members = children.iter().filter_map(|name| {
            let fields: Vec<_> = name.split(',').collect();
            let ["member1", id, address, capacity, stripe, replicas, state] = fields[..] else {
                return None;
            };
            let states = [MemberState::Serving, MemberState::Draining, MemberState::Drained];
            let member = Member {
                id: id.into(),
                address: address.into(),
                capacity_bytes: capacity.parse().ok()?,
                up: live.contains(id),
                state: states.into_iter().find(|known| known.name() == state)?,
                stripe_bytes: stripe.parse().ok()?,
                replicas: replicas.parse().ok()?,
            };
            Some((id, Self(member)))
        });
        members.collect::<BTreeMap<_, _>>().into_values().collect()
    }
}
