//! Starting and stopping.

use std::sync::Arc;
use std::thread::JoinHandle;

use futures::executor::block_on;
use tokio::sync::{mpsc, oneshot};

use crate::disk_set::{self, DiskSet};
use crate::threads::{CoreThread, Job, choose_io, run_apart};
use crate::{BootParams, Config, Core, Error, IoMode, Store};

/// Dropping it flushes what was inserted, and stops the threads.
pub struct Engine {
    store: Arc<Store>,
    disks: Arc<DiskSet>,
    io: IoMode,
    jobs: Vec<mpsc::UnboundedSender<Job>>,
    threads: Vec<JoinHandle<()>>,
}

impl Engine {
    /// Opens or makes the volumes, recovers what they hold, and starts the cores. It blocks.
    pub fn open(config: &Config) -> Result<Self, Error> {
        config.validate()?;
        let config = Config { io: choose_io(config.io)?, ..config.clone() };
        let (mut files, mut devices, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for disk in &config.disks {
            match disk_set::open(disk, &config)? {
                Ok((file, device)) => {
                    files.push((disk.name(), file));
                    devices.push(device);
                }
                Err(cause) => unreadable.push((disk.name(), cause)),
            }
        }
        let store = Arc::new(run_apart(config.io, async |backend| {
            Store::mount(&config, devices, backend, BootParams::now()).await
        })?);
        unreadable.iter().for_each(|(name, cause)| store.set_unusable(name, Some(cause)));

        store.settle_files(config.cores);
        // The summaries that recovery decoded took nearly as much as the index that it built.
        crate::memory::trim_heap();

        let (mut jobs, mut threads, mut io) = (Vec::new(), Vec::new(), IoMode::Uring);
        let mut wanted = config.io;
        for number in 0..config.cores {
            let (sender, receiver) = mpsc::unbounded_channel();
            let core = CoreThread { store: store.clone(), io: wanted, number, pins: config.pin };
            let (thread, mode) = core.spawn(config.cores, receiver)?;
            if mode == IoMode::Pread {
                (io, wanted) = (mode, Some(mode));
            }
            threads.push(thread);
            jobs.push(sender);
        }
        let cores = jobs.iter().map(mpsc::UnboundedSender::downgrade).collect();
        let disks = Arc::new(DiskSet::new(store.clone(), config, files, cores));
        Ok(Self { store, disks, io, jobs, threads })
    }

    pub fn disks(&self) -> &Arc<DiskSet> {
        &self.disks
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn cores(&self) -> usize {
        self.jobs.len()
    }

    /// `Pread` if any core has no ring.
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
            self.block_on(async |core| {
                core.store().flush().await;
                core.close().await;
            });
        }
        self.jobs.clear();
        for thread in self.threads.drain(..) {
            // A core that panicked has already said so.
            let _ = thread.join();
        }
        self.disks.close();
    }
}
