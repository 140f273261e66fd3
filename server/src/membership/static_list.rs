//! Members from a static list. Each address is asked who it is, and keeps its place for good,
//! unless it caches other origins.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
use ringcache_protocol::cluster::Member;

use super::state::{Membership, describe};

const POLL: Duration = Duration::from_secs(1);

pub(super) async fn follow(membership: &Membership, addresses: &[String]) {
    let unknown = |at: &String| Member { id: at.clone(), address: at.clone(), ..Member::default() };
    let mut members: Vec<_> = addresses.iter().map(unknown).collect();
    // By address: the origins of those that last answered with others.
    let mut foreign = BTreeMap::new();
    let mut own = membership.own.subscribe();
    loop {
        let own_id = own.borrow_and_update().id.clone();
        let answers = join_all(addresses.iter().map(|at| membership.peers.member_at(at))).await;
        for (member, answer) in members.iter_mut().zip(answers) {
            match answer {
                Ok((answer, origins)) => {
                    *member = Member { address: member.address.clone(), ..answer };
                    if origins.is_empty() || origins == *membership.origins.borrow() {
                        foreign.remove(&member.address);
                    } else {
                        foreign.insert(member.address.clone(), describe(&origins));
                    }
                }
                Err(_) => member.up = false,
            }
        }
        let (mut distinct, mut ids, mut problem) = (members.clone(), HashSet::new(), None);
        distinct.retain(|member| !foreign.contains_key(&member.address));
        if let Some((address, theirs)) = foreign.first_key_value() {
            let ours = describe(&membership.origins.borrow());
            problem = Some(format!(
                "{address} is left out, as it has other origins: {theirs}, not {ours}"
            ));
        }
        distinct.sort_by_key(|member| !member.up);
        distinct.retain(|Member { id, address, up, .. }| {
            let first = ids.insert(id.clone());
            if !first && *up {
                problem = Some(format!("{address} is left out: another listed node is {id:?} too"));
            }
            first
        });
        let left_out = "this node is not on the ring: no address in --cluster leads to it";
        membership.publish(distinct, problem.or((!ids.contains(&own_id)).then(|| left_out.into())));
        let _ = tokio::time::timeout(POLL, own.changed()).await;
    }
}
