//! Random reads through the engine alone, with the memory tier off, so that every byte comes from
//! the disk and is verified.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use futures::executor::block_on;
use futures::future::try_join_all;
use ringcache_engine::{Config, Core, DiskConfig, Engine, File, FileId, Keep, Lane, Lookup};

use super::load::{Load, count, spread};
use super::report::{Report, Samples};

const KEPT_FOLDER: &str = "ringcache-bench-engine";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    load: Load,
    /// Where to make the scratch volume
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// How much data to read from
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    size: ByteSize,
    #[arg(long, value_name = "SIZE", default_value = "1MiB")]
    page_size: ByteSize,
    /// [default: all]
    #[arg(long, value_name = "N", value_parser = count())]
    cores: Option<usize>,
    /// Leave the volume in DIR/ringcache-bench-engine, and reuse it next time
    #[arg(long)]
    keep: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (load, size) = (&args.load, args.size.0);
    let blocks = load.blocks_in("--size", size)?;
    std::fs::create_dir_all(&args.dir).with_context(|| format!("cannot create {:?}", args.dir))?;
    let scratch = tempfile::tempdir_in(&args.dir)
        .with_context(|| format!("cannot make a scratch folder in {:?}", args.dir))?;
    let directory = if args.keep { args.dir.join(KEPT_FOLDER) } else { scratch.path().into() };
    // Pages hash unevenly over the partitions, and none may be evicted.
    let bytes = size.saturating_add(size / 4 + (64 << 20));
    let mut config = Config::new(vec![DiskConfig { directory, bytes }]);
    config.page_bytes = args.page_size.0 as usize;
    config.cores = args.cores.unwrap_or(config.cores);
    config.memory_tier = false;
    let engine = Engine::open(&config)?;
    let file = engine.store().open(FileId(u128::from(size).to_le_bytes()), "/bench");
    let filled = file.clone();
    engine.block_on(async move |core| fill(&core, &filled, size).await);

    let reader = Reader { file, lane: engine.store().lane(), block: load.block, blocks };
    let workers = spread(load.depth, engine.cores()).enumerate();
    let measurement = load.measure(workers, |(core, depth), deadline| {
        let reader = reader.clone();
        block_on(engine.spawn(core, async move |core| reader.run(core, depth, deadline).await))
    })?;
    Report::new("engine", load, &measurement)?
        .with("io", engine.io().name())
        .with("direct_io", engine.store().stats().disks.iter().all(|disk| disk.direct_io))
        .print(load, &[])
}

async fn fill(core: &Core, file: &File, size: u64) {
    let store = core.store();
    for (page, offset) in (0..).zip((0..size).step_by(store.page_bytes())) {
        if !store.on_disk(file.key(page)) {
            let bytes = (size - offset).min(store.page_bytes() as u64) as usize;
            let mut reservation = store.reserve(file, page, bytes, Keep::Disk).await;
            fastrand::Rng::with_seed(offset).fill(&mut reservation);
            store.insert(reservation);
        }
    }
    store.flush().await;
}

#[derive(Clone)]
struct Reader {
    file: File,
    lane: Arc<Lane>,
    block: u64,
    blocks: u64,
}

impl Reader {
    async fn run(self, core: Core, depth: usize, deadline: Instant) -> Result<Samples> {
        let tasks = (0..depth).map(|_| {
            let (reader, core) = (self.clone(), core.clone());
            tokio::task::spawn_local(async move {
                let (mut samples, mut now) = (Samples::default(), Instant::now());
                while now < deadline {
                    reader.read(&core, fastrand::u64(..reader.blocks) * reader.block).await?;
                    now = samples.record(now);
                }
                anyhow::Ok(samples)
            })
        });
        let mut all = Samples::default();
        for samples in try_join_all(tasks).await? {
            all.merge(&samples?);
        }
        Ok(all)
    }

    async fn read(&self, core: &Core, mut offset: u64) -> Result<()> {
        let (page_bytes, end) = (core.store().page_bytes() as u64, offset + self.block);
        while offset < end {
            let (page, start) = (offset / page_bytes, offset % page_bytes);
            let range = start as usize..(start + end - offset).min(page_bytes) as usize;
            let Lookup::Hit(bytes, _) = core.read(&self.lane, &self.file, page as u32, range).await
            else {
                bail!("page {page} did not come from the disk, which is failing or too slow");
            };
            ensure!(!bytes.is_empty(), "page {page} is short");
            offset += bytes.len() as u64;
        }
        Ok(())
    }
}
