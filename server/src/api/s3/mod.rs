//! The read-only S3 front end. The first origin's top-level directories are its buckets.
//!
//! | Module | Job |
//! |---|---|
//! | `connection`, `sending` | HTTP on the engine's cores; cutting off a client that stops reading |
//! | `auth` | Access keys, and what must not reach s3s |
//! | `hosts` | Path-style and virtual-hosted requests |
//! | `objects`, `conditions`, `mtimes`, `body` | GetObject and HeadObject |
//! | `peers` | The stripes that other nodes cache |
//! | `buckets`, `listing`, `walk`, `folder` | The other requests; keys in S3's order |
//! | `errors`, `explain`, `values` | Failures, tags and times in S3's terms |

mod auth;
mod body;
mod buckets;
mod conditions;
mod connection;
mod errors;
mod explain;
mod folder;
mod hosts;
mod listing;
mod mtimes;
mod objects;
mod peers;
mod sending;
mod values;
mod walk;

pub(crate) use self::connection::S3Port;
