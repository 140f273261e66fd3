//! The Rust reader of `benches/reliability/cluster.py`: `checked-load SERVERS DIRECTORY` reads the
//! cache's copies of that directory's files at random, and ends at the first failed or wrong read.
//! It prints each read's length and milliseconds.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ringcache_client::Client;

const MAX_READ_BYTES: usize = 128 << 10;
const READS_PER_OPEN: usize = 20;
const PAUSE: Duration = Duration::from_millis(20);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let mut argument = || args.next().context("usage: checked-load SERVERS DIRECTORY");
    let client = Client::connect(&argument()?).await?;
    let copies = std::fs::read_dir(argument()?)?.collect::<Result<Vec<_>, _>>()?;
    loop {
        let copy = fastrand::choice(&copies).context("the directory is empty")?;
        let (content, mut began) = (std::fs::read(copy.path())?, Instant::now());
        let file = client.open(&format!("/data/{}", copy.file_name().display())).await?;
        for _ in 0..READS_PER_OPEN {
            let length = fastrand::usize(1..MAX_READ_BYTES);
            let offset = fastrand::usize(..content.len() - length);
            let read = file.read_at(offset as u64, length as u64).await?;
            ensure!(*read == content[offset..][..length], "wrong bytes in {}", file.path());
            println!("{length} {}", began.elapsed().as_millis());
            tokio::time::sleep(PAUSE).await;
            began = Instant::now();
        }
    }
}
