//! Checksummed pages by key, in memory and on disk. It knows no origins and no sockets.
//!
//! An [`Engine`] runs a thread for each core. Tasks on a [`Core`] read; any thread may insert into
//! the shared [`Store`]. `examples/cache_a_page.rs` shows the round trip.
//!
//! | Module | Job |
//! |---|---|
//! | [`memory`] | The segment allocator, its arena, pages |
//! | [`format`] | The bytes of a volume |
//! | [`partition`] | One log of pages, as a state machine without I/O |
//! | [`policy`] | What is kept where: admission, the memory tier, the choice of disk |
//! | [`io`] | io_uring and its stand-in |
//! | `volume` | One disk's verified reads, writes, shares and health |
//! | `store` | The tasks and calls that join these |
//! | `verify` | Checking a stopped volume |
//!
//! The public modules are there for simulators, fuzzers and benchmarks.

mod checksum;
mod config;
mod engine;
mod error;
pub mod format;
pub mod io;
mod key;
mod label;
pub mod memory;
pub mod partition;
pub mod policy;
mod store;
mod verify;
mod volume;

pub use config::{Config, DiskConfig, IoMode};
pub use engine::Engine;
pub use error::Error;
pub use key::{File, FileId, PageKey};
pub use label::{Folder, Folders, Label, MAX_FOLDER_BYTES, Prefix};
pub use memory::{Page, Slice};
pub use policy::{Keep, Miss, Refusals};
pub use store::{
    Boot, Core, DiskStats, Evicted, Lookup, Purged, Reservation, Scope, Sealed, Stats, Store, Tier,
};
pub use verify::{Damage, Verification};
pub use volume::file::VOLUME_FILE;
pub use volume::{Device, Lane};

/// The unit of disk I/O and of checksums.
pub const BLOCK_BYTES: usize = 4096;
pub const MIN_PAGE_BYTES: usize = memory::MIN_SEGMENT_BYTES;
pub const MAX_PAGE_BYTES: usize = memory::MAX_SEGMENT_BYTES;
