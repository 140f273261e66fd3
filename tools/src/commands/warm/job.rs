//! The files to warm, and loading them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use ringcache_client::{Client, Code, Error, OpenOptions, Warmed};
use tokio::sync::Semaphore;

use super::estimate::Estimate;
use super::rate_limiter::RateLimiter;
use crate::connect::about;
use crate::exit::complain;
use crate::progress;

const MAX_FILES: usize = 10_000_000;
const CONCURRENT_FILES: usize = 64;
/// The server is silent until a request is done, so each must be quick even on a slow origin.
const REQUEST_BYTES: u64 = 16 << 20;
const BYTES_IN_FLIGHT: u64 = 4 * REQUEST_BYTES;

pub(super) struct Job {
    pub client: Client,
    pub estimate: Estimate,
    /// Without rules a node passes nothing through.
    pub has_rules: bool,
    pub listed: Listed,
    pub files: Vec<FileRanges>,
    pub failures: u64,
    pub limiter: Option<Rc<RateLimiter>>,
    pub left_out: u64,
    pub being_written: u64,
    /// The paths that the user wrote out. One of these is never just left out.
    pub named: HashSet<String>,
}

pub(super) struct FileRanges {
    pub path: String,
    pub ranges: Vec<Range<u64>>,
    /// All of it, even if it has grown since it was listed.
    pub whole: bool,
}

/// What the listings have shown so far.
#[derive(Default)]
pub(super) struct Listed {
    /// Hashes of the files' paths, since one target may lie in another.
    pub files: HashSet<u128>,
    /// Whether the node's rules pass a folder through, by the hash of its path.
    pub passed: HashMap<u128, bool>,
}

impl Job {
    /// Loads every file, and forgets those that fail.
    pub async fn load(&mut self, activity: &'static str) -> Result<Warmed> {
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
    pub fn skip(&mut self, error: anyhow::Error) -> Result<()> {
        if error.downcast_ref().and_then(Error::code).is_none() {
            return Err(error);
        }
        self.fail(&error);
        Ok(())
    }

    pub fn fail(&mut self, error: &anyhow::Error) {
        complain(error);
        self.failures += 1;
    }

    fn bytes(&self) -> u64 {
        self.files.iter().flat_map(|file| &file.ranges).map(|range| range.end - range.start).sum()
    }
}

pub(super) fn check_count(what: &str, files: usize) -> Result<()> {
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
