//! The blocks of one version of a file, as they were located once. No I/O.

use prost::Message;

use super::retry::Failure;
use super::rpc::messages::{Block, BlockReplicas, LocatedBlock, LocatedBlocks, StripingPolicy};

pub(super) struct Layout {
    /// From the file's start, with no gap. They may end before the version does, or after it.
    pub blocks: Vec<BlockReplicas>,
    /// The same, with the fields that only `hdfs-native` reads.
    encoded_blocks: Vec<Vec<u8>>,
    encoded_striping: Option<Vec<u8>>,
    /// The data in one row of cells, if the file is erasure-coded.
    pub stripe_bytes: Option<u64>,
    /// How much of the version the blocks hold.
    pub covered_bytes: u64,
}

impl Layout {
    /// `length` is the version's.
    pub fn new(located: LocatedBlocks, length: u64) -> Result<Self, Failure> {
        let LocatedBlocks { encoded_blocks: listed, encoded_last, encoded_striping, .. } = located;
        let last = encoded_last.as_deref().map(decode::<LocatedBlock>).transpose()?;
        let growing = last.filter(|_| !located.last_is_complete).map(|last| last.block.id);
        let (mut blocks, mut encoded_blocks, mut end) = (Vec::new(), Vec::new(), 0);
        for mut encoded in listed.into_iter().chain(encoded_last) {
            let mut next: BlockReplicas = decode(&encoded)?;
            if next.offset != end || end >= length {
                continue;
            }
            // The NameNode does not know how much of it has been written.
            if growing == Some(next.block.id) && encoded_striping.is_none() {
                next.block.bytes = Some(length - end);
                // Of a field that comes twice, the later counts.
                encoded.extend(LocatedBlock { block: next.block.clone() }.encode_to_vec());
            }
            end = end.saturating_add(next.block.bytes());
            blocks.push(next);
            encoded_blocks.push(encoded);
        }
        let policy = encoded_striping.as_deref().map(decode::<StripingPolicy>).transpose()?;
        let stripe_bytes = policy.as_ref().and_then(stripe_bytes);
        Ok(Self {
            blocks,
            encoded_blocks,
            encoded_striping,
            stripe_bytes,
            covered_bytes: end.min(length),
        })
    }

    /// Whether DataNodes serve its blocks to a plain request.
    pub fn is_plain(&self) -> bool {
        self.encoded_striping.is_none()
            && self.blocks.iter().all(|it| it.token.identifier.is_empty())
    }

    /// As the `LocatedBlocks` of a closed file that ends where these blocks do.
    pub fn encode(&self) -> Vec<u8> {
        let located = LocatedBlocks {
            length: self.covered_bytes,
            encoded_blocks: self.encoded_blocks.clone(),
            last_is_complete: true,
            encoded_striping: self.encoded_striping.clone(),
            ..Default::default()
        };
        located.encode_to_vec()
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

fn stripe_bytes(policy: &StripingPolicy) -> Option<u64> {
    const BUILT_IN_CELL_BYTES: u32 = 1 << 20;
    let (data_units, cell_bytes) = match (&policy.schema, policy.id) {
        (Some(schema), _) => (schema.data_units, policy.cell_bytes()),
        (None, 1 | 3) => (6, BUILT_IN_CELL_BYTES),
        (None, 2) => (3, BUILT_IN_CELL_BYTES),
        (None, 4) => (2, BUILT_IN_CELL_BYTES),
        (None, 5) => (10, BUILT_IN_CELL_BYTES),
        (None, _) => return None,
    };
    Some(u64::from(data_units) * u64::from(cell_bytes)).filter(|&bytes| bytes > 0)
}
