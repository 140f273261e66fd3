//! A small client for the NameNode's RPC protocol, for what `hdfs-native` does not expose.
//!
//! A new method is a request message and a [`Call`] in `messages`.

mod connection;
mod exception;
pub(super) mod inotify;
pub(super) mod messages;
mod name_nodes;
mod pool;
mod principal;
mod sasl;
mod wire;

pub(super) use exception::{NOT_ACTIVE, from_exception};
pub(super) use name_nodes::NameNodes;
pub(super) use sasl::Kerberos;
pub use wire::{check_namenode_reply, decode_edits_reply};

/// A request of `ClientProtocol` that is safe to repeat.
pub(super) trait Call: prost::Message {
    const METHOD: &'static str;
    type Reply: prost::Message + Default;
}
