//! The callers' side of one connection. Its socket belongs to a [`Driver`] task.
//!
//! A call hands the driver everything that the reply will touch, so a caller may leave at any time.

use std::sync::{Arc, OnceLock};

use ringcache_protocol::{Code, Handle, Hello, Open, Opened, Read, Reply, Request, Welcome};
use tokio::sync::{mpsc, oneshot};

use crate::address::Address;
use crate::driver::Driver;
use crate::transport::Transport;
use crate::{Buffer, Error, Options, Result};

/// The socket closes when the last clone goes.
#[derive(Clone, Debug)]
pub(crate) struct Connection {
    calls: mpsc::UnboundedSender<Call>,
    /// Set by the driver before it drops its calls.
    ended: Arc<OnceLock<Error>>,
}

pub(crate) struct Call {
    pub request: Request,
    pub waiter: Waiter,
}

type Answer<T> = oneshot::Sender<Result<T>>;

pub(crate) enum Waiter {
    Nobody,
    Reply(Answer<Reply>),
    Open(Connection, Answer<Lease>),
    Read(Buffer, Answer<Buffer>),
}

/// An open handle, closed on drop. The driver makes it, so an abandoned open leaks nothing.
#[derive(Debug)]
pub(crate) struct Lease {
    pub connection: Connection,
    pub opened: Opened,
}

/// Why there is no connection, in a few words.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotConnected {
    #[error("{0}")]
    Unreachable(String),
    /// A token or a certificate is at fault.
    #[error("{0}")]
    Untrusted(String),
}

impl From<std::io::Error> for NotConnected {
    fn from(error: std::io::Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl Connection {
    pub async fn establish(
        address: &Address,
        options: &Options,
    ) -> std::result::Result<(Self, Welcome), NotConnected> {
        use NotConnected::{Unreachable, Untrusted};
        let token = options.credentials.token().map_err(Untrusted)?.unwrap_or_default();
        let socket = Transport::dial(address, &options.credentials).await?;
        let (calls, queue) = mpsc::unbounded_channel();
        let connection = Self { calls, ended: Arc::default() };
        let driver = Driver::new(socket, address.to_string(), queue, options.progress_timeout);
        tokio::spawn(driver.run(connection.ended.clone()));

        let hello = Hello::new(concat!("ringcache-client/", env!("CARGO_PKG_VERSION")));
        let features = ringcache_protocol::FEATURE_RULES
            | ringcache_protocol::FEATURE_WATCH
            | ringcache_protocol::FEATURE_LOANS
            | ringcache_protocol::cluster::FEATURE_CLUSTER
            | if options.relays { ringcache_protocol::FEATURE_RELAY } else { 0 };
        let hello = Hello { features, credentials: token.into(), ..hello };
        let versions = hello.min_version..=hello.max_version;
        match connection.call(Request::Hello(hello)).await {
            Ok(Reply::Welcome(Welcome { node_id, .. }))
                if options.node_id.as_ref().is_some_and(|expected| *expected != node_id) =>
            {
                Err(Unreachable(format!("it is now node {node_id:?}")))
            }
            Ok(Reply::Welcome(ref welcome))
                if let Some((expected, found)) =
                    options.first_origin.as_ref().zip(welcome.info.origins.first())
                    && expected != found =>
            {
                Err(Unreachable(format!("it now has another origin: {found}, not {expected}")))
            }
            Ok(Reply::Welcome(welcome)) if versions.contains(&welcome.version) => {
                Ok((connection, welcome))
            }
            Ok(_) | Err(Error::Protocol(_)) => {
                Err(Unreachable("it does not speak this protocol".into()))
            }
            Err(Error::Disconnected { reason, .. }) => Err(Unreachable(reason)),
            Err(error) if error.code() == Some(Code::Unauthenticated) => {
                let file = options.credentials.token_file.as_ref();
                let shown = file.map(|file| format!(" (the token is from {file:?})"));
                Err(Untrusted(format!("{error}{}", shown.unwrap_or_default())))
            }
            Err(error) => Err(Unreachable(error.to_string())),
        }
    }

    pub fn is_alive(&self) -> bool {
        self.ended.get().is_none() && !self.calls.is_closed()
    }

    pub async fn call(&self, request: Request) -> Result<Reply> {
        self.submit(request, Waiter::Reply).await
    }

    pub async fn open(&self, open: Open) -> Result<Lease> {
        self.submit(Request::Open(open), |answer| Waiter::Open(self.clone(), answer)).await
    }

    pub async fn read(&self, read: Read, buffer: Buffer) -> Result<Buffer> {
        self.submit(Request::Read(read), |answer| Waiter::Read(buffer, answer)).await
    }

    async fn submit<T>(
        &self,
        request: Request,
        waiter: impl FnOnce(Answer<T>) -> Waiter,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        // A refused call is dropped, which is reported below.
        let _ = self.calls.send(Call { request, waiter: waiter(answer) });
        answered.await.unwrap_or_else(|_| {
            Err(self.ended.get().cloned().unwrap_or_else(|| Error::Disconnected {
                server: "the server".into(),
                reason: "the Tokio runtime that made it has shut down".into(),
            }))
        })
    }
}

impl Waiter {
    pub fn has_left(&self) -> bool {
        match self {
            Self::Nobody => false,
            Self::Reply(answer) => answer.is_closed(),
            Self::Open(_, answer) => answer.is_closed(),
            Self::Read(_, answer) => answer.is_closed(),
        }
    }

    /// Delivers the frame that ends the request, if anyone still waits for it.
    pub fn finish(self, reply: Reply) {
        let reply = match reply {
            Reply::Failure(failure) => Err(Error::Server(failure)),
            reply => Ok(reply),
        };
        match self {
            Self::Nobody => {}
            Self::Reply(answer) => drop(answer.send(reply)),
            Self::Open(connection, answer) => {
                drop(answer.send(reply.and_then(|reply| match reply {
                    Reply::Opened(opened) => Ok(Lease { connection, opened }),
                    _ => Err(Error::wrong_reply()),
                })));
            }
            Self::Read(mut buffer, answer) => {
                drop(answer.send(reply.and_then(|reply| match reply {
                    Reply::Done => buffer.check_covered().map(|()| buffer),
                    _ => Err(Error::wrong_reply()),
                })));
            }
        }
    }
}

impl Lease {
    pub fn handle(&self) -> Handle {
        self.opened.handle
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // If the connection has ended, so has the handle.
        let close = Call { request: Request::Close(self.handle()), waiter: Waiter::Nobody };
        let _ = self.connection.calls.send(close);
    }
}
