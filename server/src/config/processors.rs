//! Whether this process has its processors to itself. A thread that is pinned to one that others
//! use waits there, however idle the rest are.

use std::fs;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};

/// Whether there are just `cores` of them, and the kernel keeps other work off them.
pub(super) fn has_own_processors(cores: usize) -> bool {
    let Ok(allowed) = sched_getaffinity(None) else { return false };
    let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|it| allowed.is_set(*it)).collect();
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let groups = read(Path::new("/proc/self/cgroup"));
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let partition = read(&Path::new("/sys/fs/cgroup").join(group).join("cpuset.cpus.partition"));
    let isolated = read(Path::new("/sys/devices/system/cpu/isolated"));
    allowed.len() == cores && are_set_aside(&allowed, &partition, &isolated)
}

/// `partition` is the state of the control group's cpuset, and `isolated` a list such as `2-5,8`.
fn are_set_aside(processors: &[usize], partition: &str, isolated: &str) -> bool {
    let ranges = isolated.trim().split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    });
    matches!(partition.trim(), "root" | "isolated")
        || processors.iter().all(|it| ranges.clone().any(|range| range.contains(it)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_partition_or_isolated_processors_are_the_nodes_own() {
        for (partition, isolated, expected) in [
            ("", "\n", false),
            ("member\n", "", false),
            ("root invalid (Cpu list in cpuset.cpus not exclusive)\n", "", false),
            ("root\n", "", true),
            ("member\n", "2-5,8\n", true),
            ("", "2-5\n", false),
        ] {
            assert_eq!(are_set_aside(&[2, 5, 8], partition, isolated), expected, "{partition}");
        }
    }
}
