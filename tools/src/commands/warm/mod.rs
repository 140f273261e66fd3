//! Sizes a tree up before loading any of it, so that a hopeless request evicts nothing.

mod rate_limiter;
mod room;
mod sources;

use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use ringcache_client::{Client, Code, Error, MemberState, OpenOptions, Warmed};
use ringcache_server::RulesSource;
use tokio::sync::Semaphore;

use self::rate_limiter::RateLimiter;
use self::room::Room;
use crate::connect::{ClientArgs, about};
use crate::exit::{complain, usage};
use crate::nodes::ask_all;
use crate::output::size;
use crate::progress;
use crate::walk::Walk;

const MAX_FILES: usize = 10_000_000;
const CONCURRENT_FILES: usize = 64;
/// The server is silent until a request is done, so each must be quick even on a slow origin.
const REQUEST_BYTES: u64 = 16 << 20;
const BYTES_IN_FLIGHT: u64 = 4 * REQUEST_BYTES;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// A file or a tree: absolute under the first origin, or a full URI
    #[arg(group = "what")]
    path: Option<String>,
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
    args.client.run(async |client| {
        let nodes = ask_all(&client, |node| async move { node.status().await }).await?;
        let serving = nodes.reached.iter().filter(|(node, _)| node.state != MemberState::Drained);
        let disks = serving.flat_map(|(_, status)| &status.disks);
        let capacity = disks.filter(|disk| disk.healthy).map(|disk| disk.capacity_bytes);
        let room = Room::new(&capacity.collect::<Vec<_>>(), client.server().page_bytes);
        let mut job = Job {
            client,
            room: room.context("the server has no working disk: see `ringcache status`")?,
            files: Vec::new(),
            found_bytes: 0,
            failures: 0,
            limiter: args.rate.map(|rate| RateLimiter::new(rate.0)).map(Rc::new),
            ignores_missing: args.trace.is_some(),
            left_out: 0, being_written: 0, roots: Vec::new(),
        };
        let what = match (&args.path, &rules, &args.trace) {
            (Some(path), ..) => job.find(path, |_| true).await.map(|()| path.as_str())?,
            (_, Some(loaded), _) => {
                job.find_by_rules(&loaded.rules).await.map(|()| "the rule set")?
            }
            (.., trace) => {
                let trace = trace.as_ref().context("give a path, --rules or --trace")?;
                job.find_by_trace(trace).with_context(|| trace.display().to_string())?;
                "the trace"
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
        let is_all_passed = count == 0 && job.left_out > 0 && !job.ignores_missing;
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
    room: Room,
    files: Vec<FileRanges>,
    found_bytes: u64,
    failures: u64,
    limiter: Option<Rc<RateLimiter>>,
    /// A trace also names files that have gone since.
    ignores_missing: bool,
    left_out: u64,
    being_written: u64,
    /// As the user named them.
    roots: Vec<String>,
}

struct FileRanges {
    path: String,
    ranges: Vec<Range<u64>>,
    /// All of it, even if it has grown since it was listed.
    whole: bool,
}

impl Job {
    async fn find(&mut self, root: &str, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let bar = progress::bytes("listing", None);
        self.roots.push(root.into());
        let mut walk = Walk::new(&self.client, root).await?;
        while let Some(found) = walk.next().await {
            match found {
                Ok(file) if wanted(&file.path) => {
                    self.take_room(root, file.length)?;
                    bar.inc(file.length);
                    let ranges = std::iter::once(0..file.length).collect();
                    self.files.push(FileRanges { path: file.path, ranges, whole: true });
                }
                Ok(_) => {}
                Err(error) => bar.suspend(|| self.skip(error))?,
            }
        }
        Ok(())
    }

    /// For the next range that is found.
    fn take_room(&mut self, what: &str, bytes: u64) -> Result<()> {
        self.found_bytes = self.found_bytes.saturating_add(bytes);
        ensure!(self.room.take(bytes), self.does_not_fit(what, self.found_bytes));
        check_count(what, self.files.len() + 1)
    }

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
                        && !self.roots.contains(&file.path) =>
                {
                    self.being_written += 1
                }
                Err(error)
                    if error.code() == Some(Code::NotCached)
                        && !self.roots.contains(&file.path)
                        || error.code() == Some(Code::NotFound) && self.ignores_missing =>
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
        complain(&error);
        self.failures += 1;
        Ok(())
    }

    fn bytes(&self) -> u64 {
        self.files.iter().flat_map(|file| &file.ranges).map(|range| range.end - range.start).sum()
    }

    fn does_not_fit(&self, root: &str, bytes: u64) -> String {
        let (amount, capacity) = (size(bytes), size(self.room.capacity_bytes));
        format!(
            "{root} (at least {amount}) does not fit in the cache ({capacity}, and a small file takes \
             8 KiB): warm a part of it, or give the server a larger --cache"
        )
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
