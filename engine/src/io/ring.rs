//! A core's io_uring. One task submits whatever the other ready tasks left queued, and is woken for
//! completions by the ring's own descriptor, through the runtime's epoll.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use io_uring::types::{Fd, FsyncFlags};
use io_uring::{IoUring, opcode};
use slab::Slab;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::read_queue::ReadQueue;
use super::{Backend, Request, Transfer};

/// Small enough that the rings of 64 cores fit an ordinary user's 8 MiB of locked memory.
const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 2048;

/// Completions come in bursts. Holding back the requests that follow until the whole burst is
/// verified would leave the device idle, so these go at once: a large one, or this many small ones.
const LARGE_BYTES: usize = 64 << 10;
const BATCH: usize = 32;

struct InFlight {
    request: Request,
    /// The kernel reads these after the call that queued them has returned.
    _vectors: Vec<libc::iovec>,
}

pub(crate) struct Ring {
    ring: RefCell<IoUring>,
    in_flight: RefCell<Slab<InFlight>>,
    /// For each device.
    read_queues: RefCell<Vec<ReadQueue<Request>>>,
    driver: Cell<Option<Waker>>,
}

impl Ring {
    /// Fails where io_uring is denied, or too old to read files.
    pub fn probe() -> io::Result<()> {
        let mut probe = io_uring::Probe::new();
        Self::create()?.submitter().register_probe(&mut probe)?;
        probe
            .is_supported(opcode::Read::CODE)
            .then_some(())
            .ok_or(io::ErrorKind::Unsupported.into())
    }

    /// Call it on the core's runtime.
    pub fn start() -> io::Result<Rc<Self>> {
        let ring = Self::create()?;
        // SAFETY: the driver holds the ring, and so its descriptor, and drops it after this.
        let readiness =
            unsafe { AsyncFd::register_with_interest(ring.as_raw_fd(), Interest::READABLE)? };
        let ring = Rc::new(Self {
            ring: RefCell::new(ring),
            in_flight: RefCell::default(),
            read_queues: RefCell::default(),
            driver: Cell::default(),
        });
        let driver = (readiness, ring.clone());
        let drive = poll_fn(move |context| {
            let (readiness, ring) = &driver;
            ring.turn(readiness, context)
        });
        tokio::task::spawn_local(tokio::task::coop::unconstrained(drive));
        Ok(ring)
    }

    fn create() -> io::Result<IoUring> {
        let mut plain = IoUring::builder();
        plain.dontfork().setup_cqsize(COMPLETIONS);
        // From Linux 5.19, a completion need not interrupt a core that will soon ask for it anyway.
        plain.clone().setup_coop_taskrun().build(SUBMISSIONS).or_else(|_| plain.build(SUBMISSIONS))
    }

    /// Ready only when the runtime shuts down.
    fn turn(&self, readiness: &AsyncFd<RawFd>, context: &mut Context<'_>) -> Poll<()> {
        while let Poll::Ready(ready) = readiness.poll_read_ready(context) {
            let Ok(mut ready) = ready else { return Poll::Ready(()) };
            ready.clear_ready();
        }
        let mut ring = self.ring.borrow_mut();
        Self::enter(&mut ring);
        for completion in ring.completion() {
            let done = self.in_flight.borrow_mut().remove(completion.user_data() as usize);
            let moved = usize::try_from(completion.result());
            let moved = moved.map_err(|_| io::Error::from_raw_os_error(-completion.result()));
            self.finish(done.request, moved);
        }
        // Before any of those reads is verified, so that the device works meanwhile.
        let devices = self.read_queues.borrow().len();
        (0..devices).for_each(|device| self.issue_reads(&mut ring, device));
        Self::enter(&mut ring);
        if Self::needs_entering(&mut ring) || !ring.completion().is_empty() {
            context.waker().wake_by_ref();
        }
        self.driver.set(Some(context.waker().clone()));
        Poll::Pending
    }

    fn enter(ring: &mut IoUring) {
        if Self::needs_entering(ring) {
            // On failure the entries stay queued, and the next turn tries again.
            let _ = ring.submit();
        }
    }

    fn needs_entering(ring: &mut IoUring) -> bool {
        let submissions = ring.submission();
        !submissions.is_empty() || submissions.cq_overflow()
    }

    fn issue_reads(&self, ring: &mut IoUring, device: usize) {
        let next = || self.read_queues.borrow_mut()[device].issue();
        std::iter::from_fn(next).for_each(|read| self.issue(ring, read));
    }

    fn issue(&self, ring: &mut IoUring, mut request: Request) {
        // The kernel fails a request with no descriptor.
        let file = Fd(request.file.as_ref().map_or(-1, |file| file.as_raw_fd()));
        let mut vectors = Vec::new();
        let entry = match &mut request.transfer {
            Transfer::Read(buffer) => {
                let read = opcode::Read::new(file, buffer.as_mut_ptr(), buffer.len() as u32);
                read.offset(request.offset).build()
            }
            Transfer::Write(parts) => {
                vectors.extend(parts.iter().map(|part| libc::iovec {
                    iov_base: part.bytes().as_ptr().cast_mut().cast(),
                    iov_len: part.bytes().len(),
                }));
                let write = opcode::Writev::new(file, vectors.as_ptr(), vectors.len() as u32);
                write.offset(request.offset).build()
            }
            Transfer::Sync => opcode::Fsync::new(file).flags(FsyncFlags::DATASYNC).build(),
        };
        let large = request.transfer.bytes() >= LARGE_BYTES;
        let mut in_flight = self.in_flight.borrow_mut();
        let slot = in_flight.vacant_entry();
        // SAFETY: the entry points into the arena and into `vectors`' heap block. Neither moves,
        // and the slab keeps both until the completion arrives.
        match unsafe { ring.submission().push(&entry.user_data(slot.key() as u64)) } {
            Ok(()) => _ = slot.insert(InFlight { request, _vectors: vectors }),
            Err(full) => self.finish(request, Err(io::Error::other(full))),
        }
        if large || ring.submission().len() >= BATCH {
            let _ = ring.submit();
        }
    }

    fn finish(&self, request: Request, moved: io::Result<usize>) {
        if let Transfer::Read(buffer) = &request.transfer {
            self.read_queues.borrow_mut()[request.device].complete(buffer.len());
        }
        request.finish(moved);
    }
}

impl Backend for Ring {
    fn submit(&self, request: Request) {
        let (ring, device) = (&mut self.ring.borrow_mut(), request.device);
        if let Transfer::Read(buffer) = &request.transfer {
            let bytes = buffer.len();
            let mut queues = self.read_queues.borrow_mut();
            let devices = queues.len().max(device + 1);
            queues.resize_with(devices, ReadQueue::new);
            queues[device].add(request, bytes);
            drop(queues);
            self.issue_reads(ring, device);
        } else {
            self.issue(ring, request);
        }
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // The kernel may still use these buffers, and a hung disk must not hang the shutdown.
        for mut in_flight in self.in_flight.get_mut().drain() {
            in_flight.request.file = None;
            std::mem::forget(in_flight);
        }
    }
}
