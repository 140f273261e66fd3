//! The disks that an engine should have, and changing them while it runs.

use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc::WeakUnboundedSender;

use crate::format::VolumeId;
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
    match file::open_in_time(disk, config.disk_deadline) {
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
        for disk in &changed {
            Volume::plan(&disk.name(), disk.volume_bytes(), config.page_bytes)?;
        }
        let before = |disk: &DiskConfig| old.iter().find(|it| it.directory == disk.directory);
        for disk in changed.iter().filter(|disk| before(disk).is_some()) {
            file::check_space(disk)?;
        }
        let added = changed.iter().filter(|disk| before(disk).is_none());
        let open_new = |disk: &DiskConfig| {
            open(disk, &config)?
                .map_err(|problem| Error::DiskOffline { name: disk.name(), problem })
        };
        let added: Vec<_> =
            added.map(|disk| Ok((*disk, open_new(disk)?))).collect::<Result<_, Error>>()?;

        state.config = config;
        for (disk, opened) in added {
            self.attach(&mut state, disk, Ok(opened), &Uses::default());
        }
        for disk in old.iter().filter(|disk| !wanted.contains(disk)) {
            let (name, io) = (disk.name(), state.config.io);
            let uses = run_apart(io, async |_| Ok(self.store.detach(&name).await))?;
            state.files.retain(|file| file.0 != name);
            match wanted.iter().find(|it| it.directory == disk.directory) {
                Some(resized) => self.reopen(&mut state, resized, &uses),
                None => self.store.set_unusable(&name, None),
            }
        }
        Ok(())
    }

    /// Tries again the disks that could not be used. Returns whether one is back.
    pub fn retry(&self) -> bool {
        let mut state = self.state.lock();
        let (disks, before) = (state.config.disks.clone(), state.files.len());
        for disk in disks.iter().filter(|_| self.store.free_slots() > 0) {
            if !state.files.iter().any(|(name, _)| *name == disk.name()) {
                self.reopen(&mut state, disk, &Uses::default());
            }
        }
        state.files.len() > before
    }

    /// Lets go of the volumes, unless a change hangs.
    pub(crate) fn close(&self) {
        if let Some(mut state) = self.state.try_lock() {
            (state.config.disks, state.files) = Default::default();
        }
    }

    fn reopen(&self, state: &mut State, disk: &DiskConfig, uses: &Uses) {
        let opened = open(disk, &state.config).unwrap_or_else(|error| Err(error.to_string()));
        self.attach(state, disk, opened, uses);
    }

    fn attach(&self, state: &mut State, disk: &DiskConfig, opened: Opened, uses: &Uses) {
        let (name, io) = (disk.name(), state.config.io);
        let attached = opened.and_then(|(file, device)| {
            let new_id = VolumeId(fastrand::u128(..));
            let number =
                run_apart(io, async |it| self.store.attach(device, new_id, uses, it).await);
            Ok((file, number.map_err(|it| it.to_string())?.ok_or("its reads fail")?))
        });
        match attached {
            Ok((file, number)) => {
                tracing::info!("cache disk {name:?} is in service");
                state.files.push((name, file));
                let cores = self.cores.len();
                for jobs in self.cores.iter().filter_map(WeakUnboundedSender::upgrade) {
                    let _ = jobs.send(Box::new(move |core| core.serve_disk(number, cores)));
                }
            }
            Err(cause) => {
                let mut known =
                    self.store.unusable_disks().into_iter().filter(|it| it.name == name);
                if !known.any(|disk| disk.problem.is_some_and(|it| it.contains(&cause))) {
                    report_offline(&name, &cause);
                }
                self.store.set_unusable(&name, Some(&cause));
            }
        }
    }
}

fn report_offline(name: &str, problem: &str) {
    tracing::error!("cache disk {name:?} is offline, and is tried again now and then: {problem}");
}

fn is_device_fault(error: &std::io::Error) -> bool {
    let faults = [libc::EIO, libc::EROFS, libc::EUCLEAN, libc::ENXIO, libc::EBADMSG];
    error.kind() == std::io::ErrorKind::TimedOut
        || error.raw_os_error().is_some_and(|code| faults.contains(&code))
}
