//! HDFS as an origin: metadata through our own RPC client, bytes directly or through `hdfs-native`.

mod cluster;
mod data;
mod direct;
mod edit_log;
mod growing;
mod inodes;
mod layout;
mod metadata;
mod origin;
mod reader;
mod retry;
mod rpc;
mod settings;
mod shared;
mod stripes;

pub use self::edit_log::edit_log;
pub(crate) use self::origin::HdfsOrigin;
pub use self::rpc::{check_namenode_reply, decode_edits_reply};
