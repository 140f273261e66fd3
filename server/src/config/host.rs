//! How much memory this process may take.

use std::fs;
use std::path::Path;

/// The host's, or its control group's if that is less.
pub fn memory_limit() -> Option<u64> {
    host_memory("MemTotal:").into_iter().chain(group_memory_limit()).min()
}

/// A figure of `/proc/meminfo`, in bytes.
pub fn host_memory(label: &str) -> Option<u64> {
    let figures = fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = figures.split_once(label)?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

/// The least of this process's control group and those above it, in either version.
fn group_memory_limit() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let limit = |(controller, root, file): (&str, &str, &str)| {
        let group = groups.lines().find_map(|line| Some(line.split_once(controller)?.1))?;
        let levels = Path::new(group).ancestors().map(|level| Path::new(root).join(level));
        levels
            .filter_map(|level| fs::read_to_string(level.join(file)).ok()?.trim().parse().ok())
            .min()
    };
    limit(("::/", "/sys/fs/cgroup", "memory.max"))
        .or_else(|| limit((":memory:/", "/sys/fs/cgroup/memory", "memory.limit_in_bytes")))
}
