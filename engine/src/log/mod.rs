//! One log of pages, as a state machine without I/O. Requests, completions and the time go in;
//! [`Command`]s come out. `F` is whatever the caller needs to carry out a write.
//!
//! - A region goes from free to open, sealed, reclaimed, erased and free again.
//! - It is reused only once nothing reads or writes it, and its old summary is zeroed on disk.
//! - A page is found only once its write has completed.

mod append;
mod command;
mod fills;
mod index;
mod partition;
mod reclaim;
mod recover;
mod region;
mod saved;
mod scrub;
mod summaries;
mod survey;

pub use command::{Command, Ticket};
pub use partition::{Partition, ReadHandle, Usage};
pub use recover::RegionScan;
pub(crate) use saved::SavedRegion;
pub use scrub::ScrubId;
pub use summaries::FlushId;
pub use survey::Pinned;
