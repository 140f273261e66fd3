//! Checks what a node would need, given the same flags, and says how to mend what is lacking.
//! It changes nothing, so it may run beside a node.

mod disks;
mod finding;
mod host;
mod services;

use std::io::{self, Write};

use anyhow::{Result, ensure};
use ringcache_engine::DiskConfig;
use ringcache_server::config::{self, Config, ServeArgs};

use self::finding::{Check, Finding, Verdict};
use crate::output::{print_json, printable};
use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "As for serve")]
    serve: ServeArgs,
}

pub fn run(args: Args) -> Result<()> {
    let findings = {
        let _progress = progress::waiting("checking");
        examine(args.serve)?
    };
    let failures = findings.iter().filter(|it| it.verdict == Verdict::Failed).count();
    let printed = if args.json {
        print_json(&serde_json::json!({"ok": failures == 0, "findings": findings}))
    } else {
        print(&findings)
    };
    // Failures decide the status, even if the reader of the report has left.
    ensure!(failures == 0, "{failures} of {} checks failed", findings.len());
    printed
}

fn examine(args: ServeArgs) -> Result<Vec<Finding>> {
    let check = Check("configuration");
    let source = args.flags.config.as_ref().map_or("the flags".into(), |path| format!("{path:?}"));
    let config = match load(&args) {
        Ok(config) => config,
        Err(error) => {
            let fix = "Mend that, and run this again for the checks that depend on it.";
            return Ok(vec![check.fail(error, fix), host::io_uring(None), host::huge_pages()]);
        }
    };
    let mut findings = vec![
        if config.origin.is_empty() || config.cache.is_empty() {
            check.skip("not a whole node's: give --config, or --origin and --cache")
        } else {
            check.ok(format!("no mistake in {source}"))
        },
        host::io_uring(config.engine().io),
        host::huge_pages(),
        host::open_files(config.max_connections() as u64),
        host::memory(config.memory_bytes()),
        host::shared_memory(&config),
    ];
    findings.extend(host::ports(&config));
    findings.extend(disks::examine(&config.cache));
    findings.extend(services::examine(&config)?);
    findings.extend(start(&config, &findings));
    Ok(findings)
}

/// The checks above explain and give fixes. This one decides, as it runs what `serve` does.
fn start(config: &Config, so_far: &[Finding]) -> Vec<Finding> {
    let check = Check("start");
    if config.origin.is_empty() || config.cache.is_empty() {
        return vec![check.skip("not a whole node's settings")];
    }
    if so_far.iter().any(|finding| finding.verdict == Verdict::Failed) {
        return vec![check.skip("not tried until the failures are mended")];
    }
    let obstacles = match ringcache_server::rehearse(config) {
        Ok(obstacles) => obstacles,
        Err(error) => return vec![check.fail(error, "Mend that, which `serve` would meet too.")],
    };
    let fix =
        "Check --cluster, --advertise and --listen. The node would serve only those who name it.";
    let obstacles = obstacles.into_iter().map(|obstacle| Check("cluster").fail(obstacle, fix));
    obstacles.chain([check.ok("`serve` accepts these settings, files and volumes")]).collect()
}

/// Without a file, this does without an origin or a disk: stand-ins let the rest be validated.
fn load(args: &ServeArgs) -> Result<Config, ringcache_server::Error> {
    let config = args.load()?;
    let mut whole = config.clone();
    if config.config.is_none() {
        whole.origin.extend(config.origin.is_empty().then(|| "/".into()));
        let disk = DiskConfig { directory: "/".into(), bytes: 1 << 30 };
        whole.cache.extend(config.cache.is_empty().then_some(disk));
    }
    config::check(&whole).map(|()| config)
}

fn print(findings: &[Finding]) -> Result<()> {
    let mut out = io::stdout().lock();
    for Finding { check, verdict, detail, fix } in findings {
        let verdict = match verdict {
            Verdict::Ok => "ok",
            Verdict::Skipped => "-",
            Verdict::Warning => "WARN",
            Verdict::Failed => "FAIL",
        };
        let lines: Vec<_> = detail.lines().map(printable).collect();
        writeln!(out, "{verdict:6}{check:15}{}", lines.join(&format!("\n{:21}", "")))?;
        if let Some(fix) = fix {
            writeln!(out, "{:21}Fix: {}", "", printable(fix))?;
        }
    }
    Ok(())
}
