//! A DataNode writes twice for each 64 KiB, and waking the reader for every write costs more than
//! the copy. So a reader that knows how much is coming sleeps until a good part of it is there.

use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::AsRawFd;

use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

const MAX_BATCH_BYTES: usize = 256 << 10;
/// Takes what follows a packet's data in the same call: the next one's header and checksums.
const SPILL_BYTES: usize = 1 << 10;
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// Bytes to and from a DataNode. After an error it is of no more use.
pub(super) trait Link: Send {
    fn send(&mut self, bytes: &[u8]) -> impl Future<Output = io::Result<()>> + Send;

    /// Fills all of `into`.
    fn receive(&mut self, into: &mut [u8]) -> impl Future<Output = io::Result<()>> + Send;

    /// At least so much is still to be received, unless the DataNode hangs up.
    fn expect(&mut self, bytes: usize);
}

/// One that comes after its varint length.
pub(super) async fn receive_message<M: Message + Default>(link: &mut impl Link) -> io::Result<M> {
    let mut length = [0; 4];
    for at in 0..length.len() {
        link.receive(&mut length[at..=at]).await?;
        if length[at] < 0x80 {
            break;
        }
    }
    let length = prost::decode_length_delimiter(&length[..])?;
    ensure(length <= MAX_MESSAGE_BYTES, "its reply is too long")?;
    let mut body = vec![0; length];
    link.receive(&mut body).await?;
    Ok(M::decode(&body[..])?)
}

pub(super) fn ensure(holds: bool, otherwise: &str) -> io::Result<()> {
    holds.then_some(()).ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, otherwise))
}

pub(super) struct Socket {
    stream: TcpStream,
    spill: Box<[u8; SPILL_BYTES]>,
    spilled: Range<usize>,
    /// Of the bytes that are still in the kernel or to come.
    expected_bytes: usize,
    batch_bytes: usize,
    wakes_at_bytes: usize,
}

impl Socket {
    pub async fn connect(address: &str) -> io::Result<Self> {
        let (stream, spill) = (TcpStream::connect(address).await?, Box::new([0; SPILL_BYTES]));
        stream.set_nodelay(true)?;
        Ok(Self {
            stream,
            spill,
            spilled: 0..0,
            expected_bytes: 0,
            batch_bytes: 1,
            wakes_at_bytes: 1,
        })
    }

    /// The kernel wakes the reader at once if it already has that much.
    #[allow(unsafe_code)]
    fn wake_at(&mut self, bytes: usize) -> io::Result<()> {
        if std::mem::replace(&mut self.wakes_at_bytes, bytes) == bytes {
            return Ok(());
        }
        let (socket, mark) = (self.stream.as_raw_fd(), bytes as libc::c_int);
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

impl Link for Socket {
    async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await
    }

    async fn receive(&mut self, into: &mut [u8]) -> io::Result<()> {
        let mut filled = self.spilled.len().min(into.len());
        into[..filled].copy_from_slice(&self.spill[self.spilled.start..][..filled]);
        self.spilled.start += filled;
        while filled < into.len() {
            let mut parts = [&mut into[filled..], &mut self.spill[..]].map(IoSliceMut::new);
            match self.stream.try_read_vectored(&mut parts) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(bytes) => {
                    self.expected_bytes = self.expected_bytes.saturating_sub(bytes);
                    filled += bytes;
                    self.spilled = 0..filled.saturating_sub(into.len());
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.wake_at(self.expected_bytes.clamp(1, self.batch_bytes))?;
                    self.stream.readable().await?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// A batch is a quarter of the read at most, and by default has a third of the deadline, so a
    /// DataNode that is fast enough is not taken for hung.
    fn expect(&mut self, bytes: usize) {
        self.expected_bytes = bytes.saturating_sub(self.spilled.len());
        self.batch_bytes = (bytes / 4).clamp(1, MAX_BATCH_BYTES);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::net::TcpListener;
    use tokio::time::timeout;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    async fn pair() -> (Socket, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let reader = Socket::connect(&listener.local_addr().unwrap().to_string()).await.unwrap();
        (reader, listener.accept().await.unwrap().0)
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
            let (read, ()) = tokio::join!(timeout(PATIENCE, reader.receive(&mut received)), send);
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
        let mut received = [0; 2];
        let (read, ()) = tokio::join!(timeout(PATIENCE, reader.receive(&mut received)), refuse);
        read.unwrap().unwrap();
        assert_eq!(&received, b"no");
    }
}
