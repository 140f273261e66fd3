//! Random reads through the protocol. Each thread drives its own connections.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use ringcache_client::{Buffer, ByteRange, File, Source, Sources};
use rustix::thread::{CpuSet, sched_setaffinity};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::load::{Load, count, spread};
use super::report::{Report, Samples};
use crate::connect::{ClientArgs, about};
use crate::exit::usage;

#[derive(clap::Args)]
pub struct Args {
    /// The file to read; warm it first to measure hits
    #[arg(long)]
    path: String,
    #[command(flatten)]
    load: Load,
    /// Connections, in all [default: one for each thread]
    #[arg(long, value_name = "N", value_parser = count())]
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
    /// The open file of each connection, and how many reads to keep in flight there.
    lanes: Vec<(File, usize)>,
    runtime: Runtime,
    core: Option<u16>,
}

pub fn run(args: Args) -> Result<()> {
    let load = &args.load;
    let workers = connect(&args)?;
    let blocks = load.blocks_in(&args.path, workers[0].lanes[0].0.length())?;
    let control = &workers[0].runtime;
    let observer = control.block_on(args.client.connect())?;

    let sources = Mutex::new(Sources::default());
    let server_cpu_before = control.block_on(observer.status())?.cpu_seconds;
    let mut measurement = load.measure(&workers, |worker, deadline| {
        worker.pin()?;
        let reads = worker.read_until(deadline, load.block, blocks);
        let (samples, its_sources) = worker.runtime.block_on(reads).map_err(about(&args.path))?;
        *sources.lock() += its_sources;
        Ok(samples)
    })?;
    let client_cpu_seconds = measurement.cpu_seconds;
    measurement.cpu_seconds = control.block_on(observer.status())?.cpu_seconds - server_cpu_before;

    let sources = sources.into_inner();
    let by_source = Source::ALL.map(|source| (source.name(), sources.get(source)));
    Report::new("server", load, &measurement)?
        .with("client_cpu_seconds_per_gb", client_cpu_seconds / (sources.total() as f64 / 1e9))
        .with("read_bytes", serde_json::Value::from_iter(by_source))
        .print(load, &[])
}

fn connect(args: &Args) -> Result<Vec<Worker>> {
    let connections = args.connections.unwrap_or(args.threads);
    if args.threads > connections || connections > args.load.depth {
        return Err(usage("--threads may not exceed --connections, nor --connections --depth"));
    }
    let mut depths = spread(args.load.depth, connections);
    let mut cores = args.pin.iter().copied().cycle();
    let worker = |its_connections| {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let mut lanes = Vec::new();
        for depth in depths.by_ref().take(its_connections) {
            let client = runtime.block_on(args.client.connect())?;
            let file = runtime.block_on(client.open(&args.path)).map_err(about(&args.path))?;
            lanes.push((file, depth));
        }
        Ok(Worker { lanes, runtime, core: cores.next() })
    };
    spread(connections, args.threads).map(worker).collect()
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
        blocks: u64,
    ) -> ringcache_client::Result<(Samples, Sources)> {
        let samples = Arc::new(Mutex::new(Samples::default()));
        let mut readers = JoinSet::new();
        for file in self.lanes.iter().flat_map(|(file, depth)| std::iter::repeat_n(file, *depth)) {
            let (file, samples) = (file.clone(), samples.clone());
            readers.spawn(async move {
                let (mut buffer, mut sources) = (Buffer::new(), Sources::default());
                let mut now = Instant::now();
                while now < deadline {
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
