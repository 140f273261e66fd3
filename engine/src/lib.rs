//! Checksummed pages by key, in memory and on disk. It knows no origins and no sockets.
//!
//! An [`Engine`] runs a thread for each core. Tasks on a [`Core`] read; any thread may insert into
//! the shared [`Store`]. `examples/cache_a_page.rs` shows the round trip.
//!
//! Each module imports only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `engine`, `verify` | Starting and stopping; checking a stopped volume |
//! | `disk_set` | Adding, growing and removing disks while it runs |
//! | `threads` | A thread for each core |
//! | `store` | Reads, fills and purges, and each disk's background tasks |
//! | [`cache`] | Where each page is: the memory tier and the catalog, without I/O |
//! | `volume` | One disk's verified reads, writes, scheduling and health |
//! | [`log`] | One partition's log of pages, as a state machine without I/O |
//! | `files` | The files that have pages, by version, label and folder |
//! | `policy` | Which pages are worth their room, without I/O |
//! | [`io`] | io_uring, and the thread pool that stands in for it |
//! | [`memory`] | The segment allocator, its arena, pages |
//! | [`format`](mod@format) | The bytes of a volume |
//!
//! The public modules are there for simulators, fuzzers and benchmarks.

pub mod cache;
mod checksum;
mod config;
mod disk_set;
mod engine;
mod error;
mod files;
mod folder;
pub mod format;
pub mod io;
mod key;
mod label;
mod lock;
pub mod log;
pub mod memory;
mod policy;
mod size;
mod slots;
mod store;
mod striped;
mod table;
mod threads;
mod verify;
mod volume;

pub use cache::{Evicted, Model, Tally};
pub use config::{Config, DiskConfig};
pub use disk_set::DiskSet;
pub use engine::Engine;
pub use error::Error;
pub use files::{CachedFile, Files, Scope};
pub use folder::{Folder, Folders};
pub use io::IoMode;
pub use key::{FileId, PageKey};
pub use label::{File, Group, Label, MAX_FOLDER_BYTES, Prefix};
pub use memory::{Page, Slice};
pub use policy::{Keep, Miss, PageRead, Passes, Refusals};
pub use size::{BLOCK_BYTES, MAX_PAGE_BYTES, MIN_PAGE_BYTES};
pub use store::{
    BootParams, Core, DiskStats, Dropped, Lookup, Purged, Reservation, Stats, Store, Tier, Uses,
};
pub use threads::EVENTS_AT_ONCE;
pub use verify::{Damage, Verification};
pub use volume::file::{Inspection, VOLUME_FILE, inspect};
pub use volume::{Device, UserShare};
