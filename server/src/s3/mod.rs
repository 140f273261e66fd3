//! The read-only S3 front end. The first origin's top-level directories are its buckets.
//!
//! | Module | Job |
//! |---|---|
//! | `connection`, `sending` | HTTP on the engine's cores; cutting off a client that stops reading |
//! | `guard` | Access keys, and what must not reach s3s |
//! | `hosts` | Path-style and virtual-hosted requests |
//! | `objects`, `conditions`, `times`, `body` | GetObject and HeadObject |
//! | `buckets`, `listing`, `walk`, `folder` | The other requests; keys in S3's order |
//! | `errors` | Failures in S3's terms |

mod args;
mod body;
mod buckets;
mod conditions;
mod connection;
mod errors;
mod folder;
mod guard;
mod hosts;
mod listing;
mod objects;
mod sending;
mod times;
mod walk;

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hyper::Uri;

pub use self::args::S3Args;
pub(crate) use self::args::S3Settings;
pub(crate) use self::connection::S3Port;
use self::guard::Asker;

/// The last second of the year 9999, past which HTTP has no dates.
const LAST_SECOND: u64 = 253_402_300_799;

/// Without quotes. It has the form of a multipart upload's, or clients would take it for an MD5.
fn etag(version: [u8; 16]) -> String {
    format!("{}-1", hex::encode(version))
}

/// In whole seconds, so that a listing and a header agree.
fn modified(milliseconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(LAST_SECOND.min(milliseconds / 1000))
}

fn parameters(uri: &Uri) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<Cow<'a, str>> {
    parameters(uri).find_map(|(key, value)| (key == name).then_some(value))
}
