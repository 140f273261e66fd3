//! A small client for the NameNode's RPC protocol.
//!
//! A new method is a request message and a [`Call`] in `messages`.

mod connection;
pub(super) mod digest;
mod exception;
pub(super) mod inotify;
pub(super) mod messages;
mod name_nodes;
mod pool;
mod principal;
mod replies;
mod sasl;
mod secret;
mod socket;
mod uptime;
mod wire;

pub(super) use connection::call_data_node;
pub(super) use exception::{NOT_ACTIVE, from_exception};
pub(super) use name_nodes::NameNodes;
pub use replies::{check_namenode_reply, decode_edits_reply};
pub(super) use sasl::Kerberos;
pub(super) use wire::Call;
