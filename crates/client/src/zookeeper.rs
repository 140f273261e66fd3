//! The one way in which ringcache connects to ZooKeeper and makes nodes there.

use std::ops::Deref;
use std::time::Duration;

pub use zookeeper_client::SessionState;
use zookeeper_client::{Acl, Acls, AuthId, Client, CreateMode, Error, Permission, Stat};

use crate::Credentials;

const DEADLINE: Duration = Duration::from_secs(5);

/// A node, and the ensemble that has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub hosts: String,
    pub path: String,
}

impl Location {
    pub const FORM: &str = "write zk://HOST:PORT[,HOST:PORT…]/PATH";

    pub fn parse(text: &str, default_path: &str) -> Option<Self> {
        let (_, rest) =
            text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("zk"))?;
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let hosts: Vec<_> = hosts.split(',').map(str::trim).collect();
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        if hosts.contains(&"") || parts.iter().any(|part| matches!(*part, "." | "..")) {
            return None;
        }
        let path =
            if parts.is_empty() { default_path.into() } else { format!("/{}", parts.join("/")) };
        Some(Self { hosts: hosts.join(","), path })
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "zk://{}{}", self.hosts, self.path)
    }
}

/// Who may read a node. Only the secret's holders may change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    Anyone,
    Holders,
}

/// With no secret there is nobody to tell apart, and its nodes are open to all.
#[derive(Clone, Debug)]
pub struct Session {
    client: Client,
    has_secret: bool,
}

impl Session {
    /// `hosts` is `HOST:PORT[,HOST:PORT…]`.
    pub async fn connect(
        hosts: &str,
        session_timeout: Duration,
        credentials: &Credentials,
    ) -> Result<Self, String> {
        let connector = Client::connector().with_session_timeout(session_timeout);
        let mut connector = connector.with_connection_timeout(DEADLINE / 3).with_fail_eagerly();
        let secret = credentials.zookeeper_secret()?;
        if let Some(secret) = &secret {
            connector = connector.with_auth("digest", secret.as_bytes());
        }
        Ok(Self { client: timed(connector.connect(hosts)).await?, has_secret: secret.is_some() })
    }

    /// Also makes the nodes above it, which anyone may list.
    pub async fn create_node(
        &self,
        path: &str,
        data: &[u8],
        mode: CreateMode,
        readers: Readers,
    ) -> Result<Stat, Error> {
        if let Some((parent, _)) = path.rsplit_once('/').filter(|(parent, _)| !parent.is_empty())
            && self.check_stat(parent).await?.is_none()
        {
            let acls = self.acls(Readers::Anyone);
            self.mkdir(parent, &CreateMode::Persistent.with_acls(Acls::new(&acls))).await?;
        }
        Ok(self.create(path, data, &mode.with_acls(Acls::new(&self.acls(readers)))).await?.0)
    }

    /// Closes a node that was made before there was a secret.
    pub async fn protect(&self, path: &str, readers: Readers) -> Result<(), Error> {
        if self.has_secret {
            self.set_acl(path, &self.acls(readers), None).await?;
        }
        Ok(())
    }

    pub fn has_secret(&self) -> bool {
        self.has_secret
    }

    /// Whether someone with no secret may do more with the node than `readers` allows.
    pub async fn is_open(&self, path: &str, readers: Readers) -> Result<bool, Error> {
        let allowed = if readers == Readers::Anyone { Permission::READ } else { Permission::NONE };
        let is_open =
            |acl: &Acl| matches!(acl.scheme(), "world" | "ip") && !allowed.has(acl.permission());
        Ok(self.get_acl(path).await?.0.iter().any(is_open))
    }

    pub fn acls(&self, readers: Readers) -> Vec<Acl> {
        let owner = if self.has_secret { AuthId::authed() } else { AuthId::anyone() };
        let mut acls = vec![Acl::new(Permission::ALL, owner)];
        if self.has_secret && readers == Readers::Anyone {
            acls.push(Acl::new(Permission::READ, AuthId::anyone()));
        }
        acls
    }
}

impl Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Gives a call a deadline, and its failure words.
pub async fn timed<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, String> {
    match tokio::time::timeout(DEADLINE, call).await {
        Ok(Err(Error::NoHosts)) => Err("no ZooKeeper server answers".into()),
        Ok(Err(Error::NoAuth)) => {
            Err("ZooKeeper refuses: give the --zk-secret-file that the node was made with".into())
        }
        Ok(outcome) => outcome.map_err(|error| format!("ZooKeeper: {error}")),
        Err(_) => Err(format!("ZooKeeper did not answer within {DEADLINE:?}")),
    }
}
