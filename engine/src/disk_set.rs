//! The disks that an engine should have, and changing them while it runs.

use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::WeakUnboundedSender;

use crate::format::VolumeId;
use crate::io::Pool;
use crate::store::Uses;
use crate::threads::{Job, run_apart};
use crate::volume::{Volume, file};
use crate::{Config, Device, DiskConfig, Error, Store};

/// A volume's file, or why its disk cannot be used for now.
pub(crate) type Opened = Result<(Arc<File>, Device), String>;

/// Its calls block.
pub struct DiskSet {
    store: Arc<Store>,
    cores: Vec<WeakUnboundedSender<Job>>,
    state: Mutex<State>,
}

struct State {
    config: Config,
    /// Of the disks in service, by name. They hold the volumes' locks.
    files: Vec<(String, Arc<File>)>,
}

/// A broken or absent disk costs speed. A wrong setting is an error.
pub(crate) fn open(disk: &DiskConfig, config: &Config) -> Result<Opened, Error> {
    match file::in_time(disk, config.disk_deadline, file::open) {
        Err(Error::File { cause, .. }) if is_device_fault(&cause) => Ok(Err(cause.to_string())),
        Err(error @ (Error::NoParent(_) | Error::NotMounted { .. })) if config.disks.len() > 1 => {
            Ok(Err(error.to_string()))
        }
        opened => opened.map(Ok),
    }
}

impl DiskSet {
    pub(crate) fn new(
        store: Arc<Store>,
        config: Config,
        mut files: Vec<(String, Arc<File>)>,
        cores: Vec<WeakUnboundedSender<Job>>,
    ) -> Self {
        for disk in store.unusable_disks() {
            report_offline(&disk.name, disk.problem.as_deref().unwrap_or_default());
            files.retain(|(name, _)| *name != disk.name);
        }
        Self { store, cores, state: Mutex::new(State { config, files }) }
    }

    /// Adds, resizes and removes disks until it has those `wanted`. If a new one cannot be used,
    /// nothing changes.
    pub fn set(&self, wanted: &[DiskConfig]) -> Result<(), Error> {
        let mut state = self.state.lock();
        let mut config = state.config.clone();
        let old = std::mem::replace(&mut config.disks, wanted.to_vec());
        config.validate()?;
        let changed: Vec<_> = wanted.iter().filter(|disk| !old.contains(disk)).collect();
        if changed.len() > self.store.free_slots() {
            return Err(Error::Config("the disks have changed too often: restart the node".into()));
        }
        let is_new = |disk: &DiskConfig| old.iter().all(|it| it.directory != disk.directory);
        // All before the first is opened, which may take its space or empty it.
        for disk in &changed {
            let (page_bytes, is_new) = (config.page_bytes, is_new(disk));
            Volume::plan(&disk.name(), disk.volume_bytes(), page_bytes)?;
            file::in_time(disk, config.disk_deadline, move |disk| match is_new {
                true => file::inspect(disk, page_bytes).map(drop),
                false => file::check_space(disk),
            })?;
        }
        let added: Vec<_> = changed.into_iter().filter(|disk| is_new(disk)).collect();
        for (before, disk) in added.iter().enumerate() {
            let attached = open(disk, &config).and_then(|opened| {
                let attached = opened.and_then(|it| self.attach(&mut state, it, &Uses::default()));
                attached.map_err(|problem| Error::DiskOffline { name: disk.name(), problem })
            });
            if attached.is_err() {
                added[..before].iter().for_each(|disk| self.remove(&mut state, disk));
                return attached;
            }
        }

        state.config = config;
        for disk in old.iter().filter(|disk| !wanted.contains(disk)) {
            match wanted.iter().find(|it| it.directory == disk.directory) {
                Some(resized) => self.reopen(&mut state, resized),
                None => self.remove(&mut state, disk),
            }
        }
        Ok(())
    }

    /// Tries again the disks that could not be used, and those that were replaced while they were
    /// offline. Returns whether one is back.
    pub fn retry(&self) -> bool {
        let mut state = self.state.lock();
        let (Config { disks, disk_deadline, .. }, mut is_back) = (state.config.clone(), false);
        for disk in disks.iter().filter(|_| self.store.free_slots() > 0) {
            let is_due = state.file_of(disk).is_none_or(|held| {
                let is_replaced = move |disk: &DiskConfig| Ok(file::is_replaced(disk, &held));
                self.store.is_offline(&disk.name())
                    && file::in_time(disk, disk_deadline, is_replaced).unwrap_or(false)
            });
            if is_due {
                self.reopen(&mut state, disk);
                is_back |= state.file_of(disk).is_some();
            }
        }
        is_back
    }

    /// Lets go of the volumes, unless a change hangs.
    pub(crate) fn close(&self) {
        if let Some(mut state) = self.state.try_lock() {
            (state.config.disks, state.files) = Default::default();
        }
    }

    fn detach(&self, state: &mut State, disk: &DiskConfig) -> Uses {
        let name = disk.name();
        let uses = block_on_pool(self.store.detach(&name, &Pool));
        state.files.retain(|file| file.0 != name);
        uses
    }

    fn remove(&self, state: &mut State, disk: &DiskConfig) {
        self.detach(state, disk);
        self.store.set_unusable(&disk.name(), None);
    }

    fn reopen(&self, state: &mut State, disk: &DiskConfig) {
        let (uses, name) = (self.detach(state, disk), disk.name());
        let opened = open(disk, &state.config).unwrap_or_else(|error| Err(error.to_string()));
        let Err(cause) = opened.and_then(|it| self.attach(state, it, &uses)) else { return };
        let mut known = self.store.unusable_disks().into_iter().filter(|it| it.name == name);
        if !known.any(|disk| disk.problem.is_some_and(|it| it.contains(&cause))) {
            report_offline(&name, &cause);
        }
        self.store.set_unusable(&name, Some(&cause));
    }

    fn attach(
        &self,
        state: &mut State,
        (file, device): (Arc<File>, Device),
        uses: &Uses,
    ) -> Result<(), String> {
        let (name, new_id) = (device.name.clone(), VolumeId(fastrand::u128(..)));
        let number = run_apart(state.config.io, async |it| {
            self.store.attach(device, new_id, uses, it).await
        });
        let number = number.map_err(|error| error.to_string())?;
        let (number, cores) = (number.ok_or("its reads fail")?, self.cores.len());
        self.store.settle_files(1);
        tracing::info!("cache disk {name:?} is in service");
        state.files.push((name, file));
        for jobs in self.cores.iter().filter_map(WeakUnboundedSender::upgrade) {
            let _ = jobs.send(Box::new(move |core| core.serve_disk(number, cores)));
        }
        Ok(())
    }
}

impl State {
    fn file_of(&self, disk: &DiskConfig) -> Option<Arc<File>> {
        self.files.iter().find(|(name, _)| *name == disk.name()).map(|(_, file)| file.clone())
    }
}

/// Needs no descriptor, and so cannot be refused one.
fn block_on_pool<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime without I/O");
    let done = runtime.block_on(work);
    // A pool thread may be stuck on a hung disk.
    runtime.shutdown_background();
    done
}

fn report_offline(name: &str, problem: &str) {
    tracing::error!("cache disk {name:?} is offline, and is tried again now and then: {problem}");
}

fn is_device_fault(error: &std::io::Error) -> bool {
    let faults = [libc::EIO, libc::EROFS, libc::EUCLEAN, libc::ENXIO, libc::EBADMSG];
    error.kind() == std::io::ErrorKind::TimedOut
        || error.raw_os_error().is_some_and(|code| faults.contains(&code))
}
