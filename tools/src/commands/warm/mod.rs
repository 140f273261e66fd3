//! Sizes a tree up before loading any of it, so that a hopeless request evicts nothing.

mod estimate;
mod find;
mod rate_limiter;
mod room;
mod sources;

use std::collections::HashSet;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use ringcache_client::{Client, Code, Error, OpenOptions, Warmed};
use ringcache_rules::rules::RuleSet;
use ringcache_server::RulesSource;
use tokio::sync::Semaphore;

use self::estimate::Estimate;
use self::find::Listed;
use self::rate_limiter::RateLimiter;
use crate::connect::{ClientArgs, about};
use crate::exit::{complain, usage};
use crate::nodes::ask_all;
use crate::output::size;
use crate::progress;
use crate::targets::TargetOptions;

const MAX_FILES: usize = 10_000_000;
const CONCURRENT_FILES: usize = 64;
/// The server is silent until a request is done, so each must be quick even on a slow origin.
const REQUEST_BYTES: u64 = 16 << 20;
const BYTES_IN_FLIGHT: u64 = 4 * REQUEST_BYTES;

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

struct Job {
    client: Client,
    estimate: Estimate,
    /// Without rules a node passes nothing through.
    has_rules: bool,
    listed: Listed,
    files: Vec<FileRanges>,
    failures: u64,
    limiter: Option<Rc<RateLimiter>>,
    left_out: u64,
    being_written: u64,
    /// The paths that the user wrote out. One of these is never just left out.
    named: HashSet<String>,
}

struct FileRanges {
    path: String,
    ranges: Vec<Range<u64>>,
    /// All of it, even if it has grown since it was listed.
    whole: bool,
}

impl Job {
    /// Loads every file, and forgets those that fail.
    async fn load(&mut self, activity: &'static str) -> Result<Warmed> {
        let bar = progress::bytes(activity, Some(self.bytes()));
        let in_flight = Semaphore::new(BYTES_IN_FLIGHT as usize);
        let (client, limiter) = (self.client.clone(), self.limiter.clone());
        let mut loads = stream::iter(std::mem::take(&mut self.files))
            .map(async |file| {
                (load_file(&client, &file, &in_flight, limiter.as_deref(), &bar).await, file)
            })
            .buffer_unordered(CONCURRENT_FILES);
        let mut total = Warmed::default();
        while let Some((outcome, file)) = loads.next().await {
            match outcome {
                Ok(warmed) => {
                    total = add(total, warmed);
                    self.files.push(file);
                }
                Err(error)
                    if error.code() == Some(Code::BeingWritten)
                        && !self.named.contains(&file.path) =>
                {
                    self.being_written += 1
                }
                Err(error)
                    if matches!(error.code(), Some(Code::NotCached | Code::NotFound))
                        && !self.named.contains(&file.path) =>
                {
                    self.left_out += 1
                }
                Err(error) => bar.suspend(|| self.skip(about(&file.path)(error)))?,
            }
        }
        Ok(total)
    }

    /// Goes on past a refusal of one path, but not past the loss of the server.
    fn skip(&mut self, error: anyhow::Error) -> Result<()> {
        if error.downcast_ref().and_then(Error::code).is_none() {
            return Err(error);
        }
        self.fail(&error);
        Ok(())
    }

    fn fail(&mut self, error: &anyhow::Error) {
        complain(error);
        self.failures += 1;
    }

    fn bytes(&self) -> u64 {
        self.files.iter().flat_map(|file| &file.ranges).map(|range| range.end - range.start).sum()
    }
}

fn check_count(what: &str, files: usize) -> Result<()> {
    ensure!(files <= MAX_FILES, "{what} has over {MAX_FILES} files: warm parts");
    Ok(())
}

async fn load_file(
    client: &Client,
    wanted: &FileRanges,
    in_flight: &Semaphore,
    limiter: Option<&RateLimiter>,
    bar: &ProgressBar,
) -> Result<Warmed, Error> {
    let file = client.open_with(&wanted.path, OpenOptions::default().only_if_cached()).await;
    // The server's refusal to warm says more than that of the open.
    let file = match file {
        Err(error) if error.code() == Some(Code::NotCached) => client.open(&wanted.path).await?,
        file => file?,
    };
    let page_bytes = u64::from(client.server().page_bytes).max(1);
    let step = limiter.map_or(REQUEST_BYTES, |limiter| {
        (limiter.request_bytes() / page_bytes * page_bytes)
            .clamp(page_bytes.min(REQUEST_BYTES), REQUEST_BYTES)
    });
    let all = 0..file.length();
    let ranges = if wanted.whole { std::slice::from_ref(&all) } else { &wanted.ranges };
    let requests = ranges.iter().flat_map(|range| {
        range.clone().step_by(step as usize).map(|offset| (offset, step.min(range.end - offset)))
    });
    stream::iter(requests)
        .map(async |(offset, length)| {
            let _permit = in_flight.acquire_many(length as u32).await;
            if let Some(limiter) = limiter {
                limiter.take(length).await;
            }
            let warmed = file.warm(offset, length).await;
            let loaded = warmed.as_ref().map_or(0, |warmed| warmed.loaded_bytes);
            limiter.inspect(|limiter| limiter.refund(length.saturating_sub(loaded)));
            warmed.inspect(|_| bar.inc(length))
        })
        .buffer_unordered((BYTES_IN_FLIGHT / REQUEST_BYTES) as usize)
        .try_fold(Warmed::default(), async |sum, part| Ok(add(sum, part)))
        .await
}

fn add(left: Warmed, right: Warmed) -> Warmed {
    Warmed {
        loaded_bytes: left.loaded_bytes + right.loaded_bytes,
        already_on_disk_bytes: left.already_on_disk_bytes + right.already_on_disk_bytes,
    }
}
