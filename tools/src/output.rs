//! How results and logs look.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use chrono::{DateTime, SecondsFormat};
use ringcache_client::{Entry, Source, Sources};
use ringcache_protocol::status::Memory;
use ringcache_server::LogFormat;
use serde::Serialize;
use tracing_subscriber::EnvFilter;

/// Whether all on standard error, the last error included, is to be JSON.
pub static JSON_LOGS: AtomicBool = AtomicBool::new(false);

pub fn start_logging(format: Option<LogFormat>) {
    let logs = tracing_subscriber::fmt()
        .with_env_filter(
            EnvFilter::try_from_default_env()
                .unwrap_or_else(|_| "info,zookeeper_client=error,fuser=error".into())
                // It logs each client's mistakes as errors, and its requests with their signatures.
                .add_directive("s3s=off".parse().expect("a directive")),
        )
        .with_writer(io::stderr)
        .log_internal_errors(false);
    if format == Some(LogFormat::Json) {
        JSON_LOGS.store(true, Relaxed);
        logs.json().flatten_event(true).init();
    } else {
        logs.with_ansi(io::stderr().is_terminal()).init();
    }
}

/// Escapes what would move a terminal's cursor or reorder its text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control()
            || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

pub fn warn(warning: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "ringcache: warning: {}", printable(warning));
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// One `label  value` line for each field.
pub fn print_fields(fields: &[(&str, String)]) -> Result<()> {
    let width = fields.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let mut out = io::stdout().lock();
    for (label, value) in fields {
        writeln!(out, "{label:width$}  {}", printable(value))?;
    }
    Ok(())
}

/// In columns. The first row is the head.
pub fn print_table(rows: &[Vec<String>]) -> Result<()> {
    let rows =
        Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(|it| printable(it)))));
    let cells = |column| rows.iter().filter_map(move |row| row.get(column));
    let width = |column: usize| cells(column).map(|it: &String| it.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let mut out = io::stdout().lock();
    for row in &rows {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}

pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.1}%", 100.0 * part / whole) } else { "-".into() }
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

pub fn signed_size(bytes: i64) -> String {
    format!("{}{}", if bytes < 0 { "-" } else { "" }, size(bytes.unsigned_abs()))
}

/// In two's complement, as an entry has it. Beyond any calendar it is Unix seconds, as `date` takes them.
pub fn time(unix_ms: u64) -> String {
    let seconds = unix_ms.cast_signed().div_euclid(1000);
    match DateTime::from_timestamp(seconds, 0) {
        Some(time) => time.to_rfc3339_opts(SecondsFormat::Secs, true),
        None => format!("@{seconds}"),
    }
}

/// As in `12.5% memory, 87.5% disk`.
pub fn shares(sources: Sources) -> String {
    let share = |source: Source| {
        let percent = 100.0 * sources.get(source) as f64 / sources.total() as f64;
        (percent > 0.0).then(|| format!("{percent:.1}% {}", source.name()))
    };
    Source::ALL.into_iter().filter_map(share).collect::<Vec<_>>().join(", ")
}

/// As in `drwxr-xr-x`.
pub fn permissions(entry: &Entry) -> String {
    let allowed = |(bit, letter)| if entry.mode & (0o400u16 >> bit) == 0 { '-' } else { letter };
    let kind = if entry.is_directory { 'd' } else { '-' };
    [kind].into_iter().chain("rwxrwxrwx".char_indices().map(allowed)).collect()
}

pub fn entry_json(entry: &Entry) -> serde_json::Value {
    serde_json::json!({
        "name": entry.name,
        "is_directory": entry.is_directory,
        "length": entry.length,
        "modified_ms": entry.modified_ms.cast_signed(),
        "mode": format!("{:04o}", entry.mode),
        "owner": entry.owner,
        "group": entry.group,
        "file_id": entry.file_id,
    })
}

pub fn memory(memory: &Memory) -> String {
    let [used, arena, cached, index] =
        [memory.used_bytes, memory.arena_bytes, memory.cached_bytes, memory.index_bytes].map(size);
    format!("{used} of {arena}, cached pages: {cached}, index: {index}")
}
