//! The changes that a node makes under its cluster's path in ZooKeeper.

use ringcache_client::zookeeper::{Readers, Session, timed};
use ringcache_protocol::cluster::Registration;
use zookeeper_client::{Acls, CreateMode, Error};

/// The path's data until all that predates its closing is gone, so that a crash skips nothing.
const CLOSING: &[u8] = b"closing";

pub(super) struct Registry<'a> {
    pub session: Session,
    pub path: &'a str,
    /// Of this node's origins.
    pub digest: String,
}

impl Registry<'_> {
    pub async fn create(&self) -> Result<(), Error> {
        if self.session.check_stat(self.path).await?.is_some() {
            return Ok(());
        }
        let creating =
            self.session.create_node(self.path, b"", CreateMode::Persistent, Readers::Anyone);
        unless_raced(creating.await).map(drop)
    }

    /// With a secret, closes a path that is open and deletes all under it, which anyone could have
    /// put there. Nodes that have the secret register again.
    pub async fn close(&self) -> Result<(), String> {
        let Self { session, path, .. } = self;
        if !session.has_secret() {
            return Ok(());
        }
        if timed(session.is_open(path, Readers::Anyone)).await? {
            tracing::warn!("closing {path} in ZooKeeper: nodes without the secret leave the ring");
            timed(session.set_data(path, CLOSING, None)).await?;
            timed(session.protect(path, Readers::Anyone)).await?;
        } else if timed(session.get_data(path)).await?.0 != CLOSING {
            return Ok(());
        }
        let children = timed(session.list_children(path)).await?;
        let mut doomed: Vec<_> = children.iter().map(|name| self.child(name)).collect();
        while let Some(node) = doomed.pop() {
            let delete = async {
                match session.delete(&node, None).await {
                    Err(Error::NotEmpty) => session.list_children(&node).await.map(Some),
                    outcome => unless_raced(outcome).map(|_| None),
                }
            };
            let cannot =
                |cause| format!("cannot delete {node:?}, which predates the secret: {cause}");
            if let Some(below) = timed(delete).await.map_err(cannot)? {
                doomed.push(node.clone());
                doomed.extend(below.iter().map(|name| format!("{node}/{name}")));
            }
        }
        timed(session.set_data(path, b"", None)).await.map(drop)
    }

    /// In one step, so that nobody sees the node missing. False if another change came first.
    pub async fn register(
        &self,
        wanted: &Registration,
        found: Option<&Registration>,
        names: &[String],
    ) -> Result<bool, Error> {
        let mut writer = self.session.new_multi_writer();
        let (live, acls) = (wanted.live_name(), self.session.acls(Readers::Anyone));
        let stale = found.map(Registration::member_name);
        let stale = stale.into_iter().chain(origins_name(wanted, names));
        for name in stale.chain(names.iter().find(|name| **name == live).cloned()) {
            writer.add_delete(&self.child(&name), None)?;
        }
        for (name, mode) in [
            (wanted.member_name(), CreateMode::Persistent),
            (wanted.origins_name(&self.digest), CreateMode::Persistent),
            (live, CreateMode::Ephemeral),
        ] {
            writer.add_create(&self.child(&name), b"", &mode.with_acls(Acls::new(&acls)))?;
        }
        unless_raced(writer.commit().await.map_err(Error::from))
    }

    /// Making and deleting its sign of life in the same step fails if it has just come back.
    pub async fn remove(&self, overdue: &Registration, names: &[String]) -> Result<(), Error> {
        let (mut writer, live) =
            (self.session.new_multi_writer(), self.child(&overdue.live_name()));
        let acls = self.session.acls(Readers::Anyone);
        let options = CreateMode::Ephemeral.with_acls(Acls::new(&acls));
        writer.add_create(&live, b"", &options)?;
        writer.add_delete(&live, None)?;
        for name in origins_name(overdue, names).into_iter().chain([overdue.member_name()]) {
            writer.add_delete(&self.child(&name), None)?;
        }
        unless_raced(writer.commit().await.map_err(Error::from)).map(drop)
    }

    fn child(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }
}

fn origins_name(member: &Registration, names: &[String]) -> Option<String> {
    Registration::parse_origins(names).get(&*member.0.id).map(|digest| member.origins_name(digest))
}

fn unless_raced<T>(outcome: Result<T, Error>) -> Result<bool, Error> {
    match outcome {
        Err(Error::NodeExists | Error::NoNode) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}
