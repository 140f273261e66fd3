//! A `zk://` address stands for the members that are registered there.

use std::collections::HashSet;
use std::time::Duration;

use ringcache_protocol::cluster::Registration;

use crate::Options;
use crate::address::Address;
use crate::zookeeper::{Location, Session, timed};

const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
/// Any one of them knows the ring.
const MAX_SEEDS: usize = 8;

/// Shuffled, so that clients do not all ask one server; those that are up come first.
pub(crate) async fn discover(
    Location { hosts, path }: &Location,
    options: &Options,
) -> Result<Vec<Address>, String> {
    let session = Session::connect(hosts, SESSION_TIMEOUT, &options.credentials).await?;
    let children = timed(async {
        match session.list_children(path).await {
            Err(zookeeper_client::Error::NoNode) => Ok(Vec::new()),
            listed => listed,
        }
    });
    let children = children.await?;
    let mut members = Registration::parse_all(&children);
    if members.is_empty() {
        return Err("no node is registered there; give the servers' --cluster".into());
    }
    let digests = Registration::parse_origins(&children);
    let digest = |member: &Registration| digests.get(member.0.id.as_str()).copied();
    let live: HashSet<_> = members.iter().filter(|it| it.0.up).filter_map(digest).collect();
    if live.len() > 1 {
        return Err("the nodes there have different origins: give the address of one".into());
    }
    members.retain(|member| live.is_empty() || digest(member).is_none_or(|it| live.contains(it)));
    fastrand::shuffle(&mut members);
    members.sort_by_key(|member| !member.0.up);
    Ok(members.into_iter().take(MAX_SEEDS).map(|member| Address::Tcp(member.0.address)).collect())
}
