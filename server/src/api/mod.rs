//! The front ends. Each turns one protocol into calls of the service, and none imports another.
//! A new one goes here, and is started in `node.rs`.

pub(crate) mod admin;
pub(crate) mod rpc;
pub(crate) mod s3;
