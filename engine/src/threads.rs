//! A thread for each core, with its own runtime and ring.

use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::mpsc;

use crate::io::{Backend, Pool, Ring};
use crate::{Core, Error, IoMode, Store};

/// For each core, when the thread pool stands in for the ring.
const POOL_THREADS: usize = 128;

/// Sockets taken up together. Few enough that each is answered while its state is in the
/// processor's cache, and before the runtime looks for more.
pub const EVENTS_AT_ONCE: usize = 16;

pub(crate) type Job = Box<dyn FnOnce(&Core) + Send>;

/// `None` takes io_uring where the system allows it.
pub(crate) fn choose_io(wanted: Option<IoMode>) -> Result<Option<IoMode>, Error> {
    if wanted == Some(IoMode::Pread) {
        return Ok(wanted);
    }
    match Ring::probe() {
        Ok(()) => Ok(wanted),
        Err(cause) => fall_back(wanted, cause).map(|()| Some(IoMode::Pread)),
    }
}

fn fall_back(wanted: Option<IoMode>, cause: std::io::Error) -> Result<(), Error> {
    if wanted.is_some() {
        return Err(Error::system("set up io_uring")(cause));
    }
    tracing::warn!(
        "io_uring is NOT AVAILABLE ({cause}): a slower pread thread pool stands in. Allow \
         io_uring in the seccomp profile, and check the sysctl kernel.io_uring_disabled and \
         the limit on locked memory"
    );
    Ok(())
}

/// Runs `work` with a backend of its own, on a new thread, as the caller's may run a runtime.
pub(crate) fn run_apart<T: Send>(
    io: Option<IoMode>,
    work: impl AsyncFnOnce(&dyn Backend) -> Result<T, Error> + Send,
) -> Result<T, Error> {
    let run = || with_backend(io, None, async |backend, _| work(&*backend).await);
    let joined = std::thread::scope(|scope| scope.spawn(run).join());
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
}

/// The pool's threads run on `processors`, if this one is pinned.
fn with_backend<T>(
    io: Option<IoMode>,
    processors: Option<CpuSet>,
    work: impl AsyncFnOnce(Rc<dyn Backend>, IoMode) -> T,
) -> Result<T, Error> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_io_events_per_tick(EVENTS_AT_ONCE)
        .max_blocking_threads(POOL_THREADS)
        .on_thread_start(move || processors.iter().for_each(|all| _ = sched_setaffinity(None, all)))
        .build_local(LocalOptions::default())
        .map_err(Error::system("start a runtime"))?;
    let result = runtime.block_on(async {
        let (backend, mode): (Rc<dyn Backend>, _) =
            match (io != Some(IoMode::Pread)).then(Ring::start) {
                Some(Ok(ring)) => (ring, IoMode::Uring),
                Some(Err(cause)) => {
                    fall_back(io, cause).map(|()| (Rc::new(Pool) as _, IoMode::Pread))?
                }
                None => (Rc::new(Pool), IoMode::Pread),
            };
        Ok(work(backend, mode).await)
    });
    // A pool thread may be stuck on a hung disk.
    runtime.shutdown_background();
    result
}

pub(crate) struct CoreThread {
    pub store: Arc<Store>,
    pub io: Option<IoMode>,
    pub number: usize,
    pub pins: bool,
}

impl CoreThread {
    /// Also says how the core reaches the disks.
    pub fn spawn(
        self,
        cores: usize,
        mut jobs: mpsc::UnboundedReceiver<Job>,
    ) -> Result<(JoinHandle<()>, IoMode), Error> {
        let Self { store, io, number, pins } = self;
        let (report, started) = std::sync::mpsc::channel();
        let run = move || {
            let processors = pins.then(|| pin(number)).transpose().unwrap_or_else(|error| {
                tracing::warn!("core {number} is not pinned: {error}");
                None
            });
            let serve = async |backend, mode| {
                let core = Core::start(store, backend, number, cores);
                let _ = report.send(Ok(mode));
                while let Some(job) = jobs.recv().await {
                    job(&core);
                }
            };
            if let Err(error) = with_backend(io, processors, serve) {
                let _ = report.send(Err(error));
            }
        };
        let thread = std::thread::Builder::new().name(format!("core-{number}")).spawn(run);
        let thread = thread.map_err(Error::system("start a thread"))?;
        started.recv().expect("a core that reports its start").map(|mode| (thread, mode))
    }
}

/// To the `number`th of the processors that this process may use, and returns them all.
fn pin(number: usize) -> rustix::io::Result<CpuSet> {
    let allowed = sched_getaffinity(None)?;
    let mut processors = (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor));
    let mut only = CpuSet::new();
    processors
        .nth(number % allowed.count() as usize)
        .into_iter()
        .for_each(|processor| only.set(processor));
    sched_setaffinity(None, &only).map(|()| allowed)
}
