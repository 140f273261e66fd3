//! Who a caller is where there is no credentials file. A user of this host is known by the user
//! id that holds its socket, and gets no more than the origin's own client would give it.

use std::sync::Arc;

use ringcache_protocol::{Code, Failure};

use crate::caller::{Proof, user_name};
use crate::credential_store::{EVERYONE, Role};
use crate::{Caller, Peer};

/// How an origin knows its users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginAuth {
    /// HDFS that takes names on trust: whoever can reach it may be its superuser.
    Simple,
    Kerberos,
    /// A directory or an object store, which sees only the server.
    ServerOnly,
}

impl OriginAuth {
    pub fn of(uri: &str, uses_kerberos: bool) -> Self {
        match (uri.starts_with("hdfs://"), uses_kerberos) {
            (false, _) => Self::ServerOnly,
            (true, false) => Self::Simple,
            (true, true) => Self::Kerberos,
        }
    }
}

pub(crate) struct LocalUsers {
    /// Root and the server's own user, who could read its keys and its cache anyway.
    privileged: [(u32, String); 2],
    /// Whether every origin takes names on trust.
    all_simple: bool,
    pub any_kerberos: bool,
    /// Whether the privileged act for others over TCP, in front of Kerberos.
    trusts_ports: bool,
}

impl Default for LocalUsers {
    fn default() -> Self {
        Self::new(&[OriginAuth::ServerOnly], false)
    }
}

impl LocalUsers {
    pub fn new(origins: &[OriginAuth], trusts_ports: bool) -> Self {
        let uids = [0, nix::unistd::geteuid().as_raw()];
        Self {
            privileged: uids.map(|uid| (uid, user_name(uid).unwrap_or(uid.to_string()))),
            all_simple: origins.iter().all(|auth| *auth == OriginAuth::Simple),
            any_kerberos: origins.contains(&OriginAuth::Kerberos),
            trusts_ports,
        }
    }

    pub fn is_privileged(&self, uid: u32) -> bool {
        self.privileged.iter().any(|(known, _)| *known == uid)
    }

    /// The user id behind a local TCP connection. Never a privileged one: a proxy or a
    /// container's port forwarder would lend it to whoever it relays.
    pub fn own_uid(&self, peer: Peer) -> Option<u32> {
        let Peer::LocalTcp { uid, .. } = peer else { return None };
        uid.filter(|&uid| !self.is_privileged(uid))
    }

    /// A user without an account goes by their number.
    pub async fn name_of(&self, uid: u32) -> String {
        if let Some((_, name)) = self.privileged.iter().find(|(known, _)| *known == uid) {
            return name.clone();
        }
        let name = tokio::task::spawn_blocking(move || user_name(uid)).await;
        name.ok().flatten().unwrap_or(uid.to_string())
    }

    pub async fn identify(&self, peer: Peer) -> Result<Caller, &'static str> {
        let uid = match peer {
            Peer::Unix { uid } | Peer::LocalTcp { uid: Some(uid), .. } => uid,
            Peer::LocalTcp { uid: None, .. } => {
                return Err("the server cannot tell which user of its host is calling: connect \
                            without address translation, or use --socket or --credentials");
            }
            Peer::Tcp(_) if self.all_simple => return Ok(Caller::trusted(Some(peer))),
            Peer::Tcp(_) => return Ok(Caller::anonymous(peer)),
        };
        let admin = self.is_privileged(uid);
        let acts_for = Vec::from_iter((admin || self.all_simple).then(|| EVERYONE.into()));
        let role = Role { user: self.name_of(uid).await, admin, acts_for };
        Ok(Caller::new(Some(peer), Proof::Uid(uid), Arc::new(role)))
    }

    pub fn may_read(&self, caller: &Caller, user: &str, auth: OriginAuth) -> Result<(), Failure> {
        let is_privileged = || self.privileged.iter().any(|(_, name)| name == user);
        let is_trusted = self.trusts_ports || !matches!(caller.peer, Some(Peer::LocalTcp { .. }));
        let cause = match auth {
            OriginAuth::Simple => return Ok(()),
            OriginAuth::Kerberos if caller.user() == user => return Ok(()),
            OriginAuth::Kerberos if caller.acts_for_everyone() && is_trusted => return Ok(()),
            OriginAuth::Kerberos if caller.acts_for_everyone() => {
                "in front of Kerberos an admin acts for others only on the Unix socket, or with \
                 --allow-unauthenticated"
            }
            OriginAuth::Kerberos if !caller.is_on_this_host() => {
                "in front of Kerberos it knows only the users of its own host"
            }
            OriginAuth::Kerberos => "in front of Kerberos a user of its host reads only as itself",
            OriginAuth::ServerOnly if caller.is_admin() && (!caller.relays || is_privileged()) => {
                return Ok(());
            }
            OriginAuth::ServerOnly => "directories and buckets are for its own user and root",
        };
        let message = format!(
            "permission denied to {caller} as {user:?}: the server has no --credentials, so {cause}"
        );
        Err(Failure::new(Code::PermissionDenied, message))
    }
}

#[cfg(test)]
mod tests {
    use super::OriginAuth::{Kerberos, ServerOnly, Simple};
    use super::*;

    #[tokio::test]
    async fn another_host_gets_only_what_simple_authentication_gives_anyone() {
        let address = "192.0.2.7:50000".parse().unwrap();
        for (origins, is_trusted) in
            [(&[Simple][..], true), (&[Simple, Kerberos], false), (&[ServerOnly, Simple], false)]
        {
            let users = LocalUsers::new(origins, false);
            let caller = users.identify(Peer::Tcp(address)).await.unwrap();
            assert_eq!([caller.is_admin(), caller.acts_for_everyone()], [is_trusted; 2]);
            for auth in origins {
                assert_eq!(users.may_read(&caller, "root", *auth).is_ok(), *auth == Simple);
            }
            assert!(users.identify(Peer::LocalTcp { address, uid: None }).await.is_err());
        }
    }
}
