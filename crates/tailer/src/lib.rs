//! Follows HDFS edit logs and tells watchers what changed. Watchers keep their own positions, so
//! tailers share nothing and any of them can serve any watcher.
//!
//! | Module | Job |
//! |---|---|
//! | `feed`, `backlog` | Reading one nameservice's log; its recent events, which all watchers share |
//! | `survey` | Which NameNode is active, and proof of how far the log has got |
//! | `origins`, `filter` | What a prefix names; which events concern a watcher |
//! | `cursor` | One watcher's way through a feed |
//! | `greeting`, `session`, `tailer` | Who may watch; a connection; starting and accepting |

mod backlog;
mod cursor;
mod feed;
mod filter;
mod greeting;
mod origins;
mod session;
mod survey;
mod tailer;

pub use tailer::{Limits, Tailer};
