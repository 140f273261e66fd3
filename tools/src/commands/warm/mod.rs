//! Sizes a tree up before loading any of it, so that a hopeless request evicts nothing.

mod estimate;
mod find;
mod job;
mod rate_limiter;
mod room;
mod sources;

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use ringcache_rules::rules::RuleSet;
use ringcache_server::RulesSource;

use self::estimate::Estimate;
use self::job::{Job, Listed};
use self::rate_limiter::RateLimiter;
use crate::connect::ClientArgs;
use crate::exit::usage;
use crate::nodes::ask_all;
use crate::output::size;
use crate::targets::TargetOptions;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// Files, trees, globs or DATABASE.TABLE; - reads a list from standard input
    #[arg(value_name = "TARGET", group = "what")]
    targets: Vec<String>,
    #[command(flatten)]
    options: TargetOptions,
    /// Load what this rule set caches
    #[arg(long, value_name = "FILE|zk://…", group = "what")]
    rules: Option<RulesSource>,
    /// Load the pages that this trace read; - is standard input
    #[arg(long, value_name = "FILE", group = "what")]
    trace: Option<PathBuf>,
    /// The most to fetch in a second, such as 200MB
    #[arg(long, value_name = "SIZE", value_parser = rate)]
    rate: Option<ByteSize>,
    #[command(flatten)]
    client: ClientArgs,
}

fn rate(text: &str) -> Result<ByteSize, String> {
    text.trim_end_matches("/s").parse()
}

pub fn run(args: Args) -> Result<()> {
    if args.rate == Some(ByteSize(0)) {
        return Err(usage("--rate must be above zero"));
    }
    let rules = args
        .rules
        .as_ref()
        .map(|it| crate::rules::load(it, &args.client.proof.zookeeper))
        .transpose()?;
    let words = args.options.read(&args.targets)?;
    args.client.run(async |client| {
        let nodes = ask_all(&client, |node| async move { node.status().await }).await?;
        let no_rules = RuleSet::default().summary();
        let mut job = Job {
            estimate: Estimate::new(client.ring(), &nodes.reached, client.server().page_bytes)?,
            has_rules: nodes.reached.iter().any(|(_, status)| status.rules.summary != no_rules),
            client,
            listed: Listed::default(),
            files: Vec::new(),
            failures: 0,
            limiter: args.rate.map(|rate| RateLimiter::new(rate.0)).map(Rc::new),
            left_out: 0,
            being_written: 0,
            named: HashSet::new(),
        };
        let what = match (&rules, &args.trace, &args.targets[..]) {
            (Some(loaded), ..) => job.find_by_rules(&loaded.rules).await.map(|()| "the rule set")?,
            (_, Some(trace), _) => {
                job.find_by_trace(trace).with_context(|| trace.display().to_string())?;
                "the trace"
            }
            (.., targets) => {
                let what = match targets {
                    [only] if only != "-" => only,
                    _ => "the list",
                };
                job.find_targets(what, args.options.locate(&job.client, words).await?).await?;
                what
            }
        };

        let warmed = job.load("loading").await?;
        if warmed.loaded_bytes > 0 {
            let lost = job.load("checking").await?.loaded_bytes;
            ensure!(
                lost == 0,
                "{} of {what} did not stay on disk: it does not fit beside what is pinned or being \
                 warmed, or a disk is failing",
                size(lost)
            );
        }
        let (loaded, present) = (size(warmed.loaded_bytes), size(warmed.already_on_disk_bytes));
        let count = job.files.len();
        let files = if count == 1 { "file" } else { "files" };
        writeln!(
            io::stdout(),
            "warmed {count} {files}: {loaded} loaded, {present} already on disk"
        )?;
        if job.left_out > 0 {
            writeln!(
                io::stdout(),
                "left out {} that are gone, or that the rules pass through",
                job.left_out
            )?;
        }
        if job.being_written > 0 {
            writeln!(io::stdout(), "left out {} still being written", job.being_written)?;
        }
        let is_all_passed = count == 0 && job.left_out > 0 && args.trace.is_none();
        ensure!(!is_all_passed, "{what} is not cached: see `ringcache rules explain`");
        ensure!(job.failures == 0, "{} could not be warmed: see above", job.failures);
        // A node that was lost on the way counts too.
        let missing = match job.client.ring() {
            Some(_) if nodes.unreachable.is_empty() => {
                ask_all(&job.client, |node| async move { node.member().await }).await?.unreachable
            }
            _ => nodes.unreachable,
        };
        ensure!(
            missing.is_empty(),
            "the stripes of the nodes named above went to the next nodes; warm again once they are back"
        );
        Ok(())
    })
}
