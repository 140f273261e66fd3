//! The one place where a proof becomes a [`Caller`], and where refusals are recorded.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use metrics::{counter, describe_counter};
use ringcache_client::sockets;
use ringcache_protocol::{Code, Failure, Target, status};
use rustls::ServerConfig;
use thread_local::ThreadLocal;
use tokio::net::TcpStream;

use crate::audit::Audit;
use crate::caller::Proof;
use crate::credential_store::{CredentialStore, EVERYONE, Role, TokenHash};
use crate::handshakes::HandshakeLimiter;
use crate::local::LocalUsers;
use crate::reloaded::{Loaded, Reloaded, keep_loaded};
use crate::unidentified::UnidentifiedUsers;
use crate::{AccessArgs, Caller, HandshakePermit, OriginAuth, Peer, S3Key, Stream, tls};

/// Anything shorter could be guessed.
const MIN_TOKEN_BYTES: usize = 16;

/// The default goes by user ids, encrypts nothing and records nothing.
#[derive(Default)]
pub struct Authenticator {
    credentials: Option<Reloaded<CredentialStore>>,
    /// Each thread's own view of them, so that an open takes no lock.
    views: ThreadLocal<RefCell<(Reloaded<CredentialStore>, Arc<CredentialStore>)>>,
    tls: Option<Reloaded<ServerConfig>>,
    audit: Option<Arc<Audit>>,
    handshakes: HandshakeLimiter,
    local: LocalUsers,
    has_local_logins: bool,
    unidentified: UnidentifiedUsers,
}

impl Authenticator {
    /// Reads the files that `args` name, and follows their changes for as long as it lives.
    pub fn open(args: &AccessArgs, origins: &[OriginAuth]) -> Result<Self, String> {
        let credentials = args.credentials.clone().map(|path| {
            warn_if_exposed(&path);
            keep_loaded(
                "credentials",
                [path],
                |[path], texts| CredentialStore::parse(path, &texts[0]),
                Some(CredentialStore::default),
            )
        });
        let tls = args.tls_files()?.map(|files| {
            warn_if_exposed(&files[1]);
            keep_loaded("certificate", files, tls::configure, None)
        });
        describe_counter!("ringcache_denials_total", "Callers and requests that were refused");
        counter!("ringcache_denials_total").increment(0);
        Ok(Self {
            credentials: credentials.transpose()?,
            views: ThreadLocal::new(),
            tls: tls.transpose()?,
            audit: args.audit_log.as_deref().map(Audit::start).transpose()?,
            handshakes: HandshakeLimiter::default(),
            local: LocalUsers::new(origins, args.allow_unauthenticated),
            has_local_logins: args.local_logins,
            unidentified: UnidentifiedUsers::default(),
        })
    }

    /// Whether there is a credentials file.
    pub fn authenticates(&self) -> bool {
        self.credentials.is_some()
    }

    /// How the credentials file stands, if there is one.
    pub fn status(&self) -> Option<status::Credentials> {
        let loaded = self.credentials.as_ref()?.borrow();
        Some(status::Credentials { problem: loaded.problem.clone(), expired: loaded.expired })
    }

    /// The other end of a connection that was just accepted from `address`.
    pub fn peer(&self, socket: &TcpStream, address: SocketAddr) -> Peer {
        let uid = match socket.local_addr() {
            Ok(own) if !sockets::is_local(own, address) => return Peer::Tcp(address),
            own => own.and_then(|own| sockets::peer_uid(own, address)),
        };
        let uid = uid.inspect_err(|error| {
            tracing::warn!("cannot ask the kernel who is calling, which takes AF_NETLINK: {error}");
        });
        // Once this end is gone, another connection may have the same addresses.
        Peer::LocalTcp { address, uid: uid.ok().flatten().filter(|_| socket.peer_addr().is_ok()) }
    }

    /// Waits for room for one more connection that has yet to prove itself.
    pub async fn handshake_permit(&self) -> HandshakePermit {
        if self.authenticates() || self.tls.is_some() {
            self.handshakes.acquire().await
        } else {
            HandshakePermit::default()
        }
    }

    pub fn encrypts(&self) -> bool {
        self.tls.is_some()
    }

    /// Does the TLS handshake, if there is a certificate, on a port of the binary protocol.
    pub async fn secure(
        &self,
        socket: TcpStream,
        permit: &HandshakePermit,
    ) -> io::Result<Box<dyn Stream>> {
        self.accept_tls(socket, permit, &tls::rpc_refusal()).await
    }

    /// The same on an HTTP port.
    pub async fn secure_http(&self, socket: TcpStream) -> io::Result<Box<dyn Stream>> {
        self.accept_tls(socket, &HandshakePermit::default(), tls::HTTP_REFUSAL).await
    }

    /// Whether the peer is refused unless it shows a token.
    pub fn demands_token(&self, peer: Peer) -> bool {
        self.authenticates()
            && !matches!(peer, Peer::Unix { .. })
            && self.local_login(peer).is_none()
    }

    /// Whether the caller is an admin, or else a process of this host that root does not relay.
    pub fn is_surely_local(&self, caller: &Caller) -> bool {
        let is_direct =
            |peer| matches!(peer, Peer::Unix { .. }) || self.local.own_uid(peer).is_some();
        caller.is_admin() || caller.peer.is_some_and(is_direct)
    }

    pub fn unidentified(&self) -> status::Unidentified {
        self.unidentified.status()
    }

    /// For a user whose client says that it could not be identified.
    pub fn note_unidentified(&self, user: &str, reason: &str) {
        self.unidentified.add(user, reason);
    }

    /// `token` is empty if none was shown. The peer's user id then serves on a Unix socket, and on
    /// a TCP port with `--local-logins`.
    pub async fn identify(&self, peer: Peer, token: &[u8]) -> Result<Caller, Failure> {
        let Some(credentials) = self.credentials() else {
            let caller = self.local.identify(peer).await;
            return caller.map_err(|cause| self.refuse_stranger(peer, cause.into()));
        };
        if let Some(uid) = self.local_login(peer).filter(|_| token.is_empty()) {
            let role = Role { user: self.local.name_of(uid).await, ..Role::default() };
            return Ok(Caller::new(Some(peer), Proof::PortUid(uid), Arc::new(role)));
        }
        let refusal = match (peer, token.len()) {
            (Peer::Unix { uid }, 0) => {
                let role = self.local_role(&credentials, uid, self.local.name_of(uid).await);
                return Ok(Caller::new(Some(peer), Proof::Uid(uid), role));
            }
            _ if self.status().is_some_and(|file| file.expired) => {
                "the server's credentials file is missing or broken, so no token is valid: its \
                 log says why"
                    .into()
            }
            (_, 0) => "a token is required: give --token-file, or fs.ringcache.token.file".into(),
            (_, 1..MIN_TOKEN_BYTES) => format!("the token is shorter than {MIN_TOKEN_BYTES} bytes"),
            _ => {
                let hash = TokenHash::of(token);
                if let Some(role) = credentials.tokens.get(&hash).cloned() {
                    return Ok(Caller::new(Some(peer), Proof::Token(hash), role));
                }
                format!("the token whose SHA-256 starts {} is unknown or revoked", hash.short())
            }
        };
        Err(self.refuse_stranger(peer, refusal))
    }

    /// As [`Self::identify`], where someone who is not known is let in with no rights.
    pub async fn identify_http(&self, peer: Peer, token: &[u8]) -> Result<Caller, Failure> {
        let is_unknown = match self.authenticates() {
            true => token.is_empty(),
            false => matches!(peer, Peer::LocalTcp { uid: None, .. }),
        };
        if is_unknown {
            return Ok(Caller::anonymous(peer));
        }
        self.identify(peer, token).await
    }

    /// Returns once the caller's entry is gone or changed. Its connection must then end.
    pub async fn revoked(&self, caller: &Caller) -> Failure {
        let stands = |credentials: &CredentialStore| match caller.proof {
            Proof::Token(hash) => credentials.tokens.get(&hash) == Some(&caller.role),
            Proof::Uid(uid) => {
                self.local_role(credentials, uid, caller.role.user.clone()) == caller.role
            }
            Proof::NotNeeded | Proof::Missing | Proof::PortUid(_) | Proof::S3 => true,
        };
        // A user id needs no entry, but the handles that it got by a grant must end too.
        let mut was_valid = false;
        let ends = |loaded: &Loaded<CredentialStore>| {
            was_valid |= !loaded.expired;
            (was_valid && loaded.expired) || !stands(&loaded.value)
        };
        if let Some(mut credentials) = self.credentials.clone()
            && credentials.wait_for(ends).await.is_ok()
        {
            let message = format!("the rights of {caller} were changed or revoked");
            return Failure::new(Code::Unauthenticated, message);
        }
        std::future::pending().await
    }

    pub fn s3_key(&self, id: &str) -> Option<S3Key> {
        self.with_credentials(|credentials| credentials.s3_keys.get(id).cloned())?
    }

    /// Returns once the key that `in_use` then names is gone.
    pub async fn s3_key_revoked(&self, in_use: impl Fn() -> Option<String>) {
        let is_gone = |loaded: &Loaded<CredentialStore>| {
            in_use().is_some_and(|id| !loaded.value.s3_keys.contains_key(&id))
        };
        if let Some(mut credentials) = self.credentials.clone()
            && credentials.wait_for(is_gone).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }

    /// Whether the caller may ask such an origin as `user`. Grants and the origin have their say too.
    pub fn may_read(&self, caller: &Caller, user: &str, auth: OriginAuth) -> Result<(), Failure> {
        let outcome = match caller.proof {
            Proof::PortUid(_) if auth != OriginAuth::Kerberos => {
                let message = format!("{caller} needs a token for any origin but a Kerberos HDFS");
                Err(Failure::new(Code::PermissionDenied, message))
            }
            _ if self.authenticates() => caller.act_as(user),
            _ => self.local.may_read(caller, user, auth),
        };
        if let Err(failure) = &outcome
            && (auth == OriginAuth::Kerberos || self.authenticates())
        {
            self.unidentified.add(user, &failure.message);
        }
        outcome
    }

    /// What `user` may read where the origin checks nobody. `None` if that is everything.
    pub fn grants(&self, user: &str) -> Option<Vec<String>> {
        self.with_credentials(|credentials| {
            let lists = [user, EVERYONE].into_iter().filter_map(|it| credentials.grants.get(it));
            lists.flatten().cloned().collect()
        })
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
            let mut message = format!("{action} needs an admin, and {caller} is not one");
            if !self.authenticates() {
                message += ": without --credentials, admins are the server's own user and root, on its host";
            }
            Failure::new(Code::PermissionDenied, message)
        });
        self.record(caller, action, target, outcome.as_ref().err());
        outcome
    }

    /// For a proof that was checked elsewhere, and failed.
    pub fn record_refusal(&self, action: &str, peer: Peer, reason: impl Into<String>) {
        self.refuse(action, peer, reason.into());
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

    async fn accept_tls(
        &self,
        socket: TcpStream,
        permit: &HandshakePermit,
        refusal: &[u8],
    ) -> io::Result<Box<dyn Stream>> {
        let Some(config) = self.tls.as_ref().map(|config| config.borrow().value.clone()) else {
            return Ok(Box::new(socket));
        };
        permit.within(tls::accept(config, socket, refusal)).await.ok_or(io::ErrorKind::TimedOut)?
    }

    fn refuse_stranger(&self, peer: Peer, reason: String) -> Failure {
        let whence = match peer {
            Peer::LocalTcp { uid: Some(uid), .. } | Peer::Unix { uid } => format!("(uid {uid})"),
            Peer::LocalTcp { address, .. } | Peer::Tcp(address) => format!("({})", address.ip()),
        };
        self.unidentified.add(&whence, &reason);
        self.refuse("connect", peer, reason)
    }

    fn refuse(&self, action: &str, peer: Peer, reason: String) -> Failure {
        let failure = Failure::new(Code::Unauthenticated, reason);
        self.record(&Caller::anonymous(peer), action, None, Some(&failure));
        failure
    }

    fn credentials(&self) -> Option<Arc<CredentialStore>> {
        self.credentials.as_ref().map(|credentials| credentials.borrow().value.clone())
    }

    fn with_credentials<T>(&self, look: impl FnOnce(&CredentialStore) -> T) -> Option<T> {
        let shared = self.credentials.as_ref()?;
        let view =
            self.views.get_or(|| RefCell::new((shared.clone(), shared.borrow().value.clone())));
        let (changes, credentials) = &mut *view.borrow_mut();
        if changes.has_changed().unwrap_or(true) {
            *credentials = changes.borrow_and_update().value.clone();
        }
        Some(look(credentials))
    }

    /// The user id that stands in for a token on a TCP port.
    fn local_login(&self, peer: Peer) -> Option<u32> {
        self.local.own_uid(peer).filter(|_| self.has_local_logins && self.local.any_kerberos)
    }

    fn local_role(&self, credentials: &CredentialStore, uid: u32, user: String) -> Arc<Role> {
        credentials.locals.get(&user).cloned().unwrap_or_else(|| {
            Arc::new(Role { user, admin: self.local.is_privileged(uid), acts_for: Vec::new() })
        })
    }
}

fn warn_if_exposed(path: &Path) {
    if path.metadata().is_ok_and(|found| found.permissions().mode() & 0o006 != 0) {
        tracing::warn!("{path:?} is open to every user of this host: chmod o-rw it");
    }
}
