//! Memory hits in the engine, on one core and on two.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use ringcache_engine::{Config, Core, Engine, File, FileId, Keep, Lookup, Tier, UserShare};

const FILES: u128 = 64;
const PAGES: u32 = 16;
const PAGE_BYTES: usize = 128 << 10;
const READ_BYTES: usize = 4 << 10;
const RUN: Duration = Duration::from_millis(500);
const ROUNDS: usize = 9;
const MIN_GAIN: f64 = 1.8;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut config = Config::new(Vec::new());
    (config.cores, config.pin, config.page_bytes) = (2, true, PAGE_BYTES);
    let engine = tokio::task::spawn_blocking(move || Engine::open(&config)).await??;
    let files: Arc<[File]> = engine.spawn(0, fill).await.into();
    let user = engine.store().user_share();
    let run = |core| {
        let (files, user) = (files.clone(), user.clone());
        engine.spawn(core, async move |core| hits_a_second(&core, &user, &files).await)
    };
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let one = run(round % 2).await?;
        let (first, second) = tokio::try_join!(run(0), run(1))?;
        rounds.push(((first + second) / one, one));
    }
    rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
    let ((gain, one), least, most) = (rounds[ROUNDS / 2], rounds[0].0, rounds[ROUNDS - 1].0);
    println!("one core: {one:.0} hits a second; two: {gain:.2} times that ({least:.2}–{most:.2})");
    ensure!(gain >= MIN_GAIN, "two cores should give {MIN_GAIN} times one");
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
async fn hits_a_second(core: &Core, user: &Arc<UserShare>, files: &[File]) -> Result<f64> {
    let (began, mut random, mut hits) = (Instant::now(), fastrand::Rng::new(), 0_u32);
    while !hits.is_multiple_of(1024) || began.elapsed() < RUN {
        let (file, page) = (&files[random.usize(..files.len())], random.u32(..PAGES));
        let start = random.usize(..PAGE_BYTES / READ_BYTES) * READ_BYTES;
        match core.read(user, file, page, start..start + READ_BYTES).await {
            Lookup::Hit(_, Tier::Memory) => hits += 1,
            _ => bail!("a page was not in memory"),
        }
    }
    Ok(f64::from(hits) / began.elapsed().as_secs_f64())
}
