//! A watcher's Hello. Events name every path, so only an admin is welcome.

use std::io;

use bytes::BytesMut;
use ringcache_auth::{Authenticator, Caller, Peer, Stream};
use ringcache_protocol::{
    Code, DecodeError, FEATURE_WATCH, Failure, Header, Hello, MAGIC, MAX_VERSION, MIN_VERSION,
    Reply, Request, RequestId, Welcome,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const MAX_HELLO_BYTES: usize = 16 << 10;

/// What came after the Hello is left in `input`.
pub(crate) async fn handshake(
    socket: &mut impl Stream,
    input: &mut BytesMut,
    authenticator: &Authenticator,
    peer: Peer,
) -> io::Result<Caller> {
    let first = loop {
        if let Some(frame) = Header::split_frame(input, MAX_HELLO_BYTES).transpose() {
            break frame.map(|(header, body)| (header.id, Request::decode(header.kind, body)));
        }
        if socket.read_buf(input).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    };
    let (id, outcome) = match first {
        Ok((id, Ok(Request::Hello(hello)))) if hello.magic == MAGIC => {
            (id, authenticate(&hello, authenticator, peer).await)
        }
        Ok(_) => {
            let message = "the first request must be a ringcache Hello";
            (RequestId(0), Err(Failure::new(Code::Malformed, message)))
        }
        Err(error) => (RequestId(0), Err(malformed(error))),
    };
    let mut output = BytesMut::new();
    match &outcome {
        Ok((_, welcome)) => Reply::Welcome(welcome.clone()).encode(id, &mut output),
        Err(failure) => Reply::Failure(failure.clone()).encode(id, &mut output),
    }
    send(socket, &mut output).await?;
    outcome.map(|(caller, _)| caller).map_err(io::Error::other)
}

async fn authenticate(
    hello: &Hello,
    authenticator: &Authenticator,
    peer: Peer,
) -> Result<(Caller, Welcome), Failure> {
    let caller = authenticator.identify(peer, &hello.credentials).await?;
    authenticator
        .require_admin(&caller, "watch")
        .map_err(|denial| Failure::new(Code::Unauthenticated, denial.message))?;
    let version = hello.max_version.min(MAX_VERSION);
    if version < hello.min_version.max(MIN_VERSION) {
        let message = format!("this tailer speaks versions {MIN_VERSION} to {MAX_VERSION}");
        return Err(Failure::new(Code::Unsupported, message));
    }
    let welcome = Welcome {
        version,
        features: hello.features & FEATURE_WATCH,
        page_bytes: 0,
        node_id: String::new(),
        server: env!("CARGO_PKG_VERSION").into(),
        info: Default::default(),
    };
    Ok((caller, welcome))
}

pub(crate) async fn send(socket: &mut impl Stream, output: &mut BytesMut) -> io::Result<()> {
    socket.write_all_buf(output).await?;
    socket.flush().await
}

pub(crate) fn malformed(error: DecodeError) -> Failure {
    Failure::new(Code::Malformed, error.to_string())
}
