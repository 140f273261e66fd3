//! Members from ZooKeeper. A node registers a lasting place on the ring and an ephemeral sign of
//! life. Whoever sees a place without life for the grace period removes it, so nodes that started
//! at different times agree. Time without ZooKeeper counts against nobody.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use ringcache_client::zookeeper::{Location, Readers, Session, timed};
use ringcache_protocol::cluster::{MAX_MEMBERS, Member, Registration};
use zookeeper_client::{Acls, CreateMode, Error};

use super::Cluster;

const SESSION_TIMEOUT: Duration = Duration::from_secs(10);
/// Well under the session timeout, so that a node is back before its old session is missed.
const RETRY: Duration = Duration::from_secs(2);
const GRACE_CHECK: Duration = Duration::from_secs(1);

pub(super) async fn follow(cluster: &Cluster, location: &Location) {
    loop {
        let Err(cause) = follow_session(cluster, location).await;
        cluster.freeze(&cause);
        // Spread out, or every node would come back in the same instant.
        tokio::time::sleep(RETRY.mul_f64(0.25 + fastrand::f64() * 0.75)).await;
    }
}

/// A watch can be lost over a reconnect, so any change of state ends the session.
async fn follow_session(cluster: &Cluster, location: &Location) -> Result<Infallible, String> {
    let credentials = &cluster.peers.options.credentials;
    let session = Session::connect(&location.hosts, SESSION_TIMEOUT, credentials).await?;
    let registry = Registry { session, path: &location.path };
    let (mut states, mut own) = (registry.session.state_watcher(), cluster.own.subscribe());
    let (mut absent_since, mut registered) = (HashMap::new(), false);
    timed(registry.create()).await?;
    // ZooKeeper wakes from a stall to end every session at once. Their nodes are about to register
    // again, and calling them down meanwhile would move their reads.
    let was_up = cluster.ring().view().members.clone().into_iter().filter(|it| it.up);
    let mut spared: HashSet<_> = was_up.map(|it| it.id).collect();
    let spared_until = tokio::time::Instant::now() + SESSION_TIMEOUT;
    loop {
        let wanted = Registration(own.borrow_and_update().clone());
        let (names, changed) =
            timed(registry.session.list_and_watch_children(registry.path)).await?;
        let listed = Registration::parse_all(&names);
        let found = listed.iter().find(|it| it.0.id == wanted.0.id);
        let mut problem = None;
        if !registered || found != Some(&wanted) {
            problem = obstacle(cluster, &wanted.0, found, listed.len()).await;
            if problem.is_none() {
                registered = timed(registry.register(&wanted, found, &names)).await?;
                continue;
            }
        }
        let spare = |it: &Member| Member { up: it.up || spared.contains(&it.id), ..it.clone() };
        cluster.publish(listed.iter().map(|it| spare(&it.0)).collect(), problem.clone());

        let absent = listed.iter().filter(|it| !it.0.up);
        let since = |id| absent_since.get(id).copied().unwrap_or_else(Instant::now);
        absent_since = absent.clone().map(|it| (it.0.id.clone(), since(&it.0.id))).collect();
        let expire = async {
            loop {
                tokio::time::sleep(GRACE_CHECK).await;
                let is_overdue =
                    |it: &&Registration| absent_since[&it.0.id].elapsed() >= cluster.settings.grace;
                if let Some(overdue) = absent.clone().find(is_overdue) {
                    return timed(registry.remove(overdue)).await;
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
    cluster: &Cluster,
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
        && cluster
            .peers
            .member_at(address)
            .await
            .is_ok_and(|it| it.id == *id && it.address == *address);
    has_twin.then(|| {
        format!("this node is not on the ring: {address} is {id:?} too. Give it another --node-id")
    })
}

struct Registry<'a> {
    session: Session,
    path: &'a str,
}

impl Registry<'_> {
    async fn create(&self) -> Result<(), Error> {
        if self.session.check_stat(self.path).await?.is_some() {
            return Ok(());
        }
        let creating =
            self.session.create_node(self.path, b"", CreateMode::Persistent, Readers::Anyone);
        unless_raced(creating.await).map(drop)
    }

    /// In one step, so that nobody sees the node missing. False if another change came first.
    async fn register(
        &self,
        wanted: &Registration,
        found: Option<&Registration>,
        names: &[String],
    ) -> Result<bool, Error> {
        let mut writer = self.session.new_multi_writer();
        let (live, acls) = (wanted.live_name(), self.session.acls(Readers::Anyone));
        let stale = found.map(Registration::member_name);
        for name in stale.iter().chain(names.iter().find(|name| **name == live)) {
            writer.add_delete(&self.child(name), None)?;
        }
        for (name, mode) in
            [(wanted.member_name(), CreateMode::Persistent), (live, CreateMode::Ephemeral)]
        {
            writer.add_create(&self.child(&name), b"", &mode.with_acls(Acls::new(&acls)))?;
        }
        unless_raced(writer.commit().await.map_err(Error::from))
    }

    /// Making and deleting its sign of life in the same step fails if it has just come back.
    async fn remove(&self, overdue: &Registration) -> Result<(), Error> {
        let (mut writer, live) =
            (self.session.new_multi_writer(), self.child(&overdue.live_name()));
        let acls = self.session.acls(Readers::Anyone);
        let options = CreateMode::Ephemeral.with_acls(Acls::new(&acls));
        writer.add_create(&live, b"", &options)?;
        writer.add_delete(&live, None)?;
        writer.add_delete(&self.child(&overdue.member_name()), None)?;
        unless_raced(writer.commit().await.map_err(Error::from)).map(drop)
    }

    fn child(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }
}

fn unless_raced<T>(outcome: Result<T, Error>) -> Result<bool, Error> {
    match outcome {
        Err(Error::NodeExists | Error::NoNode) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}
