//! The one place where a proof becomes a [`Caller`], and where refusals are recorded.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use metrics::{counter, describe_counter};
use ringcache_protocol::{Code, Failure, Target};
use rustls::ServerConfig;

use crate::audit::Audit;
use crate::caller::{Proof, user_name};
use crate::lobby::Lobby;
use crate::reloaded::{Reloaded, keep_loaded};
use crate::roster::{EVERYONE, Role, Roster, TokenHash};
use crate::{AccessArgs, Caller, Peer, Place, S3Key, tls};

/// Anything shorter could be guessed.
const MIN_TOKEN_BYTES: usize = 16;

/// The default takes every name on trust, encrypts nothing and records nothing.
#[derive(Default)]
pub struct Gate {
    roster: Option<Reloaded<Roster>>,
    pub(crate) tls: Option<Reloaded<ServerConfig>>,
    audit: Option<Arc<Audit>>,
    lobby: Lobby,
}

impl Gate {
    /// Reads the files that `args` name, and follows their changes for as long as it lives.
    pub fn open(args: &AccessArgs) -> Result<Self, String> {
        let roster = args.credentials.clone().map(|path| {
            warn_if_exposed(&path);
            keep_loaded("credentials", [path], |[path], texts| Roster::parse(path, &texts[0]))
        });
        let tls = args.tls_files()?.map(|files| {
            warn_if_exposed(&files[1]);
            keep_loaded("certificate", files, tls::configure)
        });
        describe_counter!("ringcache_denials_total", "Callers and requests that were refused");
        counter!("ringcache_denials_total").increment(0);
        Ok(Self {
            roster: roster.transpose()?,
            tls: tls.transpose()?,
            audit: args.audit_log.as_deref().map(Audit::start).transpose()?,
            lobby: Lobby::default(),
        })
    }

    /// False while names are taken on trust.
    pub fn authenticates(&self) -> bool {
        self.roster.is_some()
    }

    /// Waits for room for one more connection that has yet to prove itself.
    pub async fn place(&self) -> Place {
        if self.authenticates() || self.tls.is_some() {
            self.lobby.enter().await
        } else {
            Place::default()
        }
    }

    /// `token` is empty if none was shown. On a Unix socket the peer's user id then serves.
    pub async fn identify(&self, peer: Peer, token: &[u8]) -> Result<Caller, Failure> {
        let Some(roster) = self.roster() else { return Ok(Caller::trusted(Some(peer))) };
        let refusal = match (peer, token.len()) {
            (Peer::Unix { uid }, 0) => {
                let name = tokio::task::spawn_blocking(move || user_name(uid)).await.ok().flatten();
                let role = local_role(&roster, uid, name.unwrap_or(uid.to_string()));
                return Ok(Caller { peer: Some(peer), proof: Proof::Uid(uid), role });
            }
            (_, 0) => "a token is required: give --token-file, or fs.ringcache.token.file".into(),
            (_, 1..MIN_TOKEN_BYTES) => format!("the token is shorter than {MIN_TOKEN_BYTES} bytes"),
            _ => {
                let hash = TokenHash::of(token);
                if let Some(role) = roster.tokens.get(&hash).cloned() {
                    return Ok(Caller { peer: Some(peer), proof: Proof::Token(hash), role });
                }
                format!("the token whose SHA-256 starts {} is unknown or revoked", hash.short())
            }
        };
        Err(self.refuse("connect", peer, refusal))
    }

    /// As [`Self::identify`], where someone with no token is let in with no rights.
    pub async fn identify_visitor(&self, peer: Peer, token: &[u8]) -> Result<Caller, Failure> {
        if self.authenticates() && token.is_empty() {
            return Ok(Caller::stranger(peer));
        }
        self.identify(peer, token).await
    }

    /// Returns once the caller's entry is gone or changed. Its connection must then end.
    pub async fn revoked(&self, caller: &Caller) -> Failure {
        let stands = |roster: &Roster| match caller.proof {
            Proof::Token(hash) => roster.tokens.get(&hash) == Some(&caller.role),
            Proof::Uid(uid) => local_role(roster, uid, caller.role.user.clone()) == caller.role,
            Proof::NotNeeded | Proof::Missing | Proof::S3 => true,
        };
        if let Some(mut roster) = self.roster.clone()
            && roster.wait_for(|roster| !stands(roster)).await.is_ok()
        {
            let message = format!("the rights of {caller} were changed or revoked");
            return Failure::new(Code::Unauthenticated, message);
        }
        std::future::pending().await
    }

    pub fn s3_key(&self, id: &str) -> Option<S3Key> {
        self.roster()?.s3_keys.get(id).cloned()
    }

    /// What `user` may read where the origin checks nobody. `None` if that is everything.
    pub fn grants(&self, user: &str) -> Option<Vec<String>> {
        let roster = self.roster()?;
        let lists = [user, EVERYONE].into_iter().filter_map(|name| roster.grants.get(name));
        Some(lists.flatten().cloned().collect())
    }

    pub fn require_admin(&self, caller: &Caller, action: &str) -> Result<(), Failure> {
        self.require_admin_for(caller, action, None)
    }

    /// Records the request whether or not it is allowed.
    pub fn require_admin_for(
        &self,
        caller: &Caller,
        action: &str,
        target: Option<&Target>,
    ) -> Result<(), Failure> {
        let outcome = caller.is_admin().then_some(()).ok_or_else(|| {
            let message = format!("{action} needs an admin, and {caller} is not one");
            Failure::new(Code::PermissionDenied, message)
        });
        self.record(caller, action, target, outcome.as_ref().err());
        outcome
    }

    /// For a proof that was checked elsewhere, and failed.
    pub fn record_refusal(&self, action: &str, peer: SocketAddr, reason: impl Into<String>) {
        self.refuse(action, Peer::Tcp(peer), reason.into());
    }

    pub fn record(
        &self,
        caller: &Caller,
        action: &str,
        target: Option<&Target>,
        failure: Option<&Failure>,
    ) {
        let result = match failure.map(|failure| failure.code) {
            None => "allowed",
            Some(Code::PermissionDenied | Code::Unauthenticated) => {
                counter!("ringcache_denials_total").increment(1);
                "denied"
            }
            Some(_) => "failed",
        };
        if let Some(audit) = &self.audit {
            audit.record(caller, action, target, result, failure);
        }
    }

    /// Writes out the audit log. Call it before the process ends.
    pub fn finish(&self) {
        self.audit.iter().for_each(|audit| audit.flush());
    }

    fn refuse(&self, action: &str, peer: Peer, reason: String) -> Failure {
        let failure = Failure::new(Code::Unauthenticated, reason);
        self.record(&Caller::stranger(peer), action, None, Some(&failure));
        failure
    }

    fn roster(&self) -> Option<Arc<Roster>> {
        self.roster.as_ref().map(|roster| roster.borrow().clone())
    }
}

/// Root and the server's own user are admins by default: they could delete the cache anyway.
fn local_role(roster: &Roster, uid: u32, user: String) -> Arc<Role> {
    roster.locals.get(&user).cloned().unwrap_or_else(|| {
        let admin = uid == 0 || uid == nix::unistd::geteuid().as_raw();
        Arc::new(Role { user, admin, acts_for: Vec::new() })
    })
}

fn warn_if_exposed(path: &Path) {
    if path.metadata().is_ok_and(|found| found.permissions().mode() & 0o006 != 0) {
        tracing::warn!("{path:?} is open to every user of this host: chmod o-rw it");
    }
}
