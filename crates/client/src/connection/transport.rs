//! A connection's bytes, in the clear or through TLS.

use std::io::{self, IoSliceMut, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use socket2::Socket;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::tls::{self, TlsStream};
use crate::address::Address;
use crate::error::NotConnected;
use crate::{Credentials, sockets};

pub(crate) enum Transport {
    /// Tokio's own streams cannot read into two buffers with one call.
    Plain(AsyncFd<Socket>),
    Tls(Box<TlsStream>),
}

impl Transport {
    pub async fn dial(address: &Address, credentials: &Credentials) -> Result<Self, NotConnected> {
        let socket = address.dial().await?;
        if let (Address::Tcp(name), Some(ca)) = (address, &credentials.tls_ca) {
            return Ok(Self::Tls(Box::new(Box::pin(tls::connect(socket, name, ca)).await?)));
        }
        if credentials.token_file.is_some() {
            check_holder(&socket, credentials)?;
        }
        #[allow(unsafe_code)]
        // SAFETY: a `Socket` owns its descriptor, and nothing here replaces it.
        let socket = unsafe { AsyncFd::register(socket) };
        Ok(Self::Plain(socket.map_err(io::Error::from)?))
    }

    /// Ready once all of `output` has left.
    pub fn send(
        &mut self,
        context: &mut Context<'_>,
        output: &mut BytesMut,
    ) -> Poll<io::Result<()>> {
        match self {
            Self::Plain(socket) => {
                while !output.is_empty() {
                    let mut ready = ready!(socket.poll_write_ready(context))?;
                    if let Ok(sent) = ready.try_io(|socket| socket.get_ref().write(output)) {
                        output.advance(sent?);
                    }
                }
                Poll::Ready(Ok(()))
            }
            Self::Tls(stream) => {
                while !output.is_empty() {
                    let sent = ready!(Pin::new(&mut *stream).poll_write(context, output))?;
                    output.advance(sent);
                }
                Pin::new(stream).poll_flush(context)
            }
        }
    }

    /// Fills `space` in order. 0 means that the server has closed the connection.
    pub fn receive(
        &mut self,
        context: &mut Context<'_>,
        space: &mut [IoSliceMut<'_>; 2],
    ) -> Poll<io::Result<usize>> {
        match self {
            Self::Plain(socket) => loop {
                let mut ready = ready!(socket.poll_read_ready(context))?;
                if let Ok(received) = ready.try_io(|it| it.get_ref().read_vectored(space)) {
                    let received = received?;
                    if (1..space[0].len() + space[1].len()).contains(&received) {
                        // The socket is drained: spare the system call that would only say so.
                        ready.clear_ready();
                    }
                    return Poll::Ready(Ok(received));
                }
            },
            Self::Tls(stream) => {
                let first = usize::from(space[0].is_empty());
                let mut buffer = ReadBuf::new(&mut space[first]);
                Poll::Ready(match ready!(Pin::new(stream).poll_read(context, &mut buffer)) {
                    // Frames have lengths, so a cut is seen without TLS's own farewell.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
                    read => read.map(|()| buffer.filled().len()),
                })
            }
        }
    }
}

/// Any user of this host can take a port while its server is down, and would get the token.
fn check_holder(socket: &Socket, credentials: &Credentials) -> Result<(), NotConnected> {
    let ends = socket.local_addr()?.as_socket().zip(socket.peer_addr()?.as_socket());
    let Some((own, server)) = ends.filter(|(own, server)| sockets::is_local(*own, *server)) else {
        return Ok(());
    };
    // Until it is accepted, a connection is its listener's. With neither, root has redirected it.
    let holder = sockets::listener_uid(server)
        .and_then(|listener| Ok(sockets::peer_uid(own, server)?.or(listener)));
    let refusal = match holder {
        Ok(Some(uid)) if !credentials.trusts(uid) => {
            format!("uid {uid} holds this port. If that is the server's, give --server-user {uid}")
        }
        Ok(_) => return Ok(()),
        Err(error) => {
            format!("cannot tell who holds this port ({error}). Use TLS or a Unix socket")
        }
    };
    Err(NotConnected::Untrusted(format!("the token was not sent: {refusal}")))
}
