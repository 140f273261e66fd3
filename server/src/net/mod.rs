//! What the front ends share: listening, and the limits on connections and their memory.

mod connections;
pub(crate) mod http;
mod listen;

pub(crate) use self::connections::{ConnectionManager, ConnectionPermit, STALLED_AFTER};
pub(crate) use self::listen::{SocketFile, TcpPort, accept_tcp, pause_after};
