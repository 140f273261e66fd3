//! An open file. The kernel reads at most 1 MiB ahead, so a sequential reader is read ahead of
//! here too, by as much as it has read so far and at most 8 MiB.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;
use std::sync::Arc;

use fuser::Errno;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use ringcache_client::{Buffer, ByteRange, File};

use crate::namespace::errno;

const BLOCK_BYTES: u64 = 1 << 20;
const MAX_AHEAD_BYTES: u64 = 8 << 20;
/// For all files together. Past it, reads go to the server as they come.
const MAX_BLOCKS: usize = 128;
const BLOCKS_IN_A_HUGE_PAGE: usize = 2;

#[derive(Clone, Default)]
pub struct Buffers(Arc<Mutex<Pool>>);

#[derive(Default)]
struct Pool {
    /// The last one freed is used first, while the processor's cache may still have it.
    free: Vec<Buffer>,
    in_use: usize,
}

impl Buffers {
    fn take(&self) -> Option<Block> {
        let mut pool = self.0.lock();
        if pool.in_use == MAX_BLOCKS {
            return None;
        }
        if pool.free.is_empty() {
            pool.free = Buffer::batch(BLOCKS_IN_A_HUGE_PAGE, BLOCK_BYTES as usize);
        }
        pool.in_use += 1;
        Some(Block { bytes: pool.free.pop(), pool: self.clone() })
    }
}

struct Block {
    /// A read that fails does not give it back.
    bytes: Option<Buffer>,
    pool: Buffers,
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut pool = self.pool.0.lock();
        pool.in_use -= 1;
        pool.free.extend(self.bytes.take());
    }
}

type PendingBlock = Shared<BoxFuture<'static, Option<Arc<Block>>>>;

/// The answer to a read.
pub struct Bytes(Held);

enum Held {
    Blocks(Vec<Option<Arc<Block>>>, Range<u64>),
    Own(Buffer),
}

impl Bytes {
    pub fn parts(&self) -> Vec<IoSlice<'_>> {
        match &self.0 {
            Held::Blocks(blocks, range) => cut(blocks, range.clone()).unwrap_or_default(),
            Held::Own(bytes) => vec![IoSlice::new(bytes)],
        }
    }
}

pub struct Reader {
    file: File,
    buffers: Buffers,
    run: Mutex<Run>,
}

#[derive(Default)]
struct Run {
    /// What has been read without a jump.
    read: Range<u64>,
    /// Consecutive blocks, each with its number.
    blocks: VecDeque<(u64, PendingBlock)>,
}

impl Reader {
    pub fn new(file: File, buffers: Buffers) -> Self {
        Self { file, buffers, run: Mutex::default() }
    }

    pub async fn read(&self, offset: u64, length: u32) -> Result<Bytes, Errno> {
        let end = offset.saturating_add(length.into()).min(self.file.length());
        if offset >= end {
            return Ok(Bytes(Held::Own(Buffer::default())));
        }
        let mut blocks = Vec::new();
        for pending in self.advance(offset..end) {
            blocks.push(pending.await);
        }
        if cut(&blocks, offset..end).is_some() {
            return Ok(Bytes(Held::Blocks(blocks, offset..end)));
        }
        let read = self.file.read_at(offset, end - offset).await;
        read.map(|bytes| Bytes(Held::Own(bytes))).map_err(|error| errno(self.file.path(), &error))
    }

    /// Reads further ahead. Returns the blocks that `range` lies in, if it has them all.
    fn advance(&self, range: Range<u64>) -> Vec<PendingBlock> {
        let mut run = self.run.lock();
        let Run { read, blocks } = &mut *run;
        // Requests that are in flight together come in any order.
        let slack = 2 * (range.end - range.start);
        let wanted = range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES);
        let held = blocks.iter().filter(|(number, _)| wanted.contains(number));
        if range.start.abs_diff(read.end) > slack && held.count() == 0 {
            *run = Run { read: range, blocks: VecDeque::new() };
            return Vec::new();
        }
        read.end = read.end.max(range.end);
        let behind = range.start.saturating_sub(slack.min(BLOCK_BYTES)) / BLOCK_BYTES;
        while blocks.pop_front_if(|(number, _)| *number < behind).is_some() {}
        let ahead = (read.end - read.start).min(MAX_AHEAD_BYTES);
        if ahead >= BLOCK_BYTES {
            let next = blocks.back().map_or(wanted.start, |(last, _)| last + 1);
            let horizon = (read.end + ahead).min(self.file.length()).div_ceil(BLOCK_BYTES);
            blocks.extend((next..horizon).map_while(|it| Some((it, self.begin(it)?))));
        }
        let held = blocks.iter().filter(|(number, _)| wanted.contains(number));
        let held: Vec<_> = held.map(|(_, pending)| pending.clone()).collect();
        if held.len() == wanted.count() { held } else { Vec::new() }
    }

    fn begin(&self, number: u64) -> Option<PendingBlock> {
        let (mut block, file) = (self.buffers.take()?, self.file.clone());
        let range = [ByteRange { offset: number * BLOCK_BYTES, length: BLOCK_BYTES }];
        let read = tokio::spawn(async move {
            block.bytes =
                file.read_ranges(&range, block.bytes.take().unwrap_or_default()).await.ok();
            Arc::new(block)
        });
        Some(read.map(Result::ok).boxed().shared())
    }
}

/// `None` unless the blocks hold all of `range`, which starts in the first.
fn cut(blocks: &[Option<Arc<Block>>], mut range: Range<u64>) -> Option<Vec<IoSlice<'_>>> {
    let mut parts = Vec::new();
    for block in blocks {
        let start = range.start % BLOCK_BYTES;
        let length = (BLOCK_BYTES - start).min(range.end - range.start);
        let part =
            block.as_ref()?.bytes.as_ref()?.get(start as usize..(start + length) as usize)?;
        parts.push(IoSlice::new(part));
        range.start += length;
    }
    range.is_empty().then_some(parts)
}
