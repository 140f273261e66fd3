//! The figures that every benchmark prints.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::load::{Load, Measurement};
use crate::output::print_json;

#[derive(Serialize)]
pub struct Report {
    name: String,
    block_bytes: u64,
    depth: usize,
    seconds: f64,
    ops: u64,
    ops_per_second: f64,
    bytes_per_second: f64,
    p50_us: f64,
    p99_us: f64,
    p999_us: f64,
    max_us: f64,
    cpu_seconds_per_gb: f64,
    #[serde(flatten)]
    extras: BTreeMap<&'static str, serde_json::Value>,
}

impl Report {
    pub fn new(name: impl Into<String>, load: &Load, measurement: &Measurement) -> Result<Self> {
        let latency = &measurement.samples.0;
        ensure!(!latency.is_empty(), "no operation ran; raise --seconds");
        let microseconds = |quantile| latency.value_at_quantile(quantile) as f64 / 1e3;
        let (ops, seconds) = (latency.len(), measurement.elapsed.as_secs_f64());
        let bytes = ops as f64 * load.block as f64;
        Ok(Self {
            name: name.into(),
            block_bytes: load.block,
            depth: load.depth,
            seconds,
            ops,
            ops_per_second: ops as f64 / seconds,
            bytes_per_second: bytes / seconds,
            p50_us: microseconds(0.5),
            p99_us: microseconds(0.99),
            p999_us: microseconds(0.999),
            max_us: microseconds(1.0),
            cpu_seconds_per_gb: measurement.cpu_seconds / (bytes / 1e9),
            extras: BTreeMap::new(),
        })
    }

    /// Adds a figure that only this benchmark has.
    pub fn with(mut self, key: &'static str, value: impl Into<serde_json::Value>) -> Self {
        self.extras.insert(key, value.into());
        self
    }

    /// Prints this report with any others beside it. In JSON those go under `compared`, so that
    /// the top level always has the same shape.
    pub fn print(self, load: &Load, others: &[Self]) -> Result<()> {
        if load.json && others.is_empty() {
            return print_json(&self);
        }
        if load.json {
            return print_json(&self.with("compared", serde_json::to_value(others)?));
        }
        let columns: Vec<_> = [&self].into_iter().chain(others).map(Self::cells).collect();
        let mut out = io::stdout().lock();
        for (row, (label, _)) in columns[0].iter().enumerate() {
            let cells: String =
                columns.iter().map(|each| format!(" {:>18}", each[row].1)).collect();
            writeln!(out, "{label:26}{cells}")?;
        }
        Ok(())
    }

    fn cells(&self) -> Vec<(&'static str, String)> {
        let mut cells = vec![
            ("", self.name.clone()),
            ("ops_per_second", format!("{:.0}", self.ops_per_second)),
            ("bytes_per_second", format!("{:.1} MB", self.bytes_per_second / 1e6)),
            ("p50_us", format!("{:.1}", self.p50_us)),
            ("p99_us", format!("{:.1}", self.p99_us)),
            ("cpu_seconds_per_gb", format!("{:.3}", self.cpu_seconds_per_gb)),
        ];
        cells.extend(self.extras.iter().map(|(key, value)| match value.as_f64() {
            Some(number) if value.is_f64() => (*key, format!("{number:.3}")),
            _ => (*key, value.to_string()),
        }));
        cells
    }
}
