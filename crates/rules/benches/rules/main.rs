//! The figures of the rules, the advisor and the policy: `cargo bench -p ringcache-rules -- NAME …`

mod audit_log;
mod decisions;
mod policy;
#[path = "../../tests/rules/reference.rs"]
mod reference;
mod replay;
mod shadow;
mod warehouse;

use std::path::Path;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const MIB: u64 = 1 << 20;
const USAGE: &str = "give one of: decisions | shadow-cost | audit-log FILE | \
                     shadow RINGCACHE TRACES_FOLDER | warehouse RINGCACHE | lake CAPACITY_MIB | \
                     traces TRACES_FOLDER";

fn main() -> Outcome {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["decisions"] => decisions::run(),
        ["shadow-cost"] => shadow::cost(),
        ["audit-log", file] => audit_log::write(Path::new(file)),
        ["shadow", program, traces] => shadow::against_replay(program, Path::new(traces)),
        ["warehouse", program] => warehouse::run(program),
        ["lake", capacity_mib] => policy::lake(capacity_mib.parse()?),
        ["traces", folder] => policy::traces(Path::new(folder)),
        _ => Err(USAGE.into()),
    }
}

fn peak_memory_mib() -> Outcome<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
