//! A small client for the NameNode's RPC protocol, for what `hdfs-native` does not expose.
//!
//! A new method is a request message and a [`Call`] in `messages`.

mod connection;
mod digest;
mod exception;
pub(super) mod inotify;
mod loopback;
pub(super) mod messages;
mod name_nodes;
mod pool;
mod principal;
mod sasl;
mod uptime;
mod wire;

use std::fs::File;
use std::io::Read;

pub(super) use connection::call_data_node;
pub(super) use exception::{NOT_ACTIVE, from_exception};
pub(super) use loopback::Loopback;
pub(super) use name_nodes::NameNodes;
pub(super) use sasl::Kerberos;
pub use wire::{check_namenode_reply, decode_edits_reply};

use super::retry::Failure;

/// 128 random bits, as text.
fn secret() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    let filled = File::open("/dev/urandom").and_then(|mut source| source.read_exact(&mut bytes));
    filled.map_err(|error| Failure::unavailable(format!("cannot read /dev/urandom: {error}")))?;
    Ok(hex::encode(bytes))
}

/// A request that is safe to repeat.
pub(super) trait Call: prost::Message {
    const PROTOCOL: &'static str = wire::CLIENT_PROTOCOL;
    const METHOD: &'static str;
    type Reply: prost::Message + Default;
}
