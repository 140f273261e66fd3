//! Local files for the demo. The I/O is asynchronous so that an interrupt is noticed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::walk::Found;

const PIECE_BYTES: usize = 1 << 20;
const FILES: u32 = 12;

/// Random files that halve in size and add up to `bytes`. Returns `directory`.
pub async fn generate(directory: &Path, bytes: u64) -> Result<PathBuf> {
    fs::create_dir(directory).await?;
    let mut left = bytes;
    for number in 1..=FILES {
        let length = if number == FILES { left } else { left / 2 };
        left -= length;
        let path = directory.join(format!("part-{number:02}"));
        write_random(&path, length)
            .await
            .with_context(|| format!("cannot write {}; try another --dir", path.display()))?;
    }
    Ok(directory.into())
}

async fn write_random(path: &Path, length: u64) -> std::io::Result<()> {
    let mut file = File::create_new(path).await?;
    let mut piece = vec![0; PIECE_BYTES];
    for offset in (0..length).step_by(PIECE_BYTES) {
        piece.truncate((length - offset) as usize);
        fastrand::fill(&mut piece);
        file.write_all(&piece).await?;
    }
    file.flush().await
}

/// What a pass must come to, worked out without the server.
pub async fn digest_directly(directory: &Path, files: &[Found]) -> Result<u128> {
    let mut piece = vec![0; PIECE_BYTES];
    let mut digests = Vec::new();
    for Found { path, length } in files {
        let mut file =
            File::open(directory.join(path.trim_start_matches('/'))).await?.take(*length);
        let mut digest = Xxh3::new();
        while let bytes @ 1.. = file.read(&mut piece).await? {
            digest.update(&piece[..bytes]);
        }
        digests.push(digest.digest128());
    }
    Ok(combine(digests))
}

pub fn combine(file_digests: impl IntoIterator<Item = u128>) -> u128 {
    xxh3_128(&file_digests.into_iter().flat_map(u128::to_le_bytes).collect::<Vec<_>>())
}
