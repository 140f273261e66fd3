//! Members from a static list. Each address is asked who it is, and keeps its place for good.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;
use ringcache_protocol::cluster::Member;

use super::Cluster;

const POLL: Duration = Duration::from_secs(1);

pub(super) async fn follow(cluster: &Cluster, addresses: &[String]) {
    let unknown = |at: &String| Member { id: at.clone(), address: at.clone(), ..Member::default() };
    let mut members: Vec<_> = addresses.iter().map(unknown).collect();
    let mut own = cluster.own.subscribe();
    loop {
        let own_id = own.borrow_and_update().id.clone();
        let answers = join_all(addresses.iter().map(|at| cluster.peers.member_at(at))).await;
        for (member, answer) in members.iter_mut().zip(answers) {
            match answer {
                Ok(answer) => *member = Member { address: member.address.clone(), ..answer },
                Err(_) => member.up = false,
            }
        }
        let (mut distinct, mut ids, mut problem) = (members.clone(), HashSet::new(), None);
        distinct.sort_by_key(|member| !member.up);
        distinct.retain(|Member { id, address, up, .. }| {
            let first = ids.insert(id.clone());
            if !first && *up {
                problem = Some(format!("{address} is left out: another listed node is {id:?} too"));
            }
            first
        });
        let left_out = "this node is not on the ring: no address in --cluster leads to it";
        cluster.publish(distinct, problem.or((!ids.contains(&own_id)).then(|| left_out.into())));
        let _ = tokio::time::timeout(POLL, own.changed()).await;
    }
}
