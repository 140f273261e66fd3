//! The threads: one for each core, pinned, with its own runtime and ring.

use std::fs::File;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use futures::executor::block_on;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, oneshot};

use crate::io::{Backend, Pool, Ring};
use crate::volume::file;
use crate::{BootParams, Config, Core, Device, Error, IoMode, Store};

/// For each core, when the thread pool stands in for the ring.
const POOL_THREADS: usize = 128;

type Job = Box<dyn FnOnce(&Core) + Send>;

/// Dropping it flushes what was inserted, and stops the threads.
pub struct Engine {
    store: Arc<Store>,
    io: IoMode,
    jobs: Vec<mpsc::UnboundedSender<Job>>,
    threads: Vec<JoinHandle<()>>,
}

impl Engine {
    /// Opens or makes the volumes, recovers what they hold, and starts the cores. It blocks.
    pub fn open(config: &Config) -> Result<Self, Error> {
        config.validate()?;
        let io = choose_io(config.io)?;
        let (mut files, mut devices, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for disk in &config.disks {
            match file::open_in_time(disk, config.disk_deadline) {
                Ok((file, device)) => {
                    files.push(file);
                    devices.push(device);
                }
                // A broken disk costs speed. A wrong setting stops the start.
                Err(Error::File { cause, .. }) if is_device_fault(&cause) => {
                    unreadable.push((disk.directory.display().to_string(), cause));
                }
                Err(error) => return Err(error),
            }
        }
        let files: Arc<[File]> = files.into();
        let mut store = mount(config, devices, io, files.clone())?;
        unreadable.iter().for_each(|(name, cause)| store.add_unusable(name, &cause.to_string()));

        // The summaries that recovery decoded took nearly as much as the index that it built.
        crate::memory::trim_heap();

        let store = Arc::new(store);
        let (mut jobs, mut threads) = (Vec::new(), Vec::new());
        for number in 0..config.cores {
            let (sender, receiver) = mpsc::unbounded_channel();
            let core = CoreThread { store: store.clone(), files: files.clone(), io, number };
            threads.push(core.spawn(config.cores, receiver)?);
            jobs.push(sender);
        }
        Ok(Self { store, io, jobs, threads })
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn cores(&self) -> usize {
        self.jobs.len()
    }

    pub fn io(&self) -> IoMode {
        self.io
    }

    /// Starts a task on a core. The result need not be awaited; any executor can do so.
    pub fn spawn<T, Task, Start>(
        &self,
        core: usize,
        start: Start,
    ) -> impl Future<Output = T> + use<T, Task, Start>
    where
        Start: FnOnce(Core) -> Task + Send + 'static,
        Task: Future<Output = T> + 'static,
        T: Send + 'static,
    {
        let (reply, result) = oneshot::channel();
        let job: Job = Box::new(move |core| {
            // Boxed, or the block below would take twice its size.
            let task = Box::pin(start(core.clone()));
            tokio::task::spawn_local(async move { reply.send(task.await).is_ok() });
        });
        self.jobs[core].send(job).expect("a running core");
        async { result.await.expect("a task that neither panics nor outlives the engine") }
    }

    /// Runs a task on the first core, and blocks until it ends.
    pub fn block_on<T, Task>(&self, start: impl FnOnce(Core) -> Task + Send + 'static) -> T
    where
        Task: Future<Output = T> + 'static,
        T: Send + 'static,
    {
        block_on(self.spawn(0, start))
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.block_on(async |core| core.store().flush().await);
        }
        self.jobs.clear();
        for thread in self.threads.drain(..) {
            // A core that panicked has already said so.
            let _ = thread.join();
        }
    }
}

fn is_device_fault(error: &std::io::Error) -> bool {
    let faults = [libc::EIO, libc::EROFS, libc::EUCLEAN, libc::ENXIO, libc::EBADMSG];
    error.kind() == std::io::ErrorKind::TimedOut
        || error.raw_os_error().is_some_and(|code| faults.contains(&code))
}

fn choose_io(wanted: Option<IoMode>) -> Result<IoMode, Error> {
    if wanted == Some(IoMode::Pread) {
        return Ok(IoMode::Pread);
    }
    match Ring::probe() {
        Ok(()) => Ok(IoMode::Uring),
        Err(cause) if wanted.is_some() => Err(Error::system("set up io_uring")(cause)),
        Err(cause) => {
            tracing::warn!(
                "io_uring is NOT AVAILABLE ({cause}): a slower pread thread pool stands in. Allow \
                 io_uring in the seccomp profile, and check the sysctl kernel.io_uring_disabled"
            );
            Ok(IoMode::Pread)
        }
    }
}

/// Runs `work` on a new runtime with a backend of its own, on this thread.
fn with_backend<T>(
    io: IoMode,
    files: Arc<[File]>,
    work: impl AsyncFnOnce(Rc<dyn Backend>) -> T,
) -> Result<T, Error> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(POOL_THREADS)
        .build_local(LocalOptions::default())
        .map_err(Error::system("start a runtime"))?;
    let result = runtime.block_on(async {
        let backend: Rc<dyn Backend> = match io {
            IoMode::Uring => Ring::start(files).map_err(Error::system("set up io_uring"))?,
            IoMode::Pread => Rc::new(Pool { files }),
        };
        Ok(work(backend).await)
    });
    // A pool thread may be stuck on a hung disk.
    runtime.shutdown_background();
    result
}

/// On a thread of its own, as the caller's may already run a runtime.
fn mount(
    config: &Config,
    devices: Vec<Device>,
    io: IoMode,
    files: Arc<[File]>,
) -> Result<Store, Error> {
    let work = async |backend: Rc<dyn Backend>| {
        Store::mount(config, devices, &*backend, BootParams::now()).await
    };
    let joined = std::thread::scope(|scope| scope.spawn(|| with_backend(io, files, work)).join());
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
}

struct CoreThread {
    store: Arc<Store>,
    files: Arc<[File]>,
    io: IoMode,
    number: usize,
}

impl CoreThread {
    fn spawn(
        self,
        cores: usize,
        mut jobs: mpsc::UnboundedReceiver<Job>,
    ) -> Result<JoinHandle<()>, Error> {
        let Self { store, files, io, number } = self;
        let (report, started) = std::sync::mpsc::channel();
        let run = move || {
            if let Err(error) = pin(number) {
                tracing::warn!("core {number} is not pinned: {error}");
            }
            let serve = async |backend| {
                let core = Core::start(store, backend, number, cores);
                let _ = report.send(Ok(()));
                while let Some(job) = jobs.recv().await {
                    job(&core);
                }
            };
            if let Err(error) = with_backend(io, files, serve) {
                let _ = report.send(Err(error));
            }
        };
        let thread = std::thread::Builder::new().name(format!("core-{number}")).spawn(run);
        let thread = thread.map_err(Error::system("start a thread"))?;
        started.recv().expect("a core that reports its start").map(|()| thread)
    }
}

/// To the `number`th of the processors that this process may use.
fn pin(number: usize) -> rustix::io::Result<()> {
    let allowed = sched_getaffinity(None)?;
    let processors = (0..CpuSet::MAX_CPU).filter(|&processor| allowed.is_set(processor));
    let mut only = CpuSet::new();
    processors.cycle().nth(number).into_iter().for_each(|processor| only.set(processor));
    sched_setaffinity(None, &only)
}
