//! Members from ZooKeeper. A node registers a lasting place on the ring and an ephemeral sign of
//! life. Whoever sees a place without life for the grace period removes it, so nodes that started
//! at different times agree. Time without ZooKeeper counts against nobody.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use ringcache_client::zookeeper::{Location, Session, SessionState, timed};
use ringcache_protocol::cluster::{MAX_MEMBERS, Member, Registration};
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use super::registry::Registry;
use super::state::{Membership, describe};

const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
/// Well under the session timeout, so that a node is back before its old session is missed.
const RETRY: Duration = Duration::from_secs(2);
const GRACE_CHECK: Duration = Duration::from_secs(1);

pub(super) async fn follow(membership: &Membership, location: &Location) {
    loop {
        let Err(cause) = follow_session(membership, location).await;
        membership.freeze(&cause);
        // Spread out, or every node would come back in the same instant.
        tokio::time::sleep(RETRY.mul_f64(0.25 + fastrand::f64() * 0.75)).await;
    }
}

/// A dropped connection does not end the session, and with it the node's sign of life.
async fn follow_session(
    membership: &Membership,
    location: &Location,
) -> Result<Infallible, String> {
    let credentials = &membership.peers.options.credentials;
    let session = Session::connect(&location.hosts, SESSION_TIMEOUT, credentials).await?;
    let digest = format!("{:016x}", xxh3_64(describe(&membership.origins.borrow()).as_bytes()));
    let registry = Registry { session, path: &location.path, digest };
    loop {
        let mut states = registry.session.state_watcher();
        let Err(cause) = follow_connection(membership, &registry).await;
        // A call may fail a moment before the state changes.
        if timeout(RETRY / 10, states.changed()).await.is_err() {
            return Err(cause);
        }
        membership.freeze(&cause);
        while states.state() != SessionState::SyncConnected {
            if states.state().is_terminated()
                || timeout(SESSION_TIMEOUT, states.changed()).await.is_err()
            {
                return Err(cause);
            }
        }
    }
}

/// A watch can be lost over a reconnect, so any change of state ends this.
async fn follow_connection(
    membership: &Membership,
    registry: &Registry<'_>,
) -> Result<Infallible, String> {
    let ours = describe(&membership.origins.borrow());
    let (mut states, mut own) = (registry.session.state_watcher(), membership.own.subscribe());
    let (mut absent_since, mut registered) = (HashMap::new(), false);
    timed(registry.create()).await?;
    // ZooKeeper wakes from a stall to end every session at once. Their nodes are about to register
    // again, and calling them down meanwhile would move their reads.
    let was_up = membership.ring().view().members.clone().into_iter().filter(|it| it.up);
    let mut spared: HashSet<_> = was_up.map(|it| it.id).collect();
    let spared_until = tokio::time::Instant::now() + SESSION_TIMEOUT;
    loop {
        if !registered {
            registry.close().await?;
        }
        let wanted = Registration(own.borrow_and_update().clone());
        let (names, changed) =
            timed(registry.session.list_and_watch_children(registry.path)).await?;
        let listed = Registration::parse_all(&names);
        let found = listed.iter().find(|it| it.0.id == wanted.0.id);
        let digests = Registration::parse_origins(&names);
        let is_foreign =
            |it: &Member| digests.get(&*it.id).is_some_and(|it| *it != registry.digest);
        let mut others = listed.iter().map(|it| &it.0).filter(|it| it.id != wanted.0.id);
        let foreign = others.find(|it| it.up && is_foreign(it));
        let mut problem = foreign.map(|Member { id, address, .. }| {
            format!("this node shares no ring with {id} at {address}, which has other origins than {ours}")
        });
        let mut members: Vec<_> =
            listed.iter().map(|it| it.0.clone()).filter(|it| !is_foreign(it)).collect();
        if !registered || found != Some(&wanted) {
            // Unregistered, it cannot be handed to the clients that look for the others here.
            if problem.is_none() {
                problem = obstacle(membership, &wanted.0, found, listed.len()).await;
            }
            if problem.is_none() {
                registered = timed(registry.register(&wanted, found, &names)).await?;
                continue;
            }
            if foreign.is_some() || members.is_empty() {
                members = vec![wanted.0.clone()];
            }
        }
        members.iter_mut().for_each(|it| it.up |= spared.contains(&it.id));
        membership.publish(members, problem.clone());

        let absent = listed.iter().filter(|it| !it.0.up);
        let since = |id| absent_since.get(id).copied().unwrap_or_else(Instant::now);
        absent_since = absent.clone().map(|it| (it.0.id.clone(), since(&it.0.id))).collect();
        let expire = async {
            loop {
                tokio::time::sleep(GRACE_CHECK).await;
                let is_overdue = |it: &&Registration| {
                    absent_since[&it.0.id].elapsed() >= membership.config.grace_period
                };
                if let Some(overdue) = absent.clone().find(is_overdue) {
                    return timed(registry.remove(overdue, &names)).await;
                }
            }
        };
        tokio::select! {
            _ = changed.changed() => {}
            _ = own.changed() => {}
            removed = expire => removed?,
            () = tokio::time::sleep_until(spared_until), if !spared.is_empty() => spared.clear(),
            () = tokio::time::sleep(SESSION_TIMEOUT), if problem.is_some() => {}
            state = states.changed() => return Err(format!("the ZooKeeper session is {state:?}")),
        }
    }
}

/// Why this node must not register. A killed node's sign of life lingers, so it proves no twin.
async fn obstacle(
    membership: &Membership,
    own: &Member,
    found: Option<&Registration>,
    members: usize,
) -> Option<String> {
    let Some(Registration(Member { id, address, up, .. })) = found else {
        return (members >= MAX_MEMBERS)
            .then(|| format!("this node is not on the ring, which is full at {MAX_MEMBERS}"));
    };
    let has_twin = *up
        && *address != own.address
        && membership
            .peers
            .member_at(address)
            .await
            .is_ok_and(|(it, _)| it.id == *id && it.address == *address);
    has_twin.then(|| {
        format!("this node is not on the ring: {address} is {id:?} too. Give it another --node-id")
    })
}
