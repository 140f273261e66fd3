//! The main job in one command, with a real server process and nothing left behind.

mod node;
mod sample;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt, stream};
use ringcache_client::{Client, Sources};
use tokio::signal::unix::{SignalKind, signal};
use xxhash_rust::xxh3::Xxh3;

use self::node::Node;
use crate::connect::about;
use crate::exit::{complain, usage};
use crate::output::{printable, shares, size};
use crate::walk::{Found, Walk};

const MAX_FILES: usize = 1000;
const CONCURRENT_FILES: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// A directory or an hdfs:// URI to read [default: generated sample files]
    uri: Option<String>,
    /// How much to generate, or the most to read of URI
    #[arg(long, default_value = "256MiB")]
    size: ByteSize,
    /// Where to keep the cache and the samples meanwhile [default: the temporary directory]
    #[arg(long)]
    dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    if !(ByteSize::mib(1)..=ByteSize::tib(1)).contains(&args.size) {
        return Err(usage("--size must be from 1MiB to 1TiB"));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let parent = args.dir.clone().unwrap_or_else(std::env::temp_dir);
        let scratch = tempfile::TempDir::with_prefix_in("ringcache-demo-", &parent)
            .with_context(|| format!("cannot work in {}; choose a --dir", parent.display()))?;
        let place = scratch.path().canonicalize()?;
        tokio::select! {
            outcome = demonstrate(&args, &place) => outcome,
            _ = interrupt.recv() => bail!("interrupted"),
            _ = terminate.recv() => bail!("terminated"),
            _ = hangup.recv() => bail!("the terminal has gone"),
        }
    })
}

async fn demonstrate(args: &Args, scratch: &Path) -> Result<()> {
    let origin = match &args.uri {
        Some(uri) if uri.contains("://") => PathBuf::from(uri),
        Some(path) => Path::new(path).canonicalize().with_context(|| path.clone())?,
        None => sample::generate(&scratch.join("origin"), args.size.0).await?,
    };
    let cache = scratch.join("cache");
    // Twice the data, so that nothing is evicted.
    let start = || Node::start(&origin, &cache, 2 * args.size.0 + (64 << 20));
    let node = start().await?;
    let files = choose(&node.client, args.size.0, |path| {
        !origin.join(path.trim_start_matches('/')).starts_with(&cache)
    });
    let files = files.await?;
    let bytes = files.iter().map(|file| file.length).sum();
    ensure!(bytes > 0, "{} holds nothing that can be read", origin.display());

    let (name, status) = (printable(&origin.to_string_lossy()), node.client.status().await?);
    let mut out = io::stdout();
    writeln!(out, "Reading {} in {} files of {name}", size(bytes), files.len())?;
    writeln!(out, "through a cache in {} ({}).\n", cache.display(), status.io)?;
    writeln!(
        out,
        "{:13} {:>12} {:>12}  {:16}  served from",
        "pass", "speed", "origin bytes", "digest"
    )?;
    let cold = pass("cold", &node.client, &files).await?;
    let warm = pass("warm", &node.client, &files).await?;
    node.stop().await?;
    let node = start().await?;
    let restarted = pass("after restart", &node.client, &files).await?;
    node.stop().await?;

    let digest = cold.digest;
    ensure!(warm.digest == digest && restarted.digest == digest, "the passes read different bytes");
    let witness = if origin.is_absolute() {
        let direct = sample::digest_directly(&origin, &files).await?;
        ensure!(direct == digest, "the bytes differ from those in {name}");
        "each other and the files themselves"
    } else {
        "each other"
    };
    ensure!(warm.origin_bytes + restarted.origin_bytes == 0, "some bytes were not cached");
    writeln!(out, "\nThe digests match {witness}. Only the cold pass read from the origin.")?;
    if origin.is_absolute() {
        writeln!(
            out,
            "That pass is fast when, as is likely here, the kernel has the files in RAM."
        )?;
    }
    Ok(())
}

/// The first files that can be cached, with the last cut to fit the budget.
async fn choose(client: &Client, budget: u64, wanted: impl Fn(&str) -> bool) -> Result<Vec<Found>> {
    let mut walk = Walk::new(client, "/").await?;
    let (mut files, mut room) = (Vec::new(), budget);
    while room > 0
        && files.len() < MAX_FILES
        && let Some(found) = walk.next().await
    {
        let opened = match found {
            Ok(Found { path, .. }) => client.open(&path).await.map_err(about(&path)),
            Err(error) => Err(error),
        };
        match opened {
            Ok(file) if file.is_cached() && wanted(file.path()) => {
                let length = file.length().min(room);
                room -= length;
                files.push(Found { path: file.path().into(), length });
            }
            Ok(_) => {}
            Err(error) => complain(&error.context("left out")),
        }
    }
    Ok(files)
}

struct Pass {
    digest: u128,
    origin_bytes: u64,
}

/// Reads every file and prints a row.
async fn pass(name: &str, client: &Client, files: &[Found]) -> Result<Pass> {
    let fetched_before = client.status().await?.origin_bytes;
    let began = Instant::now();
    let reads = stream::iter(files)
        .map(async |file| read(client, file).await.map_err(about(&file.path)))
        .buffered(CONCURRENT_FILES);
    let reads: Vec<_> = reads.try_collect().await?;
    let seconds = began.elapsed().as_secs_f64();
    let mut sources = Sources::default();
    reads.iter().for_each(|(_, its_sources)| sources += *its_sources);

    if sources.origin > 0 {
        // Pages reach the disk in the background. Whatever this wait fetches counts for this pass.
        for Found { path, length } in files {
            client.open(path).await?.warm(0, *length).await.map_err(about(path))?;
        }
    }
    let origin_bytes = client.status().await?.origin_bytes - fetched_before;
    let digest = sample::combine(reads.iter().map(|(digest, _)| *digest));
    let speed = format!("{:.0} MB/s", sources.total() as f64 / seconds / 1e6);
    let (short, from) = (digest >> 64, shares(sources));
    writeln!(io::stdout(), "{name:13} {speed:>12} {origin_bytes:>12}  {short:016x}  {from}")?;
    Ok(Pass { digest, origin_bytes })
}

async fn read(client: &Client, file: &Found) -> ringcache_client::Result<(u128, Sources)> {
    let mut chunks = client.open(&file.path).await?.chunks(0, file.length);
    let (mut digest, mut sources) = (Xxh3::new(), Sources::default());
    while let Some(chunk) = chunks.next().await? {
        digest.update(chunk);
        sources += chunk.sources();
    }
    Ok((digest.digest128(), sources))
}
