//! Where the bytes come from: one trait over HDFS, object stores and local directories.

mod caller_context;
mod connect;
mod directory;
mod edits;
mod error;
mod hdfs;
mod hedge;
mod kerberos;
mod left_out;
mod limits;
mod links;
mod objects;
mod options;
mod origin;
mod path;
mod uri;
mod version;

pub use caller_context::with_caller_context;
pub use connect::connect;
pub use edits::{Edit, EditKind, EditLog, Edits};
pub use error::{Error, ErrorKind};
pub use hdfs::{check_namenode_reply, decode_edits_reply, edit_log};
pub use limits::KeyedLimit;
pub use links::Links;
pub use objects::Bucket;
pub use options::{Credentials, Options};
pub use origin::{Entry, EntryKind, Listing, Origin, Reader, Run, Versions};
pub use path::OriginPath;
pub use uri::is_uri;
pub use version::{FileVersion, HdfsVersion, Inode, LocatedBlocks, Uncacheable};

/// Counts one metadata call to an origin.
fn count_call(op: &'static str) {
    metrics::counter!("ringcache_origin_calls_total", "op" => op).increment(1);
}
