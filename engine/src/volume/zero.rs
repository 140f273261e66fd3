//! Overwriting dead space. It is read first, as most of it is zeros already and writes wear a disk.

use std::io;
use std::ops::Range;

use super::Volume;
use crate::BLOCK_BYTES;
use crate::io::{Backend, Part};

/// Half of the arena for copies, so that reclaim goes on meanwhile.
const MAX_PIECE_BYTES: usize = crate::MAX_PAGE_BYTES / 2;

/// Lets one piece begin each time that a core looks at its sockets, however many disks it erases.
#[derive(Default)]
pub(crate) struct Turns(tokio::sync::Mutex<()>);

impl Turns {
    pub async fn wait(&self) {
        let _turn = self.0.lock().await;
        tokio::task::yield_now().await;
    }
}

impl Volume {
    /// Keeps to the share of other writes, in pieces of half their size, as a core compares each.
    pub async fn zero(
        &self,
        backend: &dyn Backend,
        turns: &Turns,
        ranges: &[Range<u64>],
    ) -> io::Result<()> {
        for range in ranges {
            let mut offset = range.start;
            while offset < range.end {
                turns.wait().await;
                let most = (self.scheduler.write_piece_bytes() / 2).min(MAX_PIECE_BYTES);
                let bytes = (range.end - offset).min(most as u64) as usize;
                if !self.reads_as_zeros(backend, offset, bytes).await? {
                    let mut zeros = self.copies.allocate(bytes).await;
                    zeros.fill(0);
                    self.write(backend, offset, vec![Part::whole(zeros)]).await?;
                }
                offset += bytes as u64;
            }
        }
        Ok(())
    }

    async fn reads_as_zeros(
        &self,
        backend: &dyn Backend,
        offset: u64,
        bytes: usize,
    ) -> io::Result<bool> {
        let buffer = self.copies.allocate(bytes).await;
        match self.read_behind(backend, offset, buffer).await {
            Ok(read) => Ok(read.chunks(BLOCK_BYTES).all(|block| block == [0; BLOCK_BYTES])),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(error),
            // A sector that cannot be read can often be written.
            Err(_) => Ok(false),
        }
    }
}
