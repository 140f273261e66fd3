//! Accepting connections, and handing each to a core.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, net, os::unix};

use bytes::BytesMut;
use ringcache_auth::{Authenticator, HandshakePermit, Peer};
use ringcache_protocol::{Code, Failure, Reply, RequestId};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};

use super::{Front, connection};
use crate::{Error, Settings};

const BACKLOG: u32 = 4096;
/// Finds a client whose host vanished within about a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);
/// Accepting fails when descriptors run out, and would fail again at once.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);

pub(crate) struct Listeners {
    pub address: SocketAddr,
    tcp: TcpListener,
    unix: Option<SocketFile>,
}

/// Removes its file when it is dropped.
struct SocketFile(UnixListener, PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.1);
    }
}

/// Outside any runtime, on its way from one to another.
enum Accepted {
    Tcp(net::TcpStream, Peer),
    Unix(unix::net::UnixStream),
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Self, Error> {
        let (tcp, address) = bind_tcp("--listen", settings.listen)?;
        let unix = settings.socket.as_deref().map(|path| {
            let address = path.display().to_string();
            bind_unix(path).map_err(|cause| Error::Listen { flag: "--socket", address, cause })
        });
        Ok(Self { address, tcp, unix: unix.transpose()? })
    }

    pub async fn accept_forever(self, front: Arc<Front>) {
        loop {
            match self.accept(&front.authenticator).await {
                Ok(accepted) => front.hand_over(accepted, front.authenticator.place().await),
                Err(error) => pause_after(error).await,
            }
        }
    }

    async fn accept(&self, authenticator: &Authenticator) -> io::Result<Accepted> {
        tokio::select! {
            accepted = accept_tcp(&self.tcp, authenticator) => {
                accepted.map(|(stream, peer)| Accepted::Tcp(stream, peer))
            }
            Some(accepted) = async { Some(self.unix.as_ref()?.0.accept().await) } => {
                let stream = accepted?.0;
                // The default holds a fifth of a page. The kernel caps what is asked for.
                let _ = SockRef::from(&stream).set_send_buffer_size(2 << 20);
                Ok(Accepted::Unix(stream.into_std()?))
            }
        }
    }
}

impl Front {
    fn hand_over(&self, accepted: Accepted, place: HandshakePermit) {
        let Some((number, seat)) = self.seat() else { return self.refuse(accepted) };
        let authenticator = self.authenticator.clone();
        drop(self.engine.spawn(number, async move |core| {
            match accepted {
                Accepted::Tcp(stream, peer) => {
                    let stream = TcpStream::from_std(stream).ok()?;
                    if authenticator.encrypts() {
                        let halves =
                            tokio::io::split(authenticator.secure(stream, &place).await.ok()?);
                        connection::serve(core, seat, (peer, place), halves).await;
                    } else {
                        connection::serve(core, seat, (peer, place), stream.into_split()).await;
                    }
                }
                Accepted::Unix(stream) => {
                    let stream = UnixStream::from_std(stream).ok()?;
                    let peer = Peer::Unix { uid: stream.peer_cred().ok()?.uid() };
                    connection::serve(core, seat, (peer, place), stream.into_split()).await;
                }
            }
            Some(())
        }));
    }

    fn refuse(&self, accepted: Accepted) {
        let message =
            format!("the server has {} connections, its --max-connections", self.max_connections);
        let mut frame = BytesMut::new();
        Reply::Failure(Failure::new(Code::LimitExceeded, message)).encode(RequestId(0), &mut frame);
        // A new socket has room for this, and the refusal stands whether or not it arrives.
        let _ = match accepted {
            Accepted::Tcp(..) if self.authenticator.encrypts() => Ok(()),
            Accepted::Tcp(mut stream, _) => stream.write_all(&frame),
            Accepted::Unix(mut stream) => stream.write_all(&frame),
        };
    }
}

/// The stream is outside any runtime, ready for a core.
pub(crate) async fn accept_tcp(
    listener: &TcpListener,
    authenticator: &Authenticator,
) -> io::Result<(net::TcpStream, Peer)> {
    let (stream, peer) = listener.accept().await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    prefer_reno_on_loopback(SockRef::from(&stream), peer);
    let peer = authenticator.peer(&stream, peer);
    Ok((stream.into_std()?, peer))
}

pub(crate) async fn pause_after(error: io::Error) {
    tracing::warn!("cannot accept a connection: {error}");
    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
}

/// Returns the address with the port that was chosen, if it was 0.
pub(crate) fn bind_tcp(
    flag: &'static str,
    address: SocketAddr,
) -> Result<(TcpListener, SocketAddr), Error> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        prefer_reno_on_loopback(SockRef::from(&socket), address);
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?, bound))
    };
    bind().map_err(|cause| Error::Listen { flag, address: address.to_string(), cause })
}

/// Loopback has no congestion to control, and pacing there, as BBR does, costs a quarter more CPU.
fn prefer_reno_on_loopback(socket: SockRef<'_>, address: SocketAddr) {
    if address.ip().to_canonical().is_loopback() {
        let _ = socket.set_tcp_congestion(b"reno");
    }
}

fn bind_unix(path: &Path) -> io::Result<SocketFile> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && unix::net::UnixStream::connect(path).is_err_and(refused) {
        // Left by a server that was killed.
        fs::remove_file(path)?;
    }
    let socket = SocketFile(UnixListener::bind(path)?, path.into());
    // As open as a loopback port. Its directory's mode can narrow that.
    fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
    Ok(socket)
}
