//! The binary protocol. A connection lives on one core: a task reads its requests, one runs each
//! request, and its outbox sends whatever is ready in one call.
//!
//! | Module | Job |
//! |---|---|
//! | `port` | Accepting a connection, and handing it to a core |
//! | `connection` | Reading its frames |
//! | `session`, `shared` | Its handles and requests; the limits of all connections |
//! | `reads`, `control`, `why` | Its reads; requests about the rules and the cluster; those about misses |
//! | `outbox`, `frame`, `leases`, `splice` | Sending its replies |

mod connection;
mod control;
mod frame;
mod leases;
mod outbox;
mod port;
mod reads;
mod session;
mod shared;
mod splice;
mod why;

pub(crate) use self::port::RpcPort;
