//! Each cause of a miss in words, and what to do about it.

use ringcache_protocol::why::{Cause, MissedBytes, Reads};

pub fn describe(MissedBytes { cause, detail, .. }: &MissedBytes) -> String {
    let name = match cause {
        Cause::FirstRead => "first read",
        Cause::Evicted => "evicted",
        Cause::Changed => "changed",
        Cause::NotAdmitted => "not admitted",
        Cause::Expired => "expired",
        Cause::Purged => "purged",
        Cause::Quota => "over its quota",
        Cause::Rule => "refused by the rules",
        Cause::BeingWritten => "being written",
        Cause::OutsideOrigins => "outside every origin",
        Cause::Fallback => "a client's fallback",
        Cause::Unknown => "unknown",
    };
    if detail.is_empty() { name.into() } else { format!("{name}: {detail}") }
}

/// About the largest cause.
pub fn advice(reads: &Reads, is_outside_origins: bool) -> String {
    match reads.causes.first() {
        Some(largest) => remedy(largest.cause, &largest.detail),
        None if is_outside_origins => remedy(Cause::OutsideOrigins, ""),
        None if reads.hit_bytes > 0 => "Nothing: every read was a hit.",
        None => {
            "No read of it has reached a node since the nodes started. If queries have run, check \
             the jar on a worker with `hadoop jar ringcache-hadoop.jar PATH`."
        }
    }
    .into()
}

fn remedy(cause: Cause, detail: &str) -> &'static str {
    match cause {
        Cause::FirstRead => {
            "A first read on a node always misses. Load new partitions before they are queried, \
             with `ringcache warm` or a rule with \"preload\"."
        }
        Cause::Evicted => {
            "It was pushed out before it was read again. Add disk, pin it, or keep other tables \
             out with the rules from `ringcache advise`. `status` shows whether a disk is out."
        }
        Cause::Changed => {
            "Its files are rewritten between reads. Warm it after each write, or give its rule \
             \"preload\"."
        }
        Cause::NotAdmitted => {
            "The cache is full of data that is read more often, or --write-budget is spent. Pin \
             or warm it, add disk, or raise the budget."
        }
        Cause::Expired => "Lengthen or remove that rule's \"ttl\". Freshness needs none.",
        Cause::Purged => "Warm it again after a purge. Changed files need no purge.",
        Cause::Quota => "Raise that rule's \"quota\", or cache fewer of its partitions.",
        Cause::Rule => {
            "Allow it in the rules, or raise its \"maxCachedPartitions\". `ringcache rules explain \
             FILE` judges one file."
        }
        Cause::BeingWritten => {
            "A file is cached only once its writer has closed it. Have writers close or roll \
             files sooner."
        }
        Cause::OutsideOrigins => {
            "Add its file system or bucket to each node's --origin, at the address that jobs use."
        }
        Cause::Fallback => match detail {
            "unknown_user" | "unauthenticated" | "permission_denied" => {
                "Nodes did not accept the jobs' users. `ringcache status` lists those that they \
                 could not identify; docs/security.md says who may read."
            }
            "unreachable" | "disconnected" | "breaker_open" | "timeout" | "stalled" => {
                "Clients could not reach a node in time. Look for one that is down or overloaded \
                 in `ringcache status`, and check fs.ringcache.* on the workers."
            }
            "limit_exceeded" => {
                "Nodes were at a limit. Raise --max-connections, --max-handles or --memory."
            }
            _ => "Clients read around the cache. docs/hadoop.md has the remedy for that cause.",
        },
        Cause::Unknown => "Too little was read to tell. Ask again after more queries.",
    }
}
