use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use nix::unistd::{Uid, User};
use ringcache_protocol::{Code, Failure};

use crate::roster::{EVERYONE, Role, TokenHash};

/// The other end of a connection, as the kernel tells it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Peer {
    Tcp(SocketAddr),
    Unix { uid: u32 },
}

/// Who is asking, and how that is known.
#[derive(Clone)]
pub struct Caller {
    /// `None` for the server's own work.
    pub(crate) peer: Option<Peer>,
    pub(crate) proof: Proof,
    pub(crate) role: Arc<Role>,
}

#[derive(Clone, Copy)]
pub(crate) enum Proof {
    /// There is no credentials file, or the server itself is asking.
    NotNeeded,
    Missing,
    Token(TokenHash),
    Uid(u32),
    S3,
}

impl Caller {
    /// The server, on an errand of its own.
    pub fn server() -> Self {
        Self::trusted(None)
    }

    /// Someone whose request was signed with a key of `user`, or needed no signature.
    pub fn s3(user: &str, peer: SocketAddr) -> Self {
        let role = Arc::new(Role { user: user.into(), ..Role::default() });
        Self { peer: Some(Peer::Tcp(peer)), proof: Proof::S3, role }
    }

    pub(crate) fn trusted(peer: Option<Peer>) -> Self {
        let role = Role { user: String::new(), admin: true, acts_for: vec![EVERYONE.into()] };
        Self { peer, proof: Proof::NotNeeded, role: Arc::new(role) }
    }

    pub(crate) fn stranger(peer: Peer) -> Self {
        Self { peer: Some(peer), proof: Proof::Missing, role: Arc::default() }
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
        write!(out, "{:?} (by {})", self.role.user, self.proof)
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotNeeded => out.write_str("trust"),
            Self::Missing => out.write_str("none"),
            Self::Token(hash) => write!(out, "token {}", hash.short()),
            Self::Uid(uid) => write!(out, "uid {uid}"),
            Self::S3 => out.write_str("s3"),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(out),
            Self::Unix { uid } => write!(out, "unix:{uid}"),
        }
    }
}

/// This host's name for a user id. It may block, where users are kept in a directory service.
pub fn user_name(uid: u32) -> Option<String> {
    Some(User::from_uid(Uid::from_raw(uid)).ok()??.name)
}
