//! Random reads from foyer's disk tier, with the figures of `ringcache bench engine`.
//!
//! `foyer-load FILE DATA_BYTES ENTRY_BYTES BLOCK_BYTES DEPTH SECONDS` fills FILE with whatever it
//! lacks, then loads random entries. Each counts as BLOCK_BYTES: foyer cannot read part of one.

use std::error::Error;
use std::time::{Duration, Instant};

use foyer::{
    BlockEngineConfig, DeviceBuilder, FileDeviceBuilder, HybridCache, HybridCacheBuilder,
    HybridCachePolicy, Load, PsyncIoEngineConfig,
};
use rustix::time::{ClockId, clock_gettime};
use tokio::task::JoinSet;

type Cache = HybridCache<u64, Vec<u8>>;
type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const MIB: usize = 1 << 20;
/// foyer drops inserts that outrun its flushers.
const WAIT_EVERY_BYTES: usize = 16 * MIB;
const FILL_ROUNDS: usize = 4;

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [file, data_bytes, entry_bytes, block_bytes, depth, seconds] = &args[..] else {
        return Err("usage: FILE DATA_BYTES ENTRY_BYTES BLOCK_BYTES DEPTH SECONDS".into());
    };
    let entry_bytes: usize = entry_bytes.parse()?;
    let entries = data_bytes.parse::<usize>()? / entry_bytes;
    // An entry's header makes it one block longer.
    let cache = open(file, entries * (entry_bytes + 4096) / 8 * 9 + 512 * MIB).await?;
    fill(&cache, entries as u64, entry_bytes).await?;

    let (began, cpu_before) = (Instant::now(), cpu_seconds());
    let deadline = began + Duration::from_secs_f64(seconds.parse()?);
    let readers: JoinSet<_> =
        (0..depth.parse()?).map(|_: usize| read(cache.clone(), entries as u64, deadline)).collect();
    let ops = readers.join_all().await.into_iter().sum::<Result<u64>>()?;
    let (seconds, cpu) = (began.elapsed().as_secs_f64(), cpu_seconds() - cpu_before);
    let bytes = ops * block_bytes.parse::<u64>()?;
    println!(r#"{{"bytes": {bytes}, "seconds": {seconds}, "cpu_seconds": {cpu}}}"#);
    Ok(cache.close().await?)
}

async fn open(file: &str, capacity: usize) -> Result<Cache> {
    let device = FileDeviceBuilder::new(file).with_capacity(capacity).with_direct(true).build()?;
    let engine = BlockEngineConfig::new(device)
        .with_block_size(64 * MIB)
        .with_flushers(2)
        .with_buffer_pool_size(128 * MIB)
        .with_submit_queue_size_threshold(128 * MIB);
    let builder = HybridCacheBuilder::new()
        .with_policy(HybridCachePolicy::WriteOnInsertion)
        .memory(16 * MIB)
        .with_weighter(|_, value: &Vec<u8>| value.len())
        .storage()
        .with_io_engine_config(PsyncIoEngineConfig::new())
        .with_engine_config(engine);
    Ok(builder.build().await?)
}

async fn fill(cache: &Cache, entries: u64, entry_bytes: usize) -> Result<()> {
    for _ in 0..FILL_ROUNDS {
        let missing: Vec<_> =
            (0..entries).filter(|key| !cache.storage().may_contains(key)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        for batch in missing.chunks(WAIT_EVERY_BYTES / entry_bytes) {
            for &key in batch {
                let mut value = vec![0; entry_bytes];
                fastrand::Rng::with_seed(key).fill(&mut value);
                cache.insert(key, value);
            }
            cache.storage().wait().await;
        }
    }
    Err("foyer keeps dropping entries of the fill".into())
}

async fn read(cache: Cache, entries: u64, deadline: Instant) -> Result<u64> {
    let mut ops = 0;
    while Instant::now() < deadline {
        let key = fastrand::u64(..entries);
        let Load::Entry { .. } = cache.storage().load(&key).await? else {
            return Err(format!("entry {key} did not come from the disk").into());
        };
        ops += 1;
    }
    Ok(ops)
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
