//! Reading a connection's frames. A request gets its permit before its body is read, so a client that
//! sends faster than it is served is simply not read from.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ringcache_auth::{HandshakePermit, Peer};
use ringcache_engine::Core;
use ringcache_origin::is_uri;
use ringcache_protocol::cluster::FEATURE_CLUSTER;
use ringcache_protocol::sharing::FEATURE_SHARED_MEMORY;
use ringcache_protocol::{
    Code, DecodeError, FEATURE_CANCEL, FEATURE_RELAY, FEATURE_RULES, Failure, HEADER_BYTES, Header,
    Hello, List, MAGIC, MAX_REQUEST_BYTES, MAX_VERSION, MIN_VERSION, Open, Reply, Request,
    RequestId, Welcome,
};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::session::{Call, Session};
use super::shared::Shared;
use super::splice::{Output, Plain};
use crate::metrics::count_cut_off;
use crate::net::ConnectionPermit;
use crate::upstream::Edition;

const FEATURES: u64 = FEATURE_RULES | FEATURE_RELAY | FEATURE_CANCEL | FEATURE_SHARED_MEMORY;
const INPUT_BYTES: usize = 4 << 10;
const MAX_HELLO_BYTES: usize = 16 << 10;
/// Small enough that all handshakes at once leave a core's budget for requests half free.
const MAX_UNAUTHENTICATED_BYTES: usize = 2 << 10;
/// For the rest of any frame that has begun.
const FRAME_TIMEOUT: Duration = Duration::from_secs(10);
/// Closing with input unread resets the connection, which can destroy the last reply.
const LINGER: Duration = Duration::from_millis(200);

enum End {
    Gone,
    Silent,
    Refused(RequestId, Failure),
}

pub(super) async fn serve(
    core: Core,
    shared: Arc<Shared>,
    permit: ConnectionPermit,
    (peer, handshake): (Peer, HandshakePermit),
    (input, mut output): (impl AsyncRead + Unpin, impl Output),
) {
    let can_splice = output.plain().is_some_and(Plain::can_splice);
    let session = Rc::new(Session::new(core, shared, &permit, can_splice));
    let mut input = BufReader::with_capacity(INPUT_BYTES, input);
    let mut refused = false;
    let receive = async {
        let Err(end) = receive(&session, peer, handshake, &mut input).await;
        match end {
            // It may have closed only its own half, and still want its replies.
            End::Gone => session.idle().await,
            End::Silent => count_cut_off("silent"),
            End::Refused(id, failure) => {
                let is_unknown = failure.code == Code::Unauthenticated;
                count_cut_off(if is_unknown { "unauthenticated" } else { "protocol" });
                session.outbox().dismiss(id, failure);
                refused = true;
            }
        }
        session.outbox().close();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = session.outbox().send(&mut output) => {}
        () = receive => {}
    }
    session.close();
    drop(output);
    if refused {
        let _ = timeout(LINGER, tokio::io::copy(&mut input, &mut tokio::io::sink())).await;
    }
}

async fn receive(
    session: &Rc<Session>,
    peer: Peer,
    handshake: HandshakePermit,
    input: &mut (impl AsyncRead + Unpin),
) -> Result<std::convert::Infallible, End> {
    let told = session.service().origins.edition();
    handshake.within(Box::pin(shake_hands(session, peer, input))).await.ok_or(End::Silent)??;
    drop(handshake);
    // A task of its own, so that no read pays for the watching.
    let mut revocation = JoinSet::new();
    if session.service().authenticator().authenticates() {
        revocation.spawn_local(end_when_revoked(session.clone()));
    }
    loop {
        match next_call(session, input, MAX_REQUEST_BYTES).await? {
            (call, Ok(request)) if is_outdated(session, told, &request) => {
                // The client asks again on a new connection, whose Welcome has the new origins.
                if !session.has_handles() {
                    return Err(End::Gone);
                }
                let message =
                    "the server's origins have changed: close your files or connect again";
                session.finish(call, Err(Failure::new(Code::UnknownOrigin, message)));
            }
            (call, Ok(request)) => session.dispatch(call, request),
            (call, Err(unknown @ DecodeError::UnknownKind(_))) => {
                session.finish(call, Err(Failure::new(Code::Unsupported, unknown.to_string())));
            }
            (call, Err(error)) => return Err(malformed(call.id, error)),
        }
    }
}

/// Whether the client would take the answer to be about the origins that it was `told` of.
fn is_outdated(session: &Session, told: Edition, request: &Request) -> bool {
    let now = || session.service().origins.edition();
    let target = match request {
        Request::Open(Open { target, .. })
        | Request::List(List { target, .. })
        | Request::ListVersions(List { target, .. })
        | Request::Stat(target)
        | Request::Why(target)
        | Request::Purge(target) => target,
        Request::GetMember => return now().all != told.all,
        _ => return false,
    };
    now().first != told.first && !is_uri(&target.path)
}

async fn shake_hands(
    session: &Session,
    peer: Peer,
    input: &mut (impl AsyncRead + Unpin),
) -> Result<(), End> {
    let authenticator = &session.service().authenticator();
    let limit =
        if authenticator.authenticates() { MAX_UNAUTHENTICATED_BYTES } else { MAX_HELLO_BYTES };
    match next_call(session, input, limit).await? {
        (call, Ok(Request::Hello(hello))) if hello.magic == MAGIC => {
            let refused = |failure| End::Refused(call.id, failure);
            session.identify(peer, &hello).await.map_err(refused)?;
            let welcome = welcome(session, &hello).map_err(refused)?;
            session.finish(call, Ok(Reply::Welcome(welcome)));
            Ok(())
        }
        (call, _) => Err(malformed(call.id, "the first request must be a ringcache Hello")),
    }
}

/// Its handles end with it. A client with a newer token connects again and goes on.
async fn end_when_revoked(session: Rc<Session>) {
    let failure = session.service().authenticator().revoked(session.caller()).await;
    count_cut_off("revoked");
    session.outbox().dismiss(RequestId(0), failure);
}

async fn next_call(
    session: &Session,
    input: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> Result<(Call, Result<Request, DecodeError>), End> {
    loop {
        let mut header = [0; HEADER_BYTES];
        input.read_exact(&mut header).await.map_err(|_| End::Gone)?;
        let header = Header::decode(&header, limit).map_err(|it| malformed(RequestId(0), it))?;
        let call = session.admit(&header).await;
        if let Some(busy) = session.refusal(&header) {
            let (mut body, mut sink) = (input.take(header.body_bytes.into()), tokio::io::sink());
            in_time(Box::pin(tokio::io::copy(&mut body, &mut sink))).await?;
            session.finish(call, Err(busy));
            continue;
        }
        let mut body = vec![0; header.body_bytes as usize];
        in_time(input.read_exact(&mut body)).await?;
        return Ok((call, Request::decode(header.kind, body.into())));
    }
}

async fn in_time<T>(read: impl Future<Output = std::io::Result<T>>) -> Result<T, End> {
    timeout(FRAME_TIMEOUT, read).await.map_err(|_| End::Silent)?.map_err(|_| End::Gone)
}

fn welcome(session: &Session, hello: &Hello) -> Result<Welcome, Failure> {
    let version = hello.max_version.min(MAX_VERSION);
    if version < hello.min_version.max(MIN_VERSION) {
        let message = format!(
            "the client speaks protocol versions {} to {}, and this server {MIN_VERSION} to {MAX_VERSION}",
            hello.min_version, hello.max_version
        );
        return Err(Failure::new(Code::Unsupported, message));
    }
    let service = session.service();
    let cluster = if service.membership.is_some() { FEATURE_CLUSTER } else { 0 };
    Ok(Welcome {
        version,
        features: (hello.features & (FEATURES | cluster)) | session.agree(hello),
        page_bytes: service.store.page_bytes() as u32,
        node_id: service.node_id.clone(),
        server: env!("CARGO_PKG_VERSION").into(),
        info: service.info(),
    })
}

fn malformed(id: RequestId, cause: impl std::fmt::Display) -> End {
    End::Refused(id, Failure::new(Code::Malformed, format!("malformed frame: {cause}")))
}
