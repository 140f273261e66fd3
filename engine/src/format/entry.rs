use std::sync::Arc;

use bytes::{Buf, BufMut};

use super::{Magic, VolumeId, seal, unseal};
use crate::{BLOCK_BYTES, PageKey};

const MAGIC: Magic = *b"RINGCENT";

/// Names one use of a region: the boot's epoch, then a count. Later is larger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(pub u64);

impl Stamp {
    pub fn first_of(epoch: u32) -> Self {
        Self(u64::from(epoch) << 32)
    }
}

/// Where the index believes a page to be, and so what the header there must say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryAddress {
    pub volume: VolumeId,
    pub stamp: Stamp,
    pub key: PageKey,
    pub bytes: u32,
    /// Of the header.
    pub offset: u64,
}

impl EntryAddress {
    /// The blocks that an entry with this much data takes, header included.
    pub fn blocks_for(bytes: u32) -> u32 {
        1 + bytes.div_ceil(BLOCK_BYTES as u32)
    }

    /// The same in bytes.
    pub fn room_for(bytes: u32) -> u64 {
        u64::from(Self::blocks_for(bytes)) * BLOCK_BYTES as u64
    }

    pub fn data_offset(&self) -> u64 {
        self.offset + BLOCK_BYTES as u64
    }

    pub fn encode_header(&self, crcs: &[u32], block: &mut [u8]) {
        seal(block, &MAGIC, |out| {
            out.put_slice(&self.identity());
            crcs.iter().for_each(|&crc| out.put_u32_le(crc));
        });
    }

    /// The data's checksums, if `block` is the intact header of exactly this entry.
    pub fn verify_header(&self, block: &[u8]) -> Option<Arc<[u32]>> {
        let mut crcs = unseal(block, &MAGIC)?.strip_prefix(&self.identity())?;
        (1..Self::blocks_for(self.bytes)).map(|_| crcs.try_get_u32_le().ok()).collect()
    }

    /// The volume that wrote `block`, if it is an intact header.
    pub(crate) fn volume_of(block: &[u8]) -> Option<VolumeId> {
        unseal(block, &MAGIC)?.try_get_u128_le().ok().map(VolumeId)
    }

    fn identity(&self) -> [u8; 48] {
        let mut identity = [0; 48];
        let mut out = &mut identity[..];
        out.put_u128_le(self.volume.0);
        out.put_u64_le(self.stamp.0);
        out.put_slice(&self.key.file.0);
        out.put_u32_le(self.key.page);
        out.put_u32_le(self.bytes);
        identity
    }
}
