//! HDFS as an origin: small clients for its NameNodes (`rpc`) and its DataNodes (`datanode`).
//!
//! A `reader` holds a file's `layout`. Each of its `run`s takes a block's bytes from one of the
//! `sources`: a replica, or the `parity` of an erasure-coded group.

mod cluster;
mod datanode;
mod edit_log;
mod growing;
mod inodes;
mod layout;
mod metadata;
mod origin;
mod parity;
mod reader;
mod retry;
mod rpc;
mod run;
mod settings;
mod shared;
mod sources;

pub use self::edit_log::edit_log;
pub(crate) use self::origin::HdfsOrigin;
pub use self::rpc::{check_namenode_reply, decode_edits_reply};
