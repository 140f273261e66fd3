//! Sizes a tree up before loading any of it, so that a hopeless request evicts nothing.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use ringcache_client::{Client, Error, Warmed};
use tokio::sync::Semaphore;

use crate::connect::{ClientArgs, about};
use crate::exit::complain;
use crate::output::size;
use crate::walk::{Found, Walk};

const MAX_FILES: usize = 10_000_000;
const CONCURRENT_FILES: usize = 64;
/// The server is silent until a request is done, so each must be quick even on a slow origin.
const REQUEST_BYTES: u64 = 16 << 20;
const BYTES_IN_FLIGHT: u64 = 4 * REQUEST_BYTES;

#[derive(clap::Args)]
pub struct Args {
    /// A file or a tree: absolute under the first origin, or a full URI
    path: String,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    args.client.run(async |client| {
        let disks = client.status().await?.disks;
        let capacity = disks.iter().filter(|disk| disk.healthy).map(|disk| disk.capacity_bytes);
        let mut job =
            Job { client, capacity_bytes: capacity.sum(), files: Vec::new(), failures: 0 };
        ensure!(job.capacity_bytes > 0, "the server has no working disk: see `ringcache status`");
        job.find(&args.path).await?;

        let warmed = job.load("loading").await?;
        if job.may_have_evicted_itself(warmed) {
            // The first check puts back what went. If that pushes more out, there is no room.
            let fits = job.load("checking").await?.loaded_bytes == 0
                || job.load("checking").await?.loaded_bytes == 0;
            ensure!(fits, job.does_not_fit(&args.path, &size(job.bytes())));
        }
        let (loaded, present) = (size(warmed.loaded_bytes), size(warmed.already_on_disk_bytes));
        let count = job.files.len();
        let files = if count == 1 { "file" } else { "files" };
        writeln!(
            io::stdout(),
            "warmed {count} {files}: {loaded} loaded, {present} already on disk"
        )?;
        ensure!(job.failures == 0, "{} could not be warmed: see above", job.failures);
        Ok(())
    })
}

struct Job {
    client: Client,
    capacity_bytes: u64,
    files: Vec<Found>,
    failures: u64,
}

impl Job {
    async fn find(&mut self, root: &str) -> Result<()> {
        let mut walk = Walk::new(&self.client, root).await?;
        let mut bytes = 0u64;
        while let Some(found) = walk.next().await {
            match found {
                Ok(file) => {
                    bytes = bytes.saturating_add(file.length);
                    self.files.push(file);
                }
                Err(error) => self.skip(error)?,
            }
            ensure!(
                bytes <= self.capacity_bytes,
                self.does_not_fit(root, &format!("at least {}", size(bytes)))
            );
            ensure!(self.files.len() <= MAX_FILES, "{root} has over {MAX_FILES} files: warm parts");
        }
        Ok(())
    }

    /// Loads every file, and forgets those that fail.
    async fn load(&mut self, activity: &'static str) -> Result<Warmed> {
        let style = "{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
        let bar = ProgressBar::new(self.bytes())
            .with_style(ProgressStyle::with_template(style)?)
            .with_message(activity);
        let room = Semaphore::new(BYTES_IN_FLIGHT as usize);
        let client = self.client.clone();
        let mut loads = stream::iter(std::mem::take(&mut self.files))
            .map(async |file| (load_file(&client, &file.path, &room, &bar).await, file))
            .buffer_unordered(CONCURRENT_FILES);
        let mut total = Warmed::default();
        while let Some((outcome, file)) = loads.next().await {
            match outcome {
                Ok(warmed) => {
                    total = add(total, warmed);
                    self.files.push(file);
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

    /// New pages push old ones out: those that this job found on disk, or its own if it is large.
    fn may_have_evicted_itself(&self, warmed: Warmed) -> bool {
        // A file also takes a header and padding.
        let disk_bytes = self.bytes() + self.files.len() as u64 * (8 << 10);
        warmed.loaded_bytes > 0
            && (warmed.already_on_disk_bytes > 0 || disk_bytes > self.capacity_bytes / 4)
    }

    fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.length).sum()
    }

    fn does_not_fit(&self, root: &str, amount: &str) -> String {
        let capacity = size(self.capacity_bytes);
        format!(
            "{root} ({amount}) does not fit in the cache ({capacity}, and a small file takes \
             8 KiB): warm a part of it, or give the server a larger --cache"
        )
    }
}

async fn load_file(
    client: &Client,
    path: &str,
    room: &Semaphore,
    bar: &ProgressBar,
) -> Result<Warmed, Error> {
    let file = client.open(path).await?;
    stream::iter((0..file.length()).step_by(REQUEST_BYTES as usize))
        .map(async |offset| {
            let length = REQUEST_BYTES.min(file.length() - offset);
            let _room = room.acquire_many(length as u32).await;
            file.warm(offset, length).await.inspect(|_| bar.inc(length))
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
