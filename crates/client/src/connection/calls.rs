//! The callers' side of one connection. Its socket belongs to a driver task.
//!
//! A call hands the driver everything that the reply will touch, so a caller may leave at any time.

use std::sync::{Arc, OnceLock};

use ringcache_protocol::{Handle, Open, Opened, Read, Reply, Request};
use tokio::sync::{mpsc, oneshot};

use crate::{Buffer, Error, Result};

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
    Open(Connection, Answer<OpenHandle>),
    Read(Buffer, Answer<Buffer>),
}

/// An open handle, closed on drop. The driver makes it, so an abandoned open leaks nothing.
#[derive(Debug)]
pub(crate) struct OpenHandle {
    pub connection: Connection,
    pub opened: Opened,
}

impl Connection {
    /// With the queue and the verdict that its driver takes.
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Call>, Arc<OnceLock<Error>>) {
        let ((calls, queue), ended) = (mpsc::unbounded_channel(), Arc::<OnceLock<_>>::default());
        (Self { calls, ended: ended.clone() }, queue, ended)
    }

    pub fn is_alive(&self) -> bool {
        self.ended.get().is_none() && !self.calls.is_closed()
    }

    pub async fn call(&self, request: Request) -> Result<Reply> {
        self.submit(request, Waiter::Reply).await
    }

    pub async fn open(&self, open: Open) -> Result<OpenHandle> {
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
                    Reply::Opened(opened) => Ok(OpenHandle { connection, opened }),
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

impl OpenHandle {
    pub fn id(&self) -> Handle {
        self.opened.handle
    }
}

impl Drop for OpenHandle {
    fn drop(&mut self) {
        // If the connection has ended, so has the handle.
        let close = Call { request: Request::Close(self.id()), waiter: Waiter::Nobody };
        let _ = self.connection.calls.send(close);
    }
}
