//! Where the bytes come from: one trait over HDFS and local directories.

mod error;
mod origin;
mod path;

pub use error::{Error, ErrorKind};
pub use origin::{
    Entry, EntryKind, FileVersion, HdfsVersion, Listing, Origin, Reader, Uncacheable,
};
pub use path::OriginPath;
