//! One watcher's connection. It holds one request and one reply at a time, so a watcher that
//! stops reading costs nothing but its filter.

mod cursor;
mod filter;
mod handshake;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use ringcache_auth::{Authenticator, HandshakePermit, Stream};
use ringcache_protocol::{
    Code, DecodeError, Events, Failure, Header, MAX_REQUEST_BYTES, Reply, Request, RequestId,
    Watch, Watching,
};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout};

use self::cursor::Cursor;
use self::filter::Filter;
use self::handshake::{handshake, malformed, send};
use crate::origins::Origins;

/// A watcher that is cut off loses nothing: it connects again with its position.
const SILENCE_DEADLINE: Duration = Duration::from_secs(60);
const READ_BYTES: usize = 4096;
const CONNECTION: RequestId = RequestId(0);

pub(crate) struct Session {
    origins: Arc<Origins>,
    path_permits: Arc<Semaphore>,
    cursor: Option<Cursor>,
    /// The Poll that the cursor is working on.
    polling: Option<RequestId>,
    output: BytesMut,
}

pub(crate) fn reject(socket: TcpStream, limit: usize) {
    let message = format!("this tailer already has its {limit} watchers: use another");
    let mut frame = BytesMut::new();
    Reply::Failure(Failure::new(Code::LimitExceeded, message)).encode(CONNECTION, &mut frame);
    // A new socket has room for it, and a watcher that misses it tries elsewhere all the same.
    let _ = socket.into_std().and_then(|mut socket| io::Write::write(&mut socket, &frame));
}

impl Session {
    pub fn new(origins: Arc<Origins>, path_permits: Arc<Semaphore>) -> Self {
        let output = BytesMut::new();
        Self { origins, path_permits, cursor: None, polling: None, output }
    }

    pub async fn run(
        mut self,
        socket: TcpStream,
        authenticator: Arc<Authenticator>,
        permit: HandshakePermit,
    ) {
        let serve = async {
            socket.set_nodelay(true)?;
            let (peer, mut input) =
                (authenticator.peer(&socket, socket.peer_addr()?), BytesMut::new());
            let mut socket = authenticator.secure(socket, &permit).await?;
            let accepted =
                permit.within(handshake(&mut socket, &mut input, &authenticator, peer)).await;
            let caller = accepted.ok_or(io::ErrorKind::TimedOut)??;
            drop(permit);
            tokio::select! {
                ended = self.serve_requests(&mut socket, input) => ended,
                revoked = authenticator.revoked(&caller) => Err(io::Error::other(revoked)),
            }
        };
        if let Err(error) = serve.await {
            tracing::debug!("a watcher's connection ended: {error}");
        }
    }

    async fn serve_requests(
        &mut self,
        socket: &mut impl Stream,
        mut input: BytesMut,
    ) -> io::Result<()> {
        let mut deadline = Instant::now() + SILENCE_DEADLINE;
        loop {
            let taken = self.take_request(&mut input);
            if let Err(fatal) = &taken {
                Reply::Failure(fatal.clone()).encode(CONNECTION, &mut self.output);
            }
            timeout(SILENCE_DEADLINE, send(socket, &mut self.output)).await??;
            if taken.map_err(io::Error::other)? {
                deadline = Instant::now() + SILENCE_DEADLINE;
                continue;
            }
            input.reserve(READ_BYTES);
            tokio::select! {
                biased;
                read = socket.read_buf(&mut input) => if read? == 0 { return Ok(()) },
                Some(events) = answer(self.polling.and(self.cursor.as_mut())) => self.end_poll(events),
                () = sleep_until(deadline) => return Err(io::ErrorKind::TimedOut.into()),
            }
        }
    }

    /// False if no whole request has arrived. An error ends the connection.
    fn take_request(&mut self, input: &mut BytesMut) -> Result<bool, Failure> {
        let frame = Header::split_frame(input, MAX_REQUEST_BYTES).map_err(malformed)?;
        let Some((header, body)) = frame else { return Ok(false) };
        let reply = match (Request::decode(header.kind, body), &mut self.cursor) {
            (Ok(Request::Watch(watch)), _) => self.watch(&watch).map(Reply::Watching),
            (Ok(Request::Poll(poll)), Some(cursor)) => {
                if let Some(earlier) = self.polling.replace(header.id) {
                    Reply::Events(cursor.reply(Vec::new())).encode(earlier, &mut self.output);
                }
                cursor.begin(poll);
                return Ok(true);
            }
            (Ok(Request::Poll(_)), None) => {
                Err(Failure::new(Code::BadHandle, "send a Watch before a Poll"))
            }
            (Ok(_) | Err(DecodeError::UnknownKind(_)), _) => Err(Failure::new(
                Code::Unsupported,
                "this is a tailer, which serves no files: give a cache server's address",
            )),
            (Err(error), _) => return Err(malformed(error)),
        };
        reply.unwrap_or_else(Reply::Failure).encode(header.id, &mut self.output);
        Ok(true)
    }

    fn end_poll(&mut self, events: Events) {
        let id = self.polling.take().expect("a Poll to answer");
        Reply::Events(events).encode(id, &mut self.output);
    }

    fn watch(&mut self, Watch { origin, prefixes }: &Watch) -> Result<Watching, Failure> {
        let base = self.origins.base(origin, prefixes.first().map(String::as_str))?;
        let feed = self.cursor.as_ref().map_or(&base.feed, |cursor| &cursor.feed).clone();
        let name = feed.log.file_system();
        let located = prefixes.iter().map(|prefix| self.origins.prefix(&base, prefix));
        let located = located.collect::<Result<Vec<_>, _>>()?;
        if let Some(other) = located.iter().chain([&base]).find(|it| !Arc::ptr_eq(&it.feed, &feed))
        {
            let message =
                format!("{:?} is not in {name}: watch each nameservice apart", other.uri());
            return Err(Failure::new(Code::Unsupported, message));
        }
        let position = {
            let state = feed.state.lock();
            let problem = state.probes.problem.as_deref().unwrap_or_default();
            let not_yet = || Failure::new(Code::OriginUnavailable, format!("{name}: {problem}"));
            state.probes.proof.map(|_| state.backlog.position).ok_or_else(not_yet)?
        };
        let new_cursor = || Cursor::new(feed.clone(), Filter::new(self.path_permits.clone()));
        let filter = &mut self.cursor.get_or_insert_with(new_cursor).filter;
        if !located.iter().all(|it| filter.add(it.path.as_str())) {
            let limit = feed.limits.watched_paths;
            let message =
                format!("this tailer watches its {limit} paths already: use fewer prefixes");
            return Err(Failure::new(Code::LimitExceeded, message));
        }
        Ok(Watching { origin: base.uri(), name_nodes: feed.log.name_nodes().into(), position })
    }
}

async fn answer(cursor: Option<&mut Cursor>) -> Option<Events> {
    Some(cursor?.answer().await)
}
