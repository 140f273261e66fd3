//! Who is asking, and what must never reach s3s: writes, bodies, the old signature, and
//! `x-amz-` headers that the signature does not cover.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use hyper::header::{ALLOW, AUTHORIZATION, CONNECTION, CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use ringcache_auth::{Authenticator, Caller, HandshakePermit, OriginAuth, Peer};
use ringcache_protocol::{Failure, Target};
use s3s::access::{S3Access, S3AccessContext};
use s3s::auth::{S3Auth, SecretKey};
use s3s::{S3Error, S3ErrorCode, S3Request, S3Result, s3_error};
use tokio::sync::Notify;

use super::values::parameter;
use crate::metrics::count_cut_off;

const MAX_PRESIGNED_SECONDS: u64 = 7 * 24 * 3600;

#[derive(Clone)]
pub(super) struct Requester {
    pub caller: Caller,
    pub user: String,
}

/// The other end of one connection. Each of its requests carries it as an extension.
pub(super) struct Session {
    auth: S3Authenticator,
    peer: Peer,
    /// Who it is, where there is no credentials file.
    unsigned: OnceLock<Result<Caller, Failure>>,
    /// The access key of its latest request.
    key: Mutex<Option<String>>,
    /// Whether the request in progress has proved its user.
    proved: AtomicBool,
    known: Notify,
}

#[derive(Clone)]
pub(super) struct S3Authenticator {
    pub authenticator: Arc<Authenticator>,
    pub unsigned_user: Arc<str>,
    pub origin: OriginAuth,
}

impl Requester {
    pub fn of<T>(request: &S3Request<T>) -> S3Result<Self> {
        let session = request.extensions.get::<Arc<Session>>().ok_or(S3ErrorCode::InternalError)?;
        let requester = match (&request.credentials, session.unsigned.get()) {
            (Some(signed), _) => {
                *session.key.lock() = Some(signed.access_key.clone());
                let key = session
                    .auth
                    .authenticator
                    .s3_key(&signed.access_key)
                    .ok_or_else(unknown_key)?;
                Ok(Self { caller: Caller::s3(&key.user, session.peer), user: key.user })
            }
            (None, Some(caller)) => {
                caller.clone().and_then(|it| session.auth.unsigned_requester(it))
            }
            (None, None) => return Err(unsigned()),
        };
        session.proved.store(true, Relaxed);
        session.known.notify_one();
        requester
            .map_err(|failure| S3Error::with_message(S3ErrorCode::AccessDenied, failure.message))
    }

    pub fn target(&self, bucket: &str, key: &str) -> Target {
        Target { user: self.user.clone(), path: format!("/{bucket}/{key}") }
    }
}

impl S3Authenticator {
    /// Checked here, since a listing in progress is resumed without a call to the service.
    fn unsigned_requester(&self, caller: Caller) -> Result<Requester, Failure> {
        let is_itself = self.origin == OriginAuth::Kerberos && !caller.is_admin();
        let user = if is_itself { caller.user() } else { &self.unsigned_user }.to_owned();
        let allowed = self.authenticator.may_read(&caller, &user, self.origin);
        allowed
            .inspect_err(|denial| self.authenticator.record(&caller, "s3", None, Some(denial)))?;
        Ok(Requester { caller, user })
    }
}

impl Session {
    pub fn new(auth: S3Authenticator, peer: Peer) -> Arc<Self> {
        let (unsigned, key, proved, known) = Default::default();
        Arc::new(Self { auth, peer, unsigned, key, proved, known })
    }

    /// Call it before the first request.
    pub async fn identify(&self) {
        if !self.auth.authenticator.authenticates() {
            let caller = self.auth.authenticator.identify(self.peer, b"").await;
            self.unsigned.get_or_init(|| caller);
        }
    }

    /// Returns once its key is gone, which must also end a download in progress.
    pub async fn revoked(&self) {
        self.auth.authenticator.s3_key_revoked(|| self.key.lock().clone()).await;
        count_cut_off("revoked");
    }

    pub fn admit(self: &Arc<Self>, request: &mut Parts) -> S3Result {
        if !matches!(request.method, Method::GET | Method::HEAD) {
            return Err(read_only());
        }
        self.proved.store(false, Relaxed);
        request.extensions.insert(self.clone());
        if !self.auth.authenticator.authenticates() {
            self.known.notify_one();
            // Most clients insist on signing. With no keys to check it by, that means nothing.
            return drop_signature(request);
        }
        check_signature_form(request)
            .inspect_err(|error| self.record_refusal(error.message().unwrap_or_default()))
    }

    /// Takes the status of s3s's answer to a request that was admitted.
    pub fn answered(&self, status: StatusCode) {
        if status == StatusCode::FORBIDDEN && !self.proved.load(Relaxed) {
            self.record_refusal("the key is unknown, or the signature is wrong or out of date");
        }
    }

    /// Returns if no request proves its user in the time that a handshake has.
    pub async fn stays_unknown(&self, handshake: HandshakePermit) {
        if handshake.within(self.known.notified()).await.is_none() {
            return count_cut_off("silent");
        }
        drop(handshake);
        std::future::pending().await
    }

    fn record_refusal(&self, reason: &str) {
        self.auth.authenticator.record_refusal("s3", self.peer, reason);
    }
}

#[async_trait]
impl S3Auth for S3Authenticator {
    async fn get_secret_key(&self, id: &str) -> S3Result<SecretKey> {
        Ok(self.authenticator.s3_key(id).ok_or_else(unknown_key)?.secret.into())
    }
}

#[async_trait]
impl S3Access for S3Authenticator {
    /// Every operation starts with [`Requester::of`].
    async fn check(&self, _: &mut S3AccessContext<'_>) -> S3Result {
        Ok(())
    }
}

fn check_signature_form(Parts { uri, headers, .. }: &Parts) -> S3Result {
    let authorization = headers.get(AUTHORIZATION).map(|it| it.to_str().unwrap_or_default());
    if parameter(uri, "Signature").is_some()
        || authorization.is_some_and(|text| !text.starts_with("AWS4-HMAC-SHA256"))
    {
        // Clients look for the name of the algorithm in this message.
        return Err(s3_error!(
            InvalidRequest,
            "This kind of signature is not supported. Please use AWS4-HMAC-SHA256 (s3v4)."
        ));
    }
    let signed = match (authorization, parameter(uri, "X-Amz-Signature")) {
        (None, None) => return Err(unsigned()),
        (Some(_), Some(_)) => {
            return Err(s3_error!(InvalidArgument, "sign either the headers or the URL"));
        }
        (Some(text), None) => {
            let rest = text.rsplit_once("SignedHeaders=").unwrap_or_default().1;
            rest.split(',').next().unwrap_or_default().into()
        }
        (None, Some(_)) => {
            let seconds = parameter(uri, "X-Amz-Expires").and_then(|it| it.parse::<u64>().ok());
            if seconds.is_none_or(|seconds| seconds > MAX_PRESIGNED_SECONDS) {
                return Err(s3_error!(
                    AuthorizationQueryParametersError,
                    "X-Amz-Expires must be at most {MAX_PRESIGNED_SECONDS} seconds"
                ));
            }
            parameter(uri, "X-Amz-SignedHeaders").unwrap_or_default()
        }
    };
    // The payload's hash is part of what is signed in any case.
    let names = headers.keys().map(|name| name.as_str());
    let amazons =
        names.filter(|name| name.starts_with("x-amz-") && *name != "x-amz-content-sha256");
    match amazons.chain(["host"]).find(|name| !signed.split(';').any(|it| it.trim() == *name)) {
        Some(name) => Err(s3_error!(AccessDenied, "the header {name} is not signed")),
        None => Ok(()),
    }
}

fn drop_signature(request: &mut Parts) -> S3Result {
    request.headers.remove(AUTHORIZATION);
    if let Some(query) = request.uri.query().filter(|query| query.contains("Signature=")) {
        let is_signature =
            |pair: &&str| pair.starts_with("Signature=") || pair.starts_with("X-Amz-Signature=");
        let rest: Vec<_> = query.split('&').filter(|pair| !is_signature(pair)).collect();
        let uri = format!("{}?{}", request.uri.path(), rest.join("&"));
        request.uri = uri.parse().map_err(|_| S3ErrorCode::InvalidURI)?;
    }
    Ok(())
}

fn read_only() -> S3Error {
    let mut error = s3_error!(
        MethodNotAllowed,
        "ringcache is a read-only cache: write to the origin, and the change will show here"
    );
    let headers = [(ALLOW, "GET, HEAD"), (CONTENT_TYPE, "application/xml"), (CONNECTION, "close")];
    error.set_headers(HeaderMap::from_iter(
        headers.map(|(name, value)| (name, HeaderValue::from_static(value))),
    ));
    error
}

fn unsigned() -> S3Error {
    s3_error!(AccessDenied, "this server needs requests to be signed with an access key")
}

fn unknown_key() -> S3Error {
    s3_error!(InvalidAccessKeyId, "the access key is not in this server's credentials file")
}
