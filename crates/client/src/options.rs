use std::time::Duration;

use ringcache_protocol::{OriginInfo, VersionId};

use crate::Credentials;

/// How a [`Client`](crate::Client) connects. Start from the default and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whose permissions the origin checks. The default is this process's user.
    pub user: String,
    /// For each address: to connect and be greeted.
    pub connect_timeout: Duration,
    /// How long the oldest request may go without a byte of its reply.
    pub progress_timeout: Duration,
    /// How long to keep dialling after a connection is lost, so that reads outlast a restart.
    pub reconnect_window: Duration,
    /// With a token, `user` must be [its own](Credentials::user) or one that it acts for.
    pub credentials: Credentials,
    /// How long a member of a cluster may be wholly silent before its requests go to another.
    pub failover_timeout: Duration,
    /// Use the server that answers for everything, even if it is a member of a cluster.
    pub direct: bool,
    /// Who must answer, since a member's address may have passed to another server.
    pub(crate) node_id: Option<String>,
    /// What plain paths must lie under there, for the same reason.
    pub(crate) first_origin: Option<OriginInfo>,
    /// The users that it names are this host's, and must get no more than on their own connections.
    #[doc(hidden)]
    pub relays: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            user: whoami::username().unwrap_or_else(|_| "nobody".into()),
            connect_timeout: Duration::from_secs(5),
            progress_timeout: Duration::from_secs(120),
            reconnect_window: Duration::from_secs(5),
            credentials: Credentials::default(),
            failover_timeout: Duration::from_secs(3),
            direct: false,
            node_id: None,
            first_origin: None,
            relays: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct OpenOptions {
    pub(crate) flags: u32,
    pub(crate) version: Option<VersionId>,
}

impl OpenOptions {
    /// Fail with `FileChanged` unless the file has this version.
    pub fn version(self, version: VersionId) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Ask the origin now, whatever the server remembers.
    pub fn fresh(self) -> Self {
        Self { flags: self.flags | ringcache_protocol::Open::FRESH, ..self }
    }

    /// Fail with `NotCached` where the server would only pass the file through.
    pub fn only_if_cached(self) -> Self {
        Self { flags: self.flags | ringcache_protocol::Open::ONLY_IF_CACHED, ..self }
    }
}
