//! Accepting connections, and handing each to a core.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::BytesMut;
use ringcache_auth::{Authenticator, HandshakePermit, Peer};
use ringcache_engine::Core;
use ringcache_protocol::{Code, Failure, Reply, RequestId};
use tokio::net::{TcpListener, TcpStream, UnixStream};

use super::connection;
use super::shared::Shared;
use crate::Error;
use crate::config::Config;
use crate::jobs::drain::Drainer;
use crate::jobs::reconfigure::Reconfigurer;
use crate::net::{
    ConnectionManager, ConnectionPermit, SocketFile, TcpPort, accept_tcp, pause_after,
};
use crate::service::Service;

pub(crate) struct RpcPort {
    tcp: TcpListener,
    unix: Option<SocketFile>,
}

/// Outside any runtime, on its way from one to another.
enum Accepted {
    Tcp(std::net::TcpStream, Peer),
    Unix(std::os::unix::net::UnixStream),
}

impl RpcPort {
    pub fn listen(port: TcpPort, config: &Config) -> Result<Self, Error> {
        let tcp = port.listen()?;
        Ok(Self { tcp, unix: config.socket.as_deref().map(SocketFile::bind).transpose()? })
    }

    /// Never returns.
    pub async fn serve(
        self,
        connections: Arc<ConnectionManager>,
        service: Arc<Service>,
        drainer: Option<Arc<Drainer>>,
        reconfigurer: Arc<Reconfigurer>,
    ) {
        let authenticator = service.authenticator().clone();
        let shared = Arc::new(Shared::new(service, drainer, reconfigurer));
        loop {
            let accepted = match self.accept(&authenticator).await {
                Ok(accepted) => accepted,
                Err(error) => {
                    pause_after(error).await;
                    continue;
                }
            };
            let (handshake, shared) = (authenticator.handshake_permit().await, shared.clone());
            match connections.admit() {
                Some((number, permit)) => drop(
                    connections
                        .engine
                        .spawn(number, move |core| accepted.serve(core, shared, permit, handshake)),
                ),
                None => accepted
                    .refuse(connections.max_connections.load(Relaxed), authenticator.encrypts()),
            }
        }
    }

    async fn accept(&self, authenticator: &Authenticator) -> io::Result<Accepted> {
        tokio::select! {
            accepted = accept_tcp(&self.tcp, authenticator) => {
                accepted.map(|(stream, peer)| Accepted::Tcp(stream, peer))
            }
            Some(accepted) = async { Some(self.unix.as_ref()?.accept().await) } => {
                accepted.map(Accepted::Unix)
            }
        }
    }
}

impl Accepted {
    async fn serve(
        self,
        core: Core,
        shared: Arc<Shared>,
        permit: ConnectionPermit,
        handshake: HandshakePermit,
    ) -> Option<()> {
        match self {
            Self::Tcp(stream, peer) => {
                let (stream, authenticator) =
                    (TcpStream::from_std(stream).ok()?, shared.service.authenticator());
                if authenticator.encrypts() {
                    let halves =
                        tokio::io::split(authenticator.secure(stream, &handshake).await.ok()?);
                    connection::serve(core, shared, permit, (peer, handshake), halves).await;
                } else {
                    connection::serve(core, shared, permit, (peer, handshake), stream.into_split())
                        .await;
                }
            }
            Self::Unix(stream) => {
                let stream = UnixStream::from_std(stream).ok()?;
                let peer = Peer::Unix { uid: stream.peer_cred().ok()?.uid() };
                connection::serve(core, shared, permit, (peer, handshake), stream.into_split())
                    .await;
            }
        }
        Some(())
    }

    fn refuse(self, max_connections: usize, speaks_tls: bool) {
        let message =
            format!("the server has {max_connections} connections, its --max-connections");
        let mut frame = BytesMut::new();
        Reply::Failure(Failure::new(Code::LimitExceeded, message)).encode(RequestId(0), &mut frame);
        // A new socket has room for this, and the refusal stands whether or not it arrives.
        let _ = match self {
            Self::Tcp(..) if speaks_tls => Ok(()),
            Self::Tcp(mut stream, _) => stream.write_all(&frame),
            Self::Unix(mut stream) => stream.write_all(&frame),
        };
    }
}
