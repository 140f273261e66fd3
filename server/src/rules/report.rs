use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_protocol::status::{
    OTHER_TABLES, Pin, Prediction, Quota, Rules, Shadow, Status, Table,
};
use ringcache_rules::shadow;

use super::active::ActiveRules;
use super::usage::Usage;

pub(crate) const MAX_TABLES: usize = 100;
/// Of the tables' names, and again of the quotas'. Even escaped, they then fit a reply.
const MAX_NAME_BYTES: usize = 1 << 20;
const MAX_PINS: usize = 256;

pub(super) fn status(active: &ActiveRules, usage: &Usage, most: usize) -> Status {
    let (compiled, report) = (active.current(), usage.shadow().report());
    let totals = active.on_disk();
    let (mut on_disk, pins) = (totals.bytes_by_table.clone(), largest_pins(&totals.pinned_bytes));
    drop(totals);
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
    let unread =
        |(location, disk_bytes): (String, _)| Table { location, disk_bytes, ..Table::default() };
    tables.extend(on_disk.into_iter().map(unread));
    Table::sort(&mut tables);
    let named = tables.iter().map(|it| &*it.location).take_while(|it| *it != OTHER_TABLES);
    let rest = tables.split_off(how_many_fit(named, most));
    tables.extend((!rest.is_empty()).then(|| Table::sum(OTHER_TABLES, &rest)));

    let mut quotas: Vec<_> = compiled
        .quotas
        .iter()
        .map(|(owner, quota)| {
            (quota.used.load(Relaxed), quota.bytes, &compiled.rules.rule(*owner).prefix)
        })
        .collect();
    quotas.sort_unstable_by(|a, b| b.cmp(a));
    quotas.truncate(how_many_fit(quotas.iter().map(|it| it.2.as_str()), most));
    let quotas = quotas.into_iter();
    let (missing_count, missing) = active.missing.lock().clone();
    let rules = Rules {
        source: active.source.clone(),
        mode: compiled.rules.mode().name().into(),
        summary: compiled.rules.summary(),
        loads: active.generation(),
        problem: active.problem(),
        missing,
        missing_count,
        pins,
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

fn largest_pins(bytes_by_rule: &HashMap<String, u64>) -> Vec<Pin> {
    let mut pins = Vec::from_iter(bytes_by_rule);
    pins.sort_unstable_by_key(|&(prefix, bytes)| (Reverse(bytes), prefix));
    let pin = |(prefix, &disk_bytes): (&String, _)| Pin { prefix: prefix.clone(), disk_bytes };
    pins.into_iter().take(MAX_PINS).map(pin).collect()
}

fn how_many_fit<'a>(names: impl Iterator<Item = &'a str>, most: usize) -> usize {
    let left = |room: &mut usize, name: &str| room.checked_sub(name.len()).map(|it| *room = it);
    names.take(most).scan(MAX_NAME_BYTES, left).count()
}
