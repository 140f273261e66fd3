//! Memory hits in the engine, on one core and on two. Each hit's bytes are copied out once,
//! and the same copies without the engine show what the machine's memory allows.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ringcache_engine::{
    Config, Core, DiskConfig, Engine, File, FileId, Keep, Lookup, Slice, Tier, UserShare,
};

const FILES: u128 = 16;
const PAGES: u32 = 16;
const PAGE_BYTES: usize = 1 << 20;
const RUN: Duration = Duration::from_millis(500);
const ROUNDS: usize = 9;
/// Some processors copy several times slower to an address that is just past such a boundary.
const ALIGNMENT: usize = 4 << 10;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let work = tempfile::tempdir_in("target")?;
    let mut config =
        Config::new(vec![DiskConfig { directory: work.path().into(), bytes: 512 << 20 }]);
    (config.cores, config.pin, config.page_bytes) = (2, true, PAGE_BYTES);
    let engine = tokio::task::spawn_blocking(move || Engine::open(&config)).await??;
    let files: Arc<[File]> = engine.spawn(0, fill).await.into();
    let user = engine.store().user_share();
    println!("| Read | One core, hits a second | Two, over one (range) | The copies alone |");
    println!("|---|---|---|---|");
    for bytes in [4 << 10, 128 << 10, PAGE_BYTES] {
        let run = |core, looks_up| {
            let (files, user) = (files.clone(), user.clone());
            engine.spawn(core, async move |core| rate(&core, &user, &files, bytes, looks_up).await)
        };
        let mut rounds = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            for (rounds, looks_up) in rounds.iter_mut().zip([true, false]) {
                let one = run(round % 2, looks_up).await?;
                let (first, second) = tokio::try_join!(run(0, looks_up), run(1, looks_up))?;
                rounds.push(((first + second) / one, one));
            }
        }
        rounds.iter_mut().for_each(|it| it.sort_by(|a, b| a.0.total_cmp(&b.0)));
        let [hits, copies] = rounds.map(|it| {
            let ((gain, one), least, most) = (it[ROUNDS / 2], it[0].0, it[ROUNDS - 1].0);
            (one, format!("{gain:.2} ({least:.2}–{most:.2})"))
        });
        println!("| {} KiB | {:.0} | {} | {} |", bytes >> 10, hits.0, hits.1, copies.1);
    }
    Ok(())
}

async fn fill(core: Core) -> Vec<File> {
    let store = core.store();
    let open = |number: u128| store.open(FileId(number.to_le_bytes()), &format!("/t/{number}"));
    let files: Vec<_> = (0..FILES).map(open).collect();
    for file in &files {
        for page in 0..PAGES {
            let mut room = store.reserve(file, page, PAGE_BYTES, Keep::Disk).await;
            room.fill(1);
            store.insert(room);
        }
    }
    store.flush().await;
    files
}

/// Reads a second. Both cores read the same pages, as the same user.
async fn rate(
    core: &Core,
    user: &Arc<UserShare>,
    files: &[File],
    bytes: usize,
    looks_up: bool,
) -> Result<f64> {
    let hit = async |number: usize, range: Range<usize>| -> Result<Slice> {
        let (file, page) = (&files[number / PAGES as usize], number as u32 % PAGES);
        match core.read(user, file, page, range).await {
            Lookup::Hit(found, Tier::Memory) => Ok(found),
            _ => bail!("a page was not in memory"),
        }
    };
    let mut pages = Vec::new();
    for number in 0..files.len() * PAGES as usize {
        pages.push(hit(number, 0..PAGE_BYTES).await?);
    }
    let mut room = vec![0_u8; bytes + ALIGNMENT];
    let skipped = room.as_ptr().align_offset(ALIGNMENT);
    let copy = &mut room[skipped..][..bytes];

    let (began, mut random, mut reads) = (Instant::now(), fastrand::Rng::new(), 0_u32);
    while !reads.is_multiple_of(64) || began.elapsed() < RUN {
        let (number, start) =
            (random.usize(..pages.len()), random.usize(..PAGE_BYTES / bytes) * bytes);
        let (to, range) = (black_box(&mut *copy), start..start + bytes);
        match looks_up {
            true => to.copy_from_slice(&hit(number, range).await?),
            false => to.copy_from_slice(&pages[number][range]),
        }
        reads += 1;
    }
    Ok(f64::from(reads) / began.elapsed().as_secs_f64())
}
