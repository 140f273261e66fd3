//! Caches a page, restarts the engine, and reads a few of its bytes back from disk.
//!
//! `cargo run -p ringcache-engine --example cache_a_page`

use ringcache_engine::{Config, DiskConfig, Engine, FileId, Keep, Lookup};

/// Derive it from whatever changes with the file's content.
const VERSION: FileId = FileId([7; 16]);
const PATH: &str = "/greetings/hello.txt";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let disk = DiskConfig { directory: directory.path().into(), bytes: 64 << 20 };
    let config = Config::new(vec![disk]);

    Engine::open(&config)?.block_on(async |core| {
        let text = b"hello, ringcache";
        let file = core.store().open(VERSION, PATH);
        let mut page = core.store().reserve(&file, 0, text.len(), Keep::Disk).await;
        page.copy_from_slice(text);
        core.store().insert(page);
    });

    let (bytes, tier) = Engine::open(&config)?.block_on(async |core| {
        let file = core.store().open(VERSION, PATH);
        match core.read(&core.store().user_share(), &file, 0, 7..16).await {
            Lookup::Hit(bytes, tier) => Ok((bytes.to_vec(), tier)),
            Lookup::Miss(_) => Err("the page did not survive the restart"),
        }
    })?;
    println!("{:?} from {tier:?}", String::from_utf8(bytes)?);
    Ok(())
}
