//! Random reads through the engine alone, with the memory tier off, so that every byte comes from
//! the disk and is verified.

use std::cell::RefCell;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use futures::executor::block_on;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use ringcache_engine::{Config, Core, DiskConfig, Engine, File, FileId, Keep, Lookup, UserShare};

use super::load::{Load, Samples, count, spread};
use super::report::Report;

const KEPT_FOLDER: &str = "ringcache-bench-engine";
const WARM_UP: Duration = Duration::from_millis(300);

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

    let reader = Reader { file, share: engine.store().user_share(), block: load.block, blocks };
    let toucher = reader.clone();
    engine.block_on(|core| toucher.touch_each_page(core))?;
    let workers = || spread(load.depth, engine.cores()).enumerate();
    let work = |(core, depth), deadline| {
        let reader = reader.clone();
        block_on(engine.spawn(core, async move |core| reader.run(core, depth, deadline).await))
    };
    // The arena's pages are mapped at their first use.
    load.measure(workers(), |worker, _| work(worker, Instant::now() + WARM_UP))?;
    let measurement = load.measure(workers(), work)?;
    Report::new("engine", load, &measurement)?
        .with("io", engine.io().name())
        .with("direct_io", engine.store().stats().disks.iter().all(|disk| disk.direct_io))
        .print(load, &[])
}

async fn fill(core: &Core, file: &File, size: u64) {
    let store = core.store();
    let bar = crate::progress::bytes("filling", Some(size));
    for (page, offset) in (0..).zip((0..size).step_by(store.page_bytes())) {
        bar.set_position(offset);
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
    share: Arc<UserShare>,
    block: u64,
    blocks: u64,
}

impl Reader {
    async fn run(self, core: Core, depth: usize, deadline: Instant) -> Result<Samples> {
        let samples = Rc::new(RefCell::new(Samples::default()));
        let tasks = (0..depth).map(|_| {
            let (reader, core, samples) = (self.clone(), core.clone(), samples.clone());
            tokio::task::spawn_local(async move {
                let mut now = Instant::now();
                while now < deadline {
                    let offset = fastrand::u64(..reader.blocks) * reader.block;
                    reader.read(&core, offset..offset + reader.block).await?;
                    now = samples.borrow_mut().record(now);
                }
                anyhow::Ok(())
            })
        });
        try_join_all(tasks).await?.into_iter().collect::<Result<()>>()?;
        Ok(samples.take())
    }

    /// Leaves the pages' checksums in memory, as they are in a node that has been running.
    async fn touch_each_page(self, core: Core) -> Result<()> {
        let starts = (0..self.blocks * self.block).step_by(core.store().page_bytes());
        let reads = stream::iter(starts).map(|start| self.read(&core, start..start + 1));
        reads.buffer_unordered(32).try_collect().await
    }

    async fn read(&self, core: &Core, range: Range<u64>) -> Result<()> {
        let (page_bytes, mut offset, end) =
            (core.store().page_bytes() as u64, range.start, range.end);
        while offset < end {
            let (page, start) = (offset / page_bytes, offset % page_bytes);
            let range = start as usize..(start + end - offset).min(page_bytes) as usize;
            let Lookup::Hit(bytes, _) =
                core.read(&self.share, &self.file, page as u32, range).await
            else {
                bail!("page {page} did not come from the disk, which is failing or too slow");
            };
            ensure!(!bytes.is_empty(), "page {page} is short");
            offset += bytes.len() as u64;
        }
        Ok(())
    }
}
