//! Versions, statuses and listings. They are cached only while a tailer proves that nothing has
//! changed, and otherwise come from the origin each time.
//!
//! A cached value is used only if all of these hold:
//! - The tailer had confirmed a watch on its path before the origin was asked.
//! - No event has touched that path, or a directory above it, since then.
//! - Every change acknowledged before `now - max_staleness`, by this process's clock, was heard.
//! - It is younger than `permission_ttl`.
//!
//! | Module | Job |
//! |---|---|
//! | `cache` | The lookups, over all origins |
//! | `origin_cache` | When one HDFS origin's values may be used |
//! | `shards`, `table`, `key` | The cached values |
//! | `watches` | The directories that are registered with the tailer |
//! | `recent_opens` | The versions that were opened lately |
//!
//! The tailer's events are applied by `jobs::invalidate`.

mod cache;
mod key;
mod origin_cache;
mod recent_opens;
mod shards;
mod table;
mod watches;

pub(crate) use self::cache::{MetadataCache, caller_context};
pub(crate) use self::key::{Key, Value};
pub(crate) use self::origin_cache::{MAX_PATH_BYTES, OriginCache};
pub(crate) use self::recent_opens::RecentOpen;
pub(crate) use self::watches::ancestors;
