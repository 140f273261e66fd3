//! Shares the stripes of erasure-coded files between reads.
//!
//! `hdfs-native` fetches whole stripes, so on its own each 1 MiB page of an RS-6-3 file would
//! cost 6 MiB of traffic and twice that of heap.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

use super::data::Blocks;
use super::retry::Failure;

/// Both limits hold for a whole origin; one stripe is allowed however large.
const FETCHING_BYTES: u64 = 12 << 20;
const KEPT_BYTES: u64 = 24 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct ReaderId(pub u64);

struct Stripe {
    reader: ReaderId,
    range: Range<u64>,
    /// A file's last stripe is shorter, but is padded to this in memory.
    full_bytes: u64,
    /// Each with its offset in the file.
    cells: OnceCell<Vec<(u64, Bytes)>>,
}

pub(super) struct Stripes {
    fetching: Semaphore,
    recent: Mutex<VecDeque<Arc<Stripe>>>,
}

impl Stripes {
    pub fn new() -> Self {
        Self { fetching: Semaphore::new(FETCHING_BYTES as usize), recent: Mutex::default() }
    }

    pub async fn read(
        &self,
        reader: ReaderId,
        blocks: &Blocks,
        stripe_bytes: u64,
        offset: u64,
        into: &mut [u8],
    ) -> Result<(), Failure> {
        let end = offset + into.len() as u64;
        for start in (offset - offset % stripe_bytes..end).step_by(stripe_bytes as usize) {
            let stripe =
                self.entry(reader, start..blocks.length().min(start + stripe_bytes), stripe_bytes);
            for (at, cell) in stripe.cells.get_or_try_init(|| self.fetch(blocks, &stripe)).await? {
                let (from, to) = (offset.max(*at), end.min(at + cell.len() as u64));
                if from < to {
                    into[(from - offset) as usize..(to - offset) as usize]
                        .copy_from_slice(&cell[(from - at) as usize..(to - at) as usize]);
                }
            }
        }
        Ok(())
    }

    pub fn forget(&self, reader: ReaderId) {
        self.recent.lock().retain(|stripe| stripe.reader != reader);
    }

    fn entry(&self, reader: ReaderId, range: Range<u64>, full_bytes: u64) -> Arc<Stripe> {
        let mut recent = self.recent.lock();
        if let Some(stripe) = recent.iter().find(|s| s.reader == reader && s.range == range) {
            return stripe.clone();
        }
        let stripe = Arc::new(Stripe { reader, range, full_bytes, cells: OnceCell::new() });
        recent.push_back(stripe.clone());
        stripe
    }

    async fn fetch(&self, blocks: &Blocks, stripe: &Stripe) -> Result<Vec<(u64, Bytes)>, Failure> {
        let _share = self.fetching.acquire_many(stripe.full_bytes.min(FETCHING_BYTES) as u32).await;
        self.make_room();
        let (start, mut cells) = (stripe.range.start, Vec::new());
        let keep = |at, cell| cells.push((start + at as u64, cell));
        blocks.read(start, (stripe.range.end - start) as usize, keep).await?;
        Ok(cells)
    }

    /// Drops the oldest fetched stripes, and those whose fetch was given up.
    fn make_room(&self) {
        let mut recent = self.recent.lock();
        let fetched = recent.iter().filter(|stripe| stripe.cells.initialized());
        let mut kept: u64 = fetched.map(|stripe| stripe.full_bytes).sum();
        recent.retain(|stripe| {
            if !stripe.cells.initialized() {
                return Arc::strong_count(stripe) > 1;
            }
            let fits = kept <= KEPT_BYTES - FETCHING_BYTES;
            if !fits {
                kept -= stripe.full_bytes;
            }
            fits
        });
    }
}
