//! The origin as a read-only FUSE file system, through the Rust client.
//!
//! | Module | Job |
//! |---|---|
//! | `session`, `fuse`, `interrupts` | Mounting; FUSE requests in, replies out; ending those whose callers get a signal |
//! | `reader`, `directory` | An open file, with read-ahead; an open directory |
//! | `namespace` | Lookups and opens, each as the calling user |
//! | `inodes` | What the kernel knows; an inode stands for one version of a file |
//! | `accounts`, `ttl_cache` | User and group names, and their ids; values that expire |

mod accounts;
mod directory;
mod fuse;
mod inodes;
mod interrupts;
mod namespace;
mod reader;
mod session;
mod ttl_cache;

pub use namespace::Namespace;
pub use session::{Config, mount};
