use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use nix::unistd::{Uid, User};
use ringcache_protocol::{Code, Failure};

use crate::credential_store::{EVERYONE, Role, TokenHash};

/// The other end of a connection, as the kernel tells it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Peer {
    /// On another host.
    Tcp(SocketAddr),
    /// On this host. `None` if no process was found to hold its socket.
    LocalTcp {
        address: SocketAddr,
        uid: Option<u32>,
    },
    Unix {
        uid: u32,
    },
}

/// Who is asking, and how that is known.
#[derive(Clone)]
pub struct Caller {
    /// `None` for the server's own work.
    pub(crate) peer: Option<Peer>,
    pub(crate) proof: Proof,
    pub(crate) role: Arc<Role>,
    /// Whether the users that it names are others, who must get no more than on their own.
    pub(crate) relays: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Proof {
    /// The origins take names on trust, or the server itself is asking.
    NotNeeded,
    Missing,
    Token(TokenHash),
    Uid(u32),
    /// The same on a TCP port, where there are credentials. It is good only in front of Kerberos.
    PortUid(u32),
    S3,
}

impl Caller {
    /// The server, in a background job.
    pub fn server() -> Self {
        Self::trusted(None)
    }

    /// Someone whose request was signed with a key of `user`.
    pub fn s3(user: &str, peer: Peer) -> Self {
        let role = Arc::new(Role { user: user.into(), ..Role::default() });
        Self::new(Some(peer), Proof::S3, role)
    }

    pub(crate) fn new(peer: Option<Peer>, proof: Proof, role: Arc<Role>) -> Self {
        Self { peer, proof, role, relays: false }
    }

    pub(crate) fn trusted(peer: Option<Peer>) -> Self {
        let role = Role { user: String::new(), admin: true, acts_for: vec![EVERYONE.into()] };
        Self::new(peer, Proof::NotNeeded, Arc::new(role))
    }

    /// Someone with no rights.
    pub fn anonymous(peer: Peer) -> Self {
        Self::new(Some(peer), Proof::Missing, Arc::default())
    }

    /// Says whether it passes on the requests of its host's other users, as a mount does.
    pub fn relaying(self, relays: bool) -> Self {
        Self { relays, ..self }
    }

    /// Empty if it has proved no name.
    pub fn user(&self) -> &str {
        &self.role.user
    }

    pub fn is_on_this_host(&self) -> bool {
        !matches!(self.peer, Some(Peer::Tcp(_)))
    }

    /// Whether what it says of its own reads counts. Anyone who reaches the port could say anything.
    pub fn may_report(&self) -> bool {
        self.is_on_this_host() || !matches!(self.proof, Proof::Missing)
    }

    pub fn is_admin(&self) -> bool {
        self.role.admin
    }

    /// Whether it may be told the names of other users' files.
    pub fn sees_all_names(&self) -> bool {
        self.is_admin() || self.acts_for_everyone()
    }

    pub fn acts_for_everyone(&self) -> bool {
        self.role.acts_for.iter().any(|name| name == EVERYONE)
    }

    pub fn act_as(&self, user: &str) -> Result<(), Failure> {
        let Role { user: own, acts_for, .. } = &*self.role;
        if user == own || acts_for.iter().any(|name| name == user || name == EVERYONE) {
            return Ok(());
        }
        let message = format!("{self} may not act for {user:?}; that takes acts_for in its entry");
        Err(Failure::new(Code::PermissionDenied, message))
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.proof {
            Proof::Missing => out.write_str("a caller with no token"),
            proof => write!(out, "{:?} (by {proof})", self.role.user),
        }
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotNeeded => out.write_str("trust"),
            Self::Missing => out.write_str("none"),
            Self::Token(hash) => write!(out, "token {}", hash.short()),
            Self::Uid(uid) | Self::PortUid(uid) => write!(out, "uid {uid}"),
            Self::S3 => out.write_str("s3"),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) | Self::LocalTcp { address, .. } => address.fmt(out),
            Self::Unix { uid } => write!(out, "unix:{uid}"),
        }
    }
}

/// This host's name for a user id. It may block, where users are kept in a directory service.
pub fn user_name(uid: u32) -> Option<String> {
    Some(User::from_uid(Uid::from_raw(uid)).ok()??.name)
}
