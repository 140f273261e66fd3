//! Follows HDFS edit logs and tells watchers what changed. Watchers keep their own positions, so
//! tailers share nothing and any of them can serve any watcher.
//!
//! | Module | Job |
//! |---|---|
//! | `tailer`, `limits` | Starting, and accepting watchers; what bounds them |
//! | `session` | One watcher's connection: its handshake, its prefixes and its cursor |
//! | `origins` | Which feed and path a prefix names |
//! | `feed` | One nameservice's log: recent events, and probes that prove how far it has got |

mod feed;
mod limits;
mod origins;
mod session;
mod tailer;

pub use limits::Limits;
pub use tailer::Tailer;
