use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_protocol::status::{Prediction, Quota, Rules, Shadow, Status, Table};
use ringcache_rules::partition::folder_of;
use ringcache_rules::shadow::{self, SIZES};

use super::Policy;

const MAX_TABLES: usize = 100;
const MAX_QUOTAS: usize = 100;
const OTHER: &str = "(other)";

impl Policy {
    /// A status with only the rules, the shadow cache and the tables filled in.
    pub fn status(&self) -> Status {
        let (in_force, report) = (self.in_force(), self.shadow().report());
        let folders = self.store.folders_on_disk();
        let mut on_disk = HashMap::<&str, u64>::new();
        let names: Vec<_> = folders.iter().map(|it| self.names.of_folder(it.path())).collect();
        for (folder, (name, is_file)) in folders.iter().zip(&names) {
            let table = in_force.rules.locate(if *is_file { folder_of(name) } else { name }).table;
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
            (table.location == OTHER, Reverse((table.shadow.read_bytes, table.disk_bytes)))
        });
        let rest = tables
            .split_off(tables.partition_point(|table| table.location != OTHER).min(MAX_TABLES));
        tables.extend(rest.into_iter().reduce(|sum, table| Table {
            location: OTHER.into(),
            hit_bytes: sum.hit_bytes.saturating_add(table.hit_bytes),
            miss_bytes: sum.miss_bytes.saturating_add(table.miss_bytes),
            passed_bytes: sum.passed_bytes.saturating_add(table.passed_bytes),
            disk_bytes: sum.disk_bytes + table.disk_bytes,
            shadow: Shadow::default(),
        }));

        let mut quotas: Vec<_> = in_force
            .quotas
            .iter()
            .map(|(owner, quota)| {
                (quota.used.load(Relaxed), quota.bytes, &in_force.rules.rule(*owner).prefix)
            })
            .collect();
        quotas.sort_unstable_by(|a, b| b.cmp(a));
        let quotas = quotas.into_iter().take(MAX_QUOTAS);
        let rules = Rules {
            source: self.source.as_ref().map(ToString::to_string),
            mode: in_force.rules.mode().name().into(),
            summary: in_force.rules.summary(),
            loads: self.loads.load(Relaxed),
            problem: self.problem.lock().clone(),
            quotas: quotas
                .map(|(used_bytes, quota_bytes, prefix)| Quota {
                    prefix: prefix.to_string(),
                    quota_bytes,
                    used_bytes,
                })
                .collect(),
        };
        let shadow_window_seconds = self.config.window.as_secs();
        Status {
            rules,
            shadow: shadow(&report.overall),
            shadow_window_seconds,
            tables,
            ..Status::default()
        }
    }
}

/// Written here and not through the recorder, which would keep every table's label for ever.
pub(crate) fn render_metrics(status: &Status) -> String {
    let mut text = String::new();
    let mut family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP ringcache_{name} {help}\n# TYPE ringcache_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(text, "ringcache_{name}{labels} {value}");
        }
        text.push('\n');
    };
    let one = |value: u64| vec![(String::new(), value as f64)];
    let Status { rules, shadow, tables, .. } = status;
    family(
        "rules_healthy",
        "0 while the last good rules stand in for the source's",
        one(rules.problem.is_none().into()),
    );
    family("rules_loads_total", "Rule sets put in force", one(rules.loads));
    family(
        "shadow_working_set_bytes",
        "Distinct bytes read within the window",
        one(shadow.working_set_bytes),
    );
    let rates = SIZES.iter().zip(&shadow.predictions);
    let rates = rates.map(|(size, at)| (format!("{{size=\"{size}\"}}"), at.byte_hit_rate));
    family(
        "shadow_hit_ratio",
        "Predicted byte hit rate at a multiple of the capacity",
        rates.collect(),
    );

    let by_table = |labels: &str, value: fn(&Table) -> u64| {
        let sample = |table: &Table| {
            let name =
                table.location.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            (format!("{{table=\"{name}\"{labels}}}"), value(table) as f64)
        };
        tables
            .iter()
            .take(MAX_TABLES)
            .filter(|table| table.location != OTHER)
            .map(sample)
            .collect::<Vec<_>>()
    };
    let reads = [
        by_table(",result=\"hit\"", |table| table.hit_bytes),
        by_table(",result=\"miss\"", |table| table.miss_bytes),
        by_table(",result=\"passed\"", |table| table.passed_bytes),
    ];
    family("table_read_bytes_total", "Bytes read of the most read tables", reads.concat());
    family(
        "table_disk_bytes",
        "A table's bytes on the cache disks",
        by_table("", |table| table.disk_bytes),
    );
    family(
        "table_working_set_bytes",
        "A table's distinct bytes read within the window",
        by_table("", |table| table.shadow.working_set_bytes),
    );
    text
}
