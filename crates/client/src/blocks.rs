//! Where an HDFS file's blocks lie in it, as far as an open has located them.

use bytes::Bytes;
use prost::Message;

/// Of Hadoop's `LocatedBlocksProto`.
#[derive(Message)]
pub struct Blocks {
    #[prost(message, repeated, tag = "2")]
    first: Vec<LocatedBlock>,
    #[prost(message, optional, tag = "4")]
    last: Option<LocatedBlock>,
}

#[derive(Message, PartialEq)]
struct LocatedBlock {
    #[prost(message, required, tag = "1")]
    block: Block,
    #[prost(uint64, required, tag = "2")]
    offset: u64,
}

#[derive(Message, PartialEq)]
struct Block {
    #[prost(string, required, tag = "1")]
    pool: String,
    #[prost(uint64, required, tag = "2")]
    id: u64,
}

impl Blocks {
    /// None, if they are malformed.
    pub fn parse(located_blocks: Bytes) -> Self {
        Self::decode(located_blocks).unwrap_or_default()
    }

    /// Whether both are of one file, and not of two that had the same path.
    pub fn begin_like(&self, earlier: &Self) -> bool {
        self.all().next().is_some_and(|first| Some(first) == earlier.all().next())
    }

    /// Whether some place holds another block than it did.
    pub fn replace_any_of(&self, earlier: &Self) -> bool {
        self.all().any(|new| earlier.all().any(|old| old.offset == new.offset && old != new))
    }

    pub(crate) fn keep_last_of(&self, earlier: &Self) -> bool {
        self.all().any(|block| Some(block) == earlier.last.as_ref())
    }

    fn all(&self) -> impl Iterator<Item = &LocatedBlock> {
        self.first.iter().chain(&self.last)
    }
}
