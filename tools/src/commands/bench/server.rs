//! Random reads through the protocol. Each thread drives its own connections.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use ringcache_client::{Buffer, ByteRange, Client, File, Source, Sources};
use ringcache_engine::EVENTS_AT_ONCE;
use ringcache_server::daemon::raise_file_limit;
use rustix::thread::{CpuSet, sched_setaffinity};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::load::{Load, Samples, count, large_count, spread};
use super::report::Report;
use crate::connect::{ClientArgs, about};
use crate::exit::usage;
use crate::nodes::ask_all;
use crate::walk::Walk;

/// What a server lets all its clients hold open.
const MAX_FILES: usize = 32_768;
const OPENS_AT_ONCE: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// The file or tree to read; warm it first to measure hits
    #[arg(long)]
    path: String,
    #[command(flatten)]
    load: Load,
    /// Connections, in all. More than --depth take turns [default: one for each thread]
    #[arg(long, value_name = "N", value_parser = large_count())]
    connections: Option<usize>,
    /// Client threads
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = count())]
    threads: usize,
    /// Put the client's threads on these cores, in turn
    #[arg(long, value_name = "CORE[,CORE…]", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u16).range(..CpuSet::MAX_CPU as i64))]
    pin: Vec<u16>,
    #[command(flatten)]
    client: ClientArgs,
}

struct Worker {
    /// Sets of open files, and how many reads to keep in flight in each.
    open_files: Vec<(Arc<[File]>, usize)>,
    runtime: Runtime,
    core: Option<u16>,
}

pub fn run(args: Args) -> Result<()> {
    let load = &args.load;
    let connections = args.connections.unwrap_or(args.threads);
    if args.threads > connections.min(load.depth) {
        return Err(usage("--threads may not exceed --connections or --depth"));
    }
    raise_file_limit();
    let control = Builder::new_current_thread().enable_all().build()?;
    let observer = control.block_on(args.client.connect())?;
    let paths = control.block_on(find_files(&observer, &args))?;
    let workers = connect(&args, connections, &paths)?;

    let sources = Mutex::new(Sources::default());
    let server_cpu_before = control.block_on(cpu_seconds(&observer))?;
    let mut measurement = load.measure(&workers, |worker, deadline| {
        worker.pin()?;
        let reads = worker.read_until(deadline, load.block);
        let (samples, its_sources) = worker.runtime.block_on(reads).map_err(about(&args.path))?;
        *sources.lock() += its_sources;
        Ok(samples)
    })?;
    let client_cpu_seconds = measurement.cpu_seconds;
    measurement.cpu_seconds = control.block_on(cpu_seconds(&observer))? - server_cpu_before;

    let sources = sources.into_inner();
    let by_source = Source::ALL.map(|source| (source.name(), sources.get(source)));
    Report::new("server", load, &measurement)?
        .with("client_cpu_seconds_per_gb", client_cpu_seconds / (sources.total() as f64 / 1e9))
        .with("read_bytes", serde_json::Value::from_iter(by_source))
        .print(load, &[])
}

/// Of the server, or of all the nodes of its cluster.
async fn cpu_seconds(client: &Client) -> Result<f64> {
    let nodes = ask_all(client, |node| async move { node.status().await }).await?;
    Ok(nodes.reached.iter().map(|(_, status)| status.cpu_seconds).sum())
}

/// Those that hold at least one block.
async fn find_files(client: &Client, args: &Args) -> Result<Vec<String>> {
    let (mut walk, mut paths, mut longest) = (Walk::new(client, &args.path).await?, Vec::new(), 0);
    while let Some(found) = walk.next().await.transpose()? {
        longest = found.length.max(longest);
        paths.extend((found.length >= args.load.block).then_some(found.path));
        if paths.len() > MAX_FILES {
            return Err(usage(format!("{:?} has more than {MAX_FILES} files", args.path)));
        }
    }
    args.load.blocks_in(&args.path, longest)?;
    Ok(paths)
}

async fn open_all(args: &Args, paths: impl Iterator<Item = &String>) -> Result<Vec<File>> {
    let client = args.client.connect().await?;
    let opens = stream::iter(paths).map(async |path| client.open(path).await.map_err(about(path)));
    opens.buffer_unordered(OPENS_AT_ONCE).try_collect().await
}

/// Deals the files out among the connections, which share them only if there are too few.
fn connect(args: &Args, connections: usize, paths: &[String]) -> Result<Vec<Worker>> {
    let (mut numbers, mut cores) = (0..connections, args.pin.iter().copied().cycle());
    let worker = |(its_connections, depth)| {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .max_io_events_per_tick(EVENTS_AT_ONCE)
            .build()?;
        let open = |number: usize| {
            let share = paths.iter().skip(number % paths.len()).step_by(connections);
            runtime.block_on(open_all(args, share))
        };
        let mut sets: Vec<_> =
            numbers.by_ref().take(its_connections).map(open).collect::<Result<_>>()?;
        if sets.len() > depth {
            sets = vec![sets.into_iter().flatten().collect()];
        }
        let depths = spread(depth, sets.len());
        let open_files = sets.into_iter().map(Arc::from).zip(depths).collect();
        Ok(Worker { open_files, runtime, core: cores.next() })
    };
    spread(connections, args.threads)
        .zip(spread(args.load.depth, args.threads))
        .map(worker)
        .collect()
}

impl Worker {
    fn pin(&self) -> Result<()> {
        let Some(core) = self.core else { return Ok(()) };
        let mut only = CpuSet::new();
        only.set(core.into());
        sched_setaffinity(None, &only).with_context(|| format!("cannot run on core {core}"))
    }

    async fn read_until(
        &self,
        deadline: Instant,
        block: u64,
    ) -> ringcache_client::Result<(Samples, Sources)> {
        let samples = Arc::new(Mutex::new(Samples::default()));
        let mut readers = JoinSet::new();
        let reads =
            self.open_files.iter().flat_map(|(all, depth)| std::iter::repeat_n(all, *depth));
        let buffers = Buffer::batch(reads.clone().count(), block as usize);
        for (files, mut buffer) in reads.zip(buffers) {
            let (files, samples) = (files.clone(), samples.clone());
            readers.spawn(async move {
                let (mut sources, mut now) = (Sources::default(), Instant::now());
                while now < deadline {
                    let file = &files[fastrand::usize(..files.len())];
                    let blocks = (file.length() / block).max(1);
                    let range =
                        ByteRange { offset: fastrand::u64(..blocks) * block, length: block };
                    buffer = file.read_ranges(&[range], buffer).await?;
                    sources += buffer.sources();
                    now = samples.lock().record(now);
                }
                ringcache_client::Result::Ok(sources)
            });
        }
        let mut sources = Sources::default();
        for outcome in readers.join_all().await {
            sources += outcome?;
        }
        Ok((std::mem::take(&mut samples.lock()), sources))
    }
}
