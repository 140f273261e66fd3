use std::ops::Range;

use super::region::EntryId;
use crate::format::{EntryAddress, SummaryBlock};

pub enum Command<F> {
    Write {
        to: EntryAddress,
        fill: F,
    },
    /// Read and verify the page at `from`, then write it.
    Copy {
        from: EntryAddress,
        to: EntryAddress,
    },
    /// Write these blocks at these offsets; `None` is a block of zeros.
    Summaries(Vec<(u64, Option<SummaryBlock>)>),
    /// See to it that these bytes of the volume are zeros.
    Zero(Vec<Range<u64>>),
}

impl<F> Command<F> {
    pub fn written_bytes(&self) -> u64 {
        let blocks = match self {
            Self::Write { to, .. } | Self::Copy { to, .. } => {
                EntryAddress::blocks_for(to.bytes) as usize
            }
            Self::Summaries(blocks) => blocks.len(),
            // Most are zeros already, and a purge must not use up the budget for new pages.
            Self::Zero(_) => 0,
        };
        (blocks * crate::BLOCK_BYTES) as u64
    }
}

/// Comes with a command, and goes back to [`Partition::complete`](super::Partition::complete).
#[must_use]
pub struct Ticket(pub(super) Task);

pub(super) enum Task {
    Write { entry: EntryId, fill_number: u64 },
    Copy { from: EntryId, to: EntryId },
    Summaries,
    Scrub,
}
