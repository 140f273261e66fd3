mod allocator;
mod cache;
mod golden;
mod volume_file;

use std::path::Path;

use ringcache_engine::{Config, Core, DiskConfig, File, FileId, Keep, Lookup, Tier};

const PAGE: usize = 128 << 10;

fn config(directories: &[&Path]) -> Config {
    let disk = |directory: &&Path| DiskConfig { directory: directory.into(), bytes: 32 << 20 };
    let mut config = Config::new(directories.iter().map(disk).collect());
    (config.page_bytes, config.memory_bytes, config.memory_tier) = (PAGE, 32 << 20, false);
    config
}

fn open(core: &Core, version: u8, path: &str) -> File {
    core.store().open(FileId([version; 16]), path)
}

/// Different in every block of every page of every version.
fn content(file: &File, page: u32, bytes: usize) -> Vec<u8> {
    let block = |number: usize| (file.key(page).digest() + number as u64).to_le_bytes().repeat(512);
    (0..bytes.div_ceil(4096)).map(block).collect::<Vec<_>>().concat()[..bytes].to_vec()
}

async fn put(core: &Core, file: &File, page: u32, bytes: usize, keep: Keep) {
    let mut reservation = core.store().reserve(file, page, bytes, keep).await;
    reservation.copy_from_slice(&content(file, page, bytes));
    core.store().insert(reservation);
}

async fn put_pages(core: &Core, file: &File, pages: std::ops::Range<u32>) {
    for page in pages {
        put(core, file, page, PAGE, Keep::Disk).await;
    }
    core.store().flush().await;
}

/// Reads a whole page, and checks its bytes.
async fn get(core: &Core, file: &File, page: u32) -> Option<Tier> {
    match core.read(&core.store().user_share(), file, page, 0..PAGE).await {
        Lookup::Hit(slice, tier) => {
            assert!(*slice == content(file, page, slice.len()), "wrong bytes in page {page}");
            Some(tier)
        }
        Lookup::Miss(_) => None,
    }
}

async fn hits(core: &Core, file: &File, pages: std::ops::Range<u32>) -> usize {
    let mut hits = 0;
    for page in pages {
        hits += usize::from(get(core, file, page).await.is_some());
    }
    hits
}
