//! Work that goes on in the background, and uses the service as a client would.
//!
//! | Module | Job |
//! |---|---|
//! | `tailers`, `invalidate`, `preload` | Following a tailer: dropping what changed, loading what is new |
//! | `relabel` | Finding cached files that were moved under a rule |
//! | `replicate`, `drain` | Having other nodes load pages: for a rule, and before leaving |
//! | `upkeep`, `checkpoint` | Renewing totals and what the policy has learnt, and keeping that for the next start |
//! | `reconfigure` | Reloading the configuration, and retrying disks |
//! | `trim_heap` | Giving freed memory back |

pub(crate) mod checkpoint;
pub(crate) mod drain;
mod invalidate;
mod preload;
pub(crate) mod reconfigure;
pub(crate) mod relabel;
pub(crate) mod replicate;
pub(crate) mod tailers;
pub(crate) mod trim_heap;
pub(crate) mod upkeep;
