use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Outcome;

pub struct Replayed {
    pub hit_bytes: f64,
    pub requested_bytes: f64,
    pub written_bytes: f64,
}

fn run(program: &str, args: &[&str], trace: &[u8], capacity_bytes: u64) -> Outcome<Value> {
    let mut command = Command::new(program);
    command.args(args).args(["-", "--json", "--capacity", &capacity_bytes.to_string()]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().ok_or("no pipe")?.write_all(trace)?;
    Ok(serde_json::from_slice(&child.wait_with_output()?.stdout)?)
}

/// Runs the trace through the shadow cache and the advisor.
pub fn advise(program: &str, trace: &[u8], capacity_bytes: u64) -> Outcome<Value> {
    run(program, &["advise", "--trace"], trace, capacity_bytes)
}

/// Plays every read through the engine's own policy.
pub fn replay(program: &str, trace: &[u8], capacity_bytes: u64) -> Outcome<Replayed> {
    let report = run(program, &["replay"], trace, capacity_bytes)?;
    let number = |key: &str| report[key].as_f64().ok_or(format!("replay printed no {key}"));
    let requested_bytes = number("requested_bytes")?;
    let hit_bytes = number("byte_hit_rate")? * requested_bytes;
    Ok(Replayed { hit_bytes, requested_bytes, written_bytes: number("disk_written_bytes")? })
}
