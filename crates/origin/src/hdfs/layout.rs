//! The blocks of one version of a file, as they were located once. No I/O.

use std::ops::Range;

use prost::Message;

use super::parity::{Code, Codec};
use super::retry::Failure;
use super::rpc::messages::{
    Block, BlockReplicas, DataNodeId, LocatedBlock, LocatedBlocks, StripingPolicy, Token,
};

pub(super) struct Layout {
    /// From the file's start, with no gap. They may end before the version does, or after it.
    groups: Vec<BlockReplicas>,
    pub striping: Option<Striping>,
    /// How much of the version the blocks hold.
    pub covered_bytes: u64,
}

/// An erasure-coded group is a block for each unit. Cells go to the data units in turn.
#[derive(Clone, Copy)]
pub(super) struct Striping {
    pub code: Code,
    cell_bytes: u64,
}

/// A block of the file. A replicated one is a group's only unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Unit {
    pub group: usize,
    pub index: usize,
}

/// Where a range of the file begins.
pub(super) struct Extent {
    pub unit: Unit,
    /// All that the unit has of the range.
    pub within: Range<u64>,
    /// How much of that comes before the range goes on in another unit.
    pub bytes: u64,
}

impl Layout {
    /// `length` is the version's.
    pub fn new(located: LocatedBlocks, length: u64) -> Result<Self, Failure> {
        let LocatedBlocks { encoded_blocks, encoded_last, encoded_striping, .. } = located;
        let last = encoded_last.as_deref().map(decode::<LocatedBlock>).transpose()?;
        let growing = last.filter(|_| !located.last_is_complete).map(|last| last.block.id);
        let (mut groups, mut end) = (Vec::new(), 0);
        for encoded in encoded_blocks.into_iter().chain(encoded_last) {
            let mut next: BlockReplicas = decode(&encoded)?;
            if next.offset != end || end >= length {
                continue;
            }
            // The NameNode does not know how much of it has been written.
            if growing == Some(next.block.id) && encoded_striping.is_none() {
                next.block.bytes = Some(length - end);
            }
            end = end.saturating_add(next.block.bytes());
            groups.push(next);
        }
        let striping = encoded_striping.map(|it| Striping::of(&decode(&it)?)).transpose()?;
        Ok(Self { groups, striping, covered_bytes: end.min(length) })
    }

    /// `range` must begin in the blocks.
    pub fn extent(&self, range: &Range<u64>) -> Extent {
        let group = self.groups.partition_point(|it| it.offset <= range.start) - 1;
        let BlockReplicas { offset, block, .. } = &self.groups[group];
        let (start, end) = (range.start - offset, block.bytes().min(range.end - offset));
        let Some(striping @ Striping { code, cell_bytes }) = self.striping else {
            return Extent {
                unit: Unit { group, index: 0 },
                within: start..end,
                bytes: end - start,
            };
        };
        let index = (start / cell_bytes % code.data_units as u64) as usize;
        Extent {
            unit: Unit { group, index },
            within: striping.share_of(index, start)..striping.share_of(index, end),
            bytes: (cell_bytes - start % cell_bytes).min(end - start),
        }
    }

    pub fn block(&self, Unit { group, index }: Unit) -> Block {
        let whole = &self.groups[group].block;
        let bytes = self.striping.map_or(whole.bytes(), |it| it.share_of(index, whole.bytes()));
        Block { id: whole.id.wrapping_add(index as u64), bytes: Some(bytes), ..whole.clone() }
    }

    /// The NameNode lists the nearest first.
    pub fn replicas(&self, unit: Unit) -> impl Iterator<Item = (&DataNodeId, &Token)> {
        let group = &self.groups[unit.group];
        group.nodes.iter().enumerate().filter_map(move |(at, node)| {
            let holds_it =
                || group.indices().get(at).is_some_and(|&it| unit.index == usize::from(it));
            match self.striping {
                None => Some((&node.id, &group.token)),
                Some(_) => {
                    holds_it().then(|| (&node.id, group.tokens.get(at).unwrap_or(&group.token)))
                }
            }
        })
    }
}

impl Striping {
    fn of(policy: &StripingPolicy) -> Result<Self, Failure> {
        const BUILT_IN_CELL_BYTES: u32 = 1 << 20;
        let (codec, data_units, parity_units) = match (&policy.schema, policy.id) {
            (Some(it), _) => (it.codec.as_str(), it.data_units as usize, it.parity_units as usize),
            (None, 1) => ("rs", 6, 3),
            (None, 2) => ("rs", 3, 2),
            (None, 3) => ("rs-legacy", 6, 3),
            (None, 4) => ("xor", 2, 1),
            (None, 5) => ("rs", 10, 4),
            (None, _) => ("", 0, 0),
        };
        let cell_bytes = policy.cell_bytes.unwrap_or(BUILT_IN_CELL_BYTES).into();
        if data_units == 0 || data_units + parity_units > Code::MAX_UNITS || cell_bytes == 0 {
            let cause = format!("erasure-coding policy {} is not known", policy.id);
            return Err(Failure::new(crate::ErrorKind::Unsupported, cause));
        }
        Ok(Self { code: Code { codec: Codec::named(codec), data_units, parity_units }, cell_bytes })
    }

    /// How many of a group's first `bytes` lie in a unit. Parity is as long as the first.
    fn share_of(self, index: usize, bytes: u64) -> u64 {
        let Self { code, cell_bytes } = self;
        let index = if index < code.data_units { index as u64 } else { 0 };
        let stripe_bytes = cell_bytes * code.data_units as u64;
        let in_last = (bytes % stripe_bytes).saturating_sub(index * cell_bytes).min(cell_bytes);
        bytes / stripe_bytes * cell_bytes + in_last
    }
}

impl LocatedBlocks {
    /// An empty file's is all empty and zero.
    pub fn last_block(&self) -> Result<Block, Failure> {
        Ok(decode::<LocatedBlock>(self.encoded_last.as_deref().unwrap_or_default())?.block)
    }

    /// Whether these have the last block of `earlier` in the same place, as after an append. A
    /// concat can move a block to another place.
    pub fn grew_from(&self, earlier: &Self) -> bool {
        let place = |encoded: &Vec<u8>| {
            decode::<BlockReplicas>(encoded).ok().map(|it| (it.block.pool, it.block.id, it.offset))
        };
        let Some(last) = earlier.encoded_last.as_ref().and_then(place) else { return false };
        self.encoded_blocks.iter().chain(&self.encoded_last).filter_map(place).any(|it| it == last)
    }
}

pub(super) fn decode<M: Message + Default>(encoded: &[u8]) -> Result<M, Failure> {
    M::decode(encoded).map_err(|error| {
        Failure::unavailable(format!("the NameNode's reply is malformed: {error}"))
    })
}
