//! Shared memory for clients on this host. Each connection that asks gets a window of its own, and with
//! `--share-arena` one that may act for everyone also maps the arena, and so needs no copy by the server.

mod directory;
mod placer;
mod window;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_protocol::sharing::{NONCE_BYTES, Offer, WINDOW_BYTES};
use ringcache_protocol::{Code, Failure, status};
use thread_local::ThreadLocal;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use self::directory::check_shared_memory;
use self::directory::{Directory, Name, random};
pub(crate) use self::placer::Placer;
use self::window::Window;
use crate::Error;
use crate::budget::Pool;
use crate::config::Config;
use crate::metrics::Counter;

/// Windows may take this fraction of `--memory` on top of it, and so may pins in the arena.
const MEMORY_DIVISOR: usize = 8;
const MIN_WINDOWS: usize = 32;
const PINNED_BYTES_PER_CONNECTION: usize = 16 << 20;
const MAX_REFUSAL_BYTES: usize = 200;

pub(crate) struct SharedMemory {
    arena: Option<(Arc<File>, Name)>,
    /// Or why there is none.
    directory: Result<Directory, String>,
    max_windows: usize,
    windows: Arc<Semaphore>,
    /// Each core has a pool of this size.
    pinned_bytes: usize,
    pins: ThreadLocal<Arc<Pool>>,
    placed_bytes: Arc<Counter>,
    last_refusal: Mutex<Option<String>>,
}

/// What a client has been offered, and has yet to take.
pub(crate) struct Offered {
    file: File,
    /// The window's, and any of the arena's.
    names: Vec<Name>,
    room: OwnedSemaphorePermit,
}

impl SharedMemory {
    /// Without it clients use their sockets, so only `--share-arena` makes it a must.
    pub fn open(config: &Config) -> Result<Self, Error> {
        let parent = &config.shared_memory;
        let directory = check_shared_memory(parent).and_then(|()| {
            Directory::create(parent).map_err(|error| format!("{parent:?} is not usable: {error}"))
        });
        let arena = match (&directory, config.share_arena) {
            (Ok(directory), true) => {
                Some(directory.create_file().map_err(Error::system("make the arena's file"))?)
            }
            (Err(problem), true) => return Err(Error::Usage(format!("--share-arena: {problem}"))),
            (Err(problem), false) => {
                tracing::info!("clients on this host read through their sockets: {problem}");
                None
            }
            (Ok(_), false) => None,
        };
        let share = config.memory_bytes() as usize / MEMORY_DIVISOR;
        let max_windows = (share / WINDOW_BYTES).max(MIN_WINDOWS);
        Ok(Self {
            arena: arena.map(|(file, name)| (Arc::new(file), name)),
            directory,
            max_windows,
            windows: Arc::new(Semaphore::new(max_windows)),
            pinned_bytes: share / config.engine().cores,
            pins: ThreadLocal::new(),
            placed_bytes: Arc::default(),
            last_refusal: Mutex::default(),
        })
    }

    pub fn arena_file(&self) -> Option<Arc<File>> {
        self.arena.as_ref().map(|(file, _)| file.clone())
    }

    pub fn offer(&self, acts_for_everyone: bool) -> Result<(Offer, Offered), Failure> {
        let directory = self.directory.as_ref().map_err(|it| self.refuse(Code::Unsupported, it))?;
        let room = self.windows.clone().try_acquire_owned().map_err(|_| {
            let cause = format!("all {} of the server's windows are in use", self.max_windows);
            self.refuse(Code::LimitExceeded, &cause)
        })?;
        let make = || {
            let ((file, name), nonce) = (directory.create_file()?, random::<NONCE_BYTES>()?);
            file.write_all_at(&nonce, 0)?;
            file.set_len(WINDOW_BYTES as u64)?;
            let arena = self.arena.as_ref().filter(|_| acts_for_everyone);
            let arena = arena.map(|(_, name)| directory.link(name)).transpose()?;
            let text = |name: &Name| name.0.display().to_string();
            let offer = Offer {
                window: text(&name),
                nonce: nonce.to_vec().into(),
                arena: arena.as_ref().map(text).unwrap_or_default(),
            };
            Ok((offer, Offered { file, names: [name].into_iter().chain(arena).collect(), room }))
        };
        make().map_err(|error| self.no_window(&error))
    }

    /// `problem` is the client's, and empty if it has mapped the files.
    pub fn attach(&self, offered: Offered, problem: &str) -> Result<Option<Placer>, Failure> {
        let Offered { file, names, room: _room } = offered;
        let has_arena = names.len() > 1;
        // Before the window has any bytes.
        drop(names);
        if !problem.is_empty() {
            let problem = &problem[..problem.floor_char_boundary(MAX_REFUSAL_BYTES)];
            *self.last_refusal.lock() = Some(format!("the client says: {problem}"));
            return Ok(None);
        }
        let pins = self.pins.get_or(|| Pool::new(self.pinned_bytes));
        Ok(Some(Placer {
            window: Window::map(&file).map_err(|error| self.no_window(&error))?,
            pin_room: has_arena.then(|| pins.budget(PINNED_BYTES_PER_CONNECTION)),
            parts: Default::default(),
            pins: Default::default(),
            placed_bytes: 0,
            all_placed_bytes: self.placed_bytes.clone(),
            _room,
        }))
    }

    pub fn status(&self) -> status::SharedMemory {
        status::SharedMemory {
            problem: self.directory.as_ref().err().cloned(),
            shares_arena: self.arena.is_some(),
            windows: (self.max_windows - self.windows.available_permits()) as u64,
            max_windows: self.max_windows as u64,
            sent_bytes: self.placed_bytes.get(),
            last_refusal: self.last_refusal.lock().clone(),
        }
    }

    fn no_window(&self, error: &io::Error) -> Failure {
        self.refuse(Code::LimitExceeded, &format!("the server cannot make a window: {error}"))
    }

    fn refuse(&self, code: Code, cause: &str) -> Failure {
        *self.last_refusal.lock() = Some(cause.into());
        Failure::new(code, cause)
    }
}
