//! What a node's work costs with few files and with many, and what its chores cost a hit.

mod node;
mod volumes;

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use ringcache_client::File;
use ringcache_engine::DiskConfig;
use tempfile::TempDir;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use self::node::{Node, scrape};
use self::volumes::DATABASES;

const SMALL_FILES: usize = 1000;
/// Far more than the node's memory, so that hits come from the disks.
const LARGE_BYTES: u64 = 512 << 20;
const READ_BYTES: u64 = 4 << 10;
const ROUNDS: usize = 9;
const RESTARTS: usize = 3;

/// Runs real nodes on eight sparse volumes each, whose summaries list made-up files
#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "target/release/ringcache")]
    binary: PathBuf,
    /// Where the volumes go for the time of the run
    #[arg(long, default_value = "target")]
    dir: PathBuf,
    /// The larger node's. The smaller has a hundredth of them
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(1_000_000..))]
    files: u64,
    /// 16 TB in ten million files makes 1.6
    #[arg(long, default_value_t = 1.6)]
    pages_per_file: f64,
    /// Only time the start of a node with this many pages
    #[arg(long, value_name = "PAGES")]
    restart: Option<u64>,
}

/// A node's disks.
struct Site {
    work: TempDir,
    disks: Vec<DiskConfig>,
    pages: u64,
}

struct Bench {
    args: Args,
    origin: PathBuf,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let origin = tempfile::tempdir_in(&args.dir)?;
    let bench = Bench { args, origin: origin.path().canonicalize()? };
    match bench.args.restart {
        Some(pages) => bench.restart(pages).await,
        None => bench.compare().await,
    }
}

impl Bench {
    fn site(&self, files: u64) -> Result<Site> {
        let work = tempfile::tempdir_in(&self.args.dir)?;
        let pages = (files as f64 * self.args.pages_per_file) as u64;
        let top = format!("file://{}/lake", self.origin.display());
        let disks = volumes::make(work.path(), &top, files, pages)?;
        Ok(Site { work, disks, pages })
    }

    async fn start(&self, site: &Site) -> Result<Node> {
        let node =
            Node::start(&self.args.binary, site.work.path(), &self.origin, &site.disks).await?;
        let (found, status) = (node.pages().await?, node.client.status().await?);
        ensure!(found == site.pages, "{found} of {} pages were found", site.pages);
        println!(
            "{found} pages: ready in {:.2?}, refusals within {:.0?}; {:.1} index bytes a page, {} MiB resident",
            node.ready_after,
            node.slowest_refusal,
            status.memory.index_bytes as f64 / found as f64,
            node.resident_bytes()? >> 20,
        );
        Ok(node)
    }

    async fn restart(&self, pages: u64) -> Result<()> {
        let site = self.site((pages as f64 / self.args.pages_per_file) as u64)?;
        for _ in 0..RESTARTS {
            self.start(&site).await?;
        }
        Ok(())
    }

    async fn compare(&self) -> Result<()> {
        write_real_files(&self.origin)?;
        let sites = [self.site(self.args.files / 100)?, self.site(self.args.files)?];
        let nodes = [self.start(&sites[0]).await?, self.start(&sites[1]).await?];
        let large = [prepare(&nodes[0]).await?, prepare(&nodes[1]).await?];
        println!("\n| Median | Few files | Many | Ratio |\n|---|---|---|---|");
        let small = || format!("/real/{}", fastrand::usize(..SMALL_FILES));
        let open = async |side: usize| timed(nodes[side].client.open(&small())).await;
        row("An open", 1000, open).await?;
        row("A hit", 1000, async |side| hit(&large[side]).await).await?;
        let purge = async |side: usize| {
            let (client, path) = (&nodes[side].client, small());
            client.open(&path).await?.warm(0, READ_BYTES).await?;
            let began = Instant::now();
            ensure!(client.purge(&path).await?.disk_bytes > 0, "{path} was not on a disk");
            Ok(began.elapsed())
        };
        row("A purge of one file", 5, purge).await?;
        row("A scrape", 20, async |side| timed(async { scrape(nodes[side].http) }).await).await?;
        chores(&nodes[1], &large[1], sites[1].pages / DATABASES).await
    }
}

fn write_real_files(origin: &Path) -> Result<()> {
    fs::create_dir(origin.join("real"))?;
    fs::File::create(origin.join("real/large"))?.set_len(LARGE_BYTES)?;
    let write = |number| fs::write(origin.join(format!("real/{number}")), [1; READ_BYTES as usize]);
    Ok((0..SMALL_FILES).try_for_each(write)?)
}

/// Caches the real files, and returns the large one.
async fn prepare(node: &Node) -> Result<File> {
    // The first purge after a start overwrites all dead space.
    println!("The first purge took {:.2?}", timed(node.client.purge("/real")).await?);
    for number in 0..SMALL_FILES {
        node.client.open(&format!("/real/{number}")).await?.read_at(0, READ_BYTES).await?;
    }
    let large = node.client.open("/real/large").await?;
    large.warm(0, LARGE_BYTES).await?;
    Ok(large)
}

async fn timed<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<Duration>
where
    anyhow::Error: From<E>,
{
    let began = Instant::now();
    work.await?;
    Ok(began.elapsed())
}

async fn hit(file: &File) -> Result<Duration> {
    let (offset, began) = (fastrand::u64(..LARGE_BYTES / READ_BYTES) * READ_BYTES, Instant::now());
    let bytes = file.read_at(offset, READ_BYTES).await?;
    ensure!(bytes.sources().origin == 0, "a read missed");
    Ok(began.elapsed())
}

fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    *times.select_nth_unstable(times.len() * percent / 100).1
}

/// The two nodes take turns.
async fn row(
    name: &str,
    calls: usize,
    call: impl AsyncFn(usize) -> Result<Duration>,
) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for side in (0..2 * ROUNDS).map(|turn| turn % 2) {
        for _ in 0..calls {
            times[side].push(call(side).await?);
        }
    }
    let [few, many] = times.map(|mut times| percentile(&mut times, 50));
    println!("| {name} | {few:.1?} | {many:.1?} | {:.2} |", many.div_duration_f64(few));
    Ok(())
}

/// The purge and the sweep each take one database, which has so many pages.
async fn chores(node: &Node, large: &File, pages: u64) -> Result<()> {
    println!(
        "\n| Hits beside | Which took | p99 | Idle | Ratio | Slowest |\n|---|---|---|---|---|---|"
    );
    let (http, until) = (node.http, Duration::from_secs(3));
    let scrapes = move |began: Instant| {
        std::iter::repeat_with(|| scrape(http)).take_while(|_| began.elapsed() < until).collect()
    };
    let scrapes = async { spawn_blocking(move || scrapes(Instant::now())).await? };
    beside("Scrapes, back to back", large, scrapes).await?;

    let left = node.pages().await? - pages;
    let purge = async {
        node.client.purge("/lake/db1").await?;
        ensure!(node.pages().await? == left, "the purge missed pages");
        Ok(())
    };
    beside("A purge of a tenth", large, purge).await?;

    // The TTL has it visit every file, and it comes to the denied database last.
    let rules = format!(
        r#"{{"allow": ["/", {{"prefix": "/lake", "ttl": "1000h"}}], "deny": ["/lake/db{}"]}}"#,
        DATABASES - 1
    );
    let sweep = async {
        fs::write(&node.rules, rules)?;
        while node.pages().await? > left - pages {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    };
    beside("A sweep of all that evicts a tenth", large, sweep).await
}

/// Idle is the two seconds before it.
async fn beside(name: &str, file: &File, chore: impl Future<Output = Result<()>>) -> Result<()> {
    sleep(Duration::from_secs(3)).await;
    let rest = async {
        sleep(Duration::from_secs(2)).await;
        Ok(())
    };
    let (_, mut idle) = hits_during(file, rest).await?;
    let (took, mut busy) = hits_during(file, chore).await?;
    let (idle, p99) = (percentile(&mut idle, 99), percentile(&mut busy, 99));
    let (ratio, slowest) = (p99.div_duration_f64(idle), busy.iter().max().expect("a hit"));
    println!("| {name} | {took:.1?} | {p99:.0?} | {idle:.0?} | {ratio:.2} | {slowest:.1?} |");
    Ok(())
}

async fn hits_during(
    file: &File,
    work: impl Future<Output = Result<()>>,
) -> Result<(Duration, Vec<Duration>)> {
    let has_ended = Cell::new(false);
    let hits = async {
        let mut times = Vec::new();
        while !has_ended.get() {
            times.push(hit(file).await?);
        }
        Ok(times)
    };
    tokio::try_join!(async { timed(work).await.inspect(|_| has_ended.set(true)) }, hits)
}
