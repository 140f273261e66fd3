use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_protocol::status::{Prediction, Quota, Rules, Shadow, Status, Table};
use ringcache_rules::partition::folder_of;
use ringcache_rules::shadow;

use super::active::ActiveRules;
use super::usage::Usage;

pub(crate) const MAX_TABLES: usize = 100;
const MAX_QUOTAS: usize = 100;
pub(crate) const OTHER_TABLES: &str = "(other)";

pub(super) fn status(active: &ActiveRules, usage: &Usage) -> Status {
    let (compiled, report) = (active.current(), usage.shadow().report());
    let folders = active.store.folders_on_disk();
    let mut on_disk = HashMap::<&str, u64>::new();
    let names: Vec<_> = folders.iter().map(|it| active.names.of_folder(it.path())).collect();
    for (folder, (name, is_file)) in folders.iter().zip(&names) {
        let table = compiled.rules.locate(if *is_file { folder_of(name) } else { name }).table;
        *on_disk.entry(table).or_default() += folder.disk_bytes();
    }
    let shadow = |prediction: &shadow::Prediction| Shadow {
        read_bytes: prediction.read_bytes,
        working_set_bytes: prediction.working_set_bytes,
        samples: prediction.samples,
        predictions: (report.capacities.into_iter().zip(prediction.hit_rates))
            .map(|(capacity_bytes, byte_hit_rate)| Prediction { capacity_bytes, byte_hit_rate })
            .collect(),
    };
    let mut tables: Vec<_> = (report.tables.iter())
        .map(|table| Table {
            location: table.location.clone(),
            hit_bytes: table.traffic.hit_bytes,
            miss_bytes: table.traffic.miss_bytes,
            passed_bytes: table.traffic.passed_bytes,
            saved_bytes: table.traffic.saved_bytes(),
            disk_bytes: on_disk.remove(&*table.location).unwrap_or(0),
            shadow: shadow(&table.prediction),
        })
        .collect();
    let unread = |(location, disk_bytes): (&str, _)| Table {
        location: location.into(),
        disk_bytes,
        ..Table::default()
    };
    tables.extend(on_disk.into_iter().map(unread));
    tables.sort_by_key(|table| {
        (table.location == OTHER_TABLES, Reverse((table.shadow.read_bytes, table.disk_bytes)))
    });
    let rest = tables
        .split_off(tables.partition_point(|table| table.location != OTHER_TABLES).min(MAX_TABLES));
    tables.extend(rest.into_iter().reduce(|sum, table| Table {
        location: OTHER_TABLES.into(),
        hit_bytes: sum.hit_bytes.saturating_add(table.hit_bytes),
        miss_bytes: sum.miss_bytes.saturating_add(table.miss_bytes),
        passed_bytes: sum.passed_bytes.saturating_add(table.passed_bytes),
        saved_bytes: sum.saved_bytes.saturating_add(table.saved_bytes),
        disk_bytes: sum.disk_bytes + table.disk_bytes,
        shadow: Shadow::default(),
    }));

    let mut quotas: Vec<_> = compiled
        .quotas
        .iter()
        .map(|(owner, quota)| {
            (quota.used.load(Relaxed), quota.bytes, &compiled.rules.rule(*owner).prefix)
        })
        .collect();
    quotas.sort_unstable_by(|a, b| b.cmp(a));
    let quotas = quotas.into_iter().take(MAX_QUOTAS);
    let rules = Rules {
        source: active.source.clone(),
        mode: compiled.rules.mode().name().into(),
        summary: compiled.rules.summary(),
        loads: active.generation(),
        problem: active.problem(),
        quotas: quotas
            .map(|(used_bytes, quota_bytes, prefix)| Quota {
                prefix: prefix.to_string(),
                quota_bytes,
                used_bytes,
            })
            .collect(),
    };
    let shadow_window_seconds = usage.config.window.as_secs();
    Status {
        rules,
        shadow: shadow(&report.overall),
        shadow_window_seconds,
        tables,
        ..Status::default()
    }
}
