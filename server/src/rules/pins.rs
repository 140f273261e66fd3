//! How much of the disks is pinned, and so is no room for a warm-up.

use std::cmp::Reverse;
use std::collections::HashMap;

use ringcache_protocol::status::Pin;

use super::active::ActiveRules;

const MAX_PINS: usize = 256;

/// By rule, the largest first.
pub(super) fn on_disk(active: &ActiveRules) -> Vec<Pin> {
    let (compiled, mut by_rule) = (active.current(), HashMap::<_, u64>::new());
    if !compiled.pins {
        return Vec::new();
    }
    for folder in active.store.folders_on_disk() {
        let rule = compiled.rules.rule_for(&active.names.of_folder(folder.path()).0);
        if let Some(rule) = rule.filter(|rule| rule.pin) {
            *by_rule.entry(rule.prefix.as_str()).or_default() += folder.disk_bytes();
        }
    }
    let mut pins = Vec::from_iter(by_rule);
    pins.sort_unstable_by_key(|&(prefix, bytes)| (Reverse(bytes), prefix));
    let pin = |(prefix, disk_bytes): (&str, _)| Pin { prefix: prefix.into(), disk_bytes };
    pins.into_iter().take(MAX_PINS).map(pin).collect()
}
