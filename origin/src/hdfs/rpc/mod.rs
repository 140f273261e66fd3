//! A small client for the NameNode's RPC protocol, for what `hdfs-native` does not expose.
//!
//! A new method is a request message and a [`Call`] in `messages`. Authentication belongs in
//! `Connection::open`.

mod connection;
mod exception;
pub(super) mod inotify;
pub(super) mod messages;
mod name_nodes;
mod pool;
mod wire;

pub(super) use exception::{NOT_ACTIVE, from_exception};
pub(super) use name_nodes::NameNodes;
pub use wire::{check_namenode_reply, decode_edits_reply};

/// A request of `ClientProtocol` that is safe to repeat.
pub(super) trait Call: prost::Message {
    const METHOD: &'static str;
    type Reply: prost::Message + Default;
}
