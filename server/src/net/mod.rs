//! What the front ends share: listening, the limits on connections and their memory, and cutting
//! off a client that stops reading.

mod budget;
mod connections;
pub(crate) mod http;
mod listen;
pub(crate) mod stall;

pub(crate) use self::budget::{Budget, Permit};
pub(crate) use self::connections::{ConnectionManager, ConnectionPermit, LISTING_BYTES};
pub(crate) use self::listen::{SocketFile, accept_tcp, bind_tcp, pause_after};
