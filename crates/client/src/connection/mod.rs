//! One connection to one server: its callers' side, the task that drives it, and its socket.

mod calls;
mod driver;
mod handshake;
mod inbox;
mod mapping;
mod tls;
mod transport;

pub(crate) use self::calls::{Connection, OpenHandle};
pub(crate) use self::handshake::establish;
