//! Sending memory by reference: it goes into a pipe with `vmsplice`, and on to the socket with
//! `splice`. `MSG_ZEROCOPY` is no use here, as it copies on loopback.

use std::fs::File;
use std::io::{self, IoSlice, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pipe::{IoSliceRaw, SpliceFlags, fcntl_setpipe_size, splice, vmsplice};
use tokio::io::{AsyncWrite, Interest};
use tokio::net::{TcpStream, UnixStream, tcp, unix};

/// The most that an ordinary user may ask for.
const PIPE_BYTES: usize = 1 << 20;

thread_local! {
    /// Empty between calls, so one serves all of a core's connections.
    static PIPE: Option<Pipe> = Pipe::new()
        .inspect_err(|error| tracing::warn!("replies are copied, as splicing fails: {error}"))
        .ok();
}

pub(super) trait Output: AsyncWrite + Unpin {
    /// The socket, if bytes reach it unchanged.
    fn plain(&self) -> Option<Plain<'_>> {
        None
    }
}

impl Output for tcp::OwnedWriteHalf {
    fn plain(&self) -> Option<Plain<'_>> {
        Some(Plain::Tcp(self.as_ref()))
    }
}

impl Output for unix::OwnedWriteHalf {
    fn plain(&self) -> Option<Plain<'_>> {
        Some(Plain::Unix(self.as_ref()))
    }
}

impl<Tls: AsyncWrite> Output for tokio::io::WriteHalf<Tls> {}

#[derive(Clone, Copy)]
pub(super) enum Plain<'a> {
    Tcp(&'a TcpStream),
    Unix(&'a UnixStream),
}

impl Plain<'_> {
    pub fn can_splice(self) -> bool {
        PIPE.with(Option::is_some)
    }

    /// Like a vectored write, but the parts that are `leased` must not change until they are read.
    pub async fn splice(self, parts: &[IoSlice<'_>], leased: &[bool]) -> io::Result<usize> {
        let send = || {
            PIPE.with(|pipe| {
                pipe.as_ref().ok_or(io::ErrorKind::Unsupported)?.send(self.as_fd(), parts, leased)
            })
        };
        match self {
            Self::Tcp(socket) => socket.async_io(Interest::WRITABLE, send).await,
            Self::Unix(socket) => socket.async_io(Interest::WRITABLE, send).await,
        }
    }

    /// Whether the other end is gone, and with it whatever it had not read.
    pub fn has_hung_up(self) -> bool {
        let mut socket = [PollFd::new(&self, PollFlags::empty())];
        poll(&mut socket, Some(&Timespec::default())).is_ok()
            && socket[0].revents().contains(PollFlags::HUP)
    }
}

impl AsFd for Plain<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(socket) => socket.as_fd(),
            Self::Unix(socket) => socket.as_fd(),
        }
    }
}

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
    bin: File,
}

impl Pipe {
    /// Fails where a seccomp profile denies these calls.
    fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl_setfl(&writer, OFlags::NONBLOCK)?;
        fcntl_setpipe_size(&writer, PIPE_BYTES)?;
        let pipe = Self { reader, writer, bin: File::options().write(true).open("/dev/null")? };
        pipe.pass_on(pipe.bin.as_fd(), pipe.refer_to(&[IoSlice::new(b"probe")])?)?;
        Ok(pipe)
    }

    fn send(&self, socket: BorrowedFd, parts: &[IoSlice], leased: &[bool]) -> io::Result<usize> {
        let queued = self.fill(parts, leased)?;
        let sent = self.pass_on(socket, queued);
        let mut left = queued - sent.as_ref().unwrap_or(&0);
        while left > 0 {
            // Or the next connection would be sent these bytes.
            left -= self.pass_on(self.bin.as_fd(), left).expect("a pipe that can be emptied");
        }
        sent
    }

    /// Queues as much as the pipe holds. Fails only if it queued nothing.
    fn fill(&self, mut parts: &[IoSlice], leased: &[bool]) -> io::Result<usize> {
        let mut queued = 0;
        for alike in leased.chunk_by(bool::eq) {
            let run;
            (run, parts) = parts.split_at(alike.len());
            let taken =
                if alike[0] { self.refer_to(run) } else { (&self.writer).write_vectored(run) };
            let taken = if queued == 0 { taken? } else { taken.unwrap_or(0) };
            queued += taken;
            if taken < run.iter().map(|part| part.len()).sum() {
                break;
            }
        }
        Ok(queued)
    }

    #[allow(unsafe_code)]
    fn refer_to(&self, parts: &[IoSlice]) -> io::Result<usize> {
        let parts: Vec<_> = parts.iter().map(|part| IoSliceRaw::from_slice(part)).collect();
        // SAFETY: into a pipe's writing end, the kernel only reads the pages, which it pins.
        Ok(unsafe { vmsplice(&self.writer, &parts, SpliceFlags::NONBLOCK) }?)
    }

    fn pass_on(&self, to: BorrowedFd, bytes: usize) -> io::Result<usize> {
        Ok(splice(&self.reader, None, to, None, bytes, SpliceFlags::NONBLOCK)?)
    }
}
