//! Binding ports, and accepting connections on them.

use std::fs;
use std::io;
use std::net::{self, SocketAddr};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ringcache_auth::{Authenticator, Peer};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, UnixListener};

use crate::Error;

const BACKLOG: u32 = 4096;
/// Finds a client whose host vanished within about a minute.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);
/// Accepting fails when descriptors run out, and would fail again at once.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);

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

/// Taken, but refusing connections until the node can answer them.
pub(crate) struct TcpPort {
    /// With the port that was chosen, if it was 0.
    pub address: SocketAddr,
    flag: &'static str,
    socket: TcpSocket,
}

impl TcpPort {
    pub fn bind(flag: &'static str, address: SocketAddr) -> Result<Self, Error> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            prefer_reno_on_loopback(SockRef::from(&socket), address);
            socket.bind(address)?;
            Ok(Self { address: socket.local_addr()?, flag, socket })
        };
        bind().map_err(|cause| Error::Listen { flag, address: address.to_string(), cause })
    }

    pub fn listen(self) -> Result<TcpListener, Error> {
        let Self { address, flag, socket } = self;
        socket.listen(BACKLOG).map_err(|cause| Error::Listen {
            flag,
            address: address.to_string(),
            cause,
        })
    }
}

/// Loopback has no congestion to control, and pacing there, as BBR does, costs a quarter more CPU.
fn prefer_reno_on_loopback(socket: SockRef<'_>, address: SocketAddr) {
    if address.ip().to_canonical().is_loopback() {
        let _ = socket.set_tcp_congestion(b"reno");
    }
}

/// A listening Unix socket. It removes its file when it is dropped.
pub(crate) struct SocketFile(UnixListener, PathBuf);

impl SocketFile {
    pub fn bind(path: &Path) -> Result<Self, Error> {
        let address = path.display().to_string();
        Self::try_bind(path).map_err(|cause| Error::Listen { flag: "--socket", address, cause })
    }

    fn try_bind(path: &Path) -> io::Result<Self> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
        let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        if is_socket && UnixStream::connect(path).is_err_and(refused) {
            // Left by a server that was killed.
            fs::remove_file(path)?;
        }
        let socket = Self(UnixListener::bind(path)?, path.into());
        // As open as a loopback port. Its directory's mode can narrow that.
        fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
        Ok(socket)
    }

    /// The stream is outside any runtime, ready for a core.
    pub async fn accept(&self) -> io::Result<UnixStream> {
        let stream = self.0.accept().await?.0;
        // The default holds a fifth of a page. The kernel caps what is asked for.
        let _ = SockRef::from(&stream).set_send_buffer_size(2 << 20);
        stream.into_std()
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.1);
    }
}
