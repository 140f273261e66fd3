//! A DataNode writes twice for each 64 KiB, and waking the reader for every write costs more than
//! the copy. So a reader that knows how much is coming sleeps until a good part of it is there.

use std::io;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::tcp::OwnedReadHalf;

const MAX_BATCH_BYTES: usize = 256 << 10;

pub(super) struct Batched {
    socket: OwnedReadHalf,
    /// At least this much is still to come, unless the DataNode hangs up, as it does to refuse.
    expected_bytes: usize,
    batch_bytes: usize,
    wakes_at_bytes: usize,
}

impl Batched {
    pub fn new(socket: OwnedReadHalf) -> Self {
        Self { socket, expected_bytes: 0, batch_bytes: 1, wakes_at_bytes: 1 }
    }

    /// A batch is a quarter of the reply at most, and by default has a third of the deadline, so a
    /// DataNode that is fast enough is not taken for hung.
    pub fn expect(&mut self, bytes: usize) {
        self.expected_bytes = bytes;
        self.batch_bytes = (bytes / 4).clamp(1, MAX_BATCH_BYTES);
    }

    /// The kernel wakes the reader at once if it already has that much.
    #[allow(unsafe_code)]
    fn wake_at(&mut self, bytes: usize) -> io::Result<()> {
        if std::mem::replace(&mut self.wakes_at_bytes, bytes) == bytes {
            return Ok(());
        }
        let (socket, mark) = (self.socket.as_ref().as_raw_fd(), bytes as libc::c_int);
        let (value, length) = ((&raw const mark).cast(), size_of_val(&mark) as libc::socklen_t);
        // SAFETY: the option takes an integer, and is given one with its length.
        match unsafe {
            libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, length)
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl AsyncRead for Batched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = into.remaining();
        let read = Pin::new(&mut self.socket).poll_read(context, into);
        self.expected_bytes = self.expected_bytes.saturating_sub(before - into.remaining());
        if read.is_pending() {
            let batch = self.expected_bytes.clamp(1, self.batch_bytes);
            self.wake_at(batch)?;
        }
        read
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};
    use tokio::time::timeout;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    async fn pair() -> (Batched, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let reader = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (Batched::new(reader.into_split().0), listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn a_reply_of_any_length_ends_while_the_connection_stays_open() {
        let (mut reader, mut node) = pair().await;
        for bytes in [1 << 20, 1, MAX_BATCH_BYTES + 1, 700, MAX_BATCH_BYTES - 1] {
            // The framing comes on top of what is expected.
            let sent: Vec<u8> = (0..bytes + 31).map(|at| at as u8).collect();
            let send = async {
                for piece in sent.chunks(10_000) {
                    tokio::task::yield_now().await;
                    node.write_all(piece).await.unwrap();
                }
            };
            reader.expect(bytes);
            let mut received = vec![0; sent.len()];
            let (read, ()) =
                tokio::join!(timeout(PATIENCE, reader.read_exact(&mut received)), send);
            read.unwrap().unwrap();
            assert!(received == sent, "{bytes} bytes");
        }
    }

    #[tokio::test]
    async fn a_refusal_arrives_although_much_more_was_expected() {
        let (mut reader, mut node) = pair().await;
        reader.expect(1 << 20);
        let refuse = async move {
            tokio::task::yield_now().await;
            node.write_all(b"no").await.unwrap();
        };
        let mut received = Vec::new();
        let (read, ()) = tokio::join!(timeout(PATIENCE, reader.read_to_end(&mut received)), refuse);
        read.unwrap().unwrap();
        assert_eq!(received, b"no");
    }
}
