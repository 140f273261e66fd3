//! Memory hits in the engine, on one core and on two. Each hit's bytes are copied out once.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ringcache_engine::{Config, Core, Engine, File, FileId, Keep, Lookup, Tier, UserShare};

const FILES: u128 = 16;
const PAGES: u32 = 16;
const PAGE_BYTES: usize = 1 << 20;
const RUN: Duration = Duration::from_millis(500);
const ROUNDS: usize = 9;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut config = Config::new(Vec::new());
    (config.cores, config.pin, config.page_bytes) = (2, true, PAGE_BYTES);
    let engine = tokio::task::spawn_blocking(move || Engine::open(&config)).await??;
    let files: Arc<[File]> = engine.spawn(0, fill).await.into();
    let user = engine.store().user_share();
    println!("| Read | One core, hits a second | Two, over one (range) |\n|---|---|---|");
    for bytes in [4 << 10, 128 << 10, PAGE_BYTES] {
        let run = |core| {
            let (files, user) = (files.clone(), user.clone());
            engine.spawn(core, async move |core| hits_a_second(&core, &user, &files, bytes).await)
        };
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            let one = run(round % 2).await?;
            let (first, second) = tokio::try_join!(run(0), run(1))?;
            rounds.push(((first + second) / one, one));
        }
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((gain, one), least, most) = (rounds[ROUNDS / 2], rounds[0].0, rounds[ROUNDS - 1].0);
        println!("| {} KiB | {one:.0} | {gain:.2} ({least:.2}–{most:.2}) |", bytes >> 10);
    }
    Ok(())
}

async fn fill(core: Core) -> Vec<File> {
    let store = core.store();
    let open = |number: u128| store.open(FileId(number.to_le_bytes()), &format!("/t/{number}"));
    let files: Vec<_> = (0..FILES).map(open).collect();
    for file in &files {
        for page in 0..PAGES {
            let mut room = store.reserve(file, page, PAGE_BYTES, Keep::Memory).await;
            room.fill(1);
            store.insert(room);
        }
    }
    files
}

/// Both cores read the same pages, as the same user.
async fn hits_a_second(
    core: &Core,
    user: &Arc<UserShare>,
    files: &[File],
    bytes: usize,
) -> Result<f64> {
    let (began, mut random, mut hits) = (Instant::now(), fastrand::Rng::new(), 0_u32);
    let mut copy = vec![0; bytes];
    while !hits.is_multiple_of(64) || began.elapsed() < RUN {
        let (file, page) = (&files[random.usize(..files.len())], random.u32(..PAGES));
        let start = random.usize(..PAGE_BYTES / bytes) * bytes;
        match core.read(user, file, page, start..start + bytes).await {
            Lookup::Hit(found, Tier::Memory) => black_box(&mut copy).copy_from_slice(&found),
            _ => bail!("a page was not in memory"),
        }
        hits += 1;
    }
    Ok(f64::from(hits) / began.elapsed().as_secs_f64())
}
