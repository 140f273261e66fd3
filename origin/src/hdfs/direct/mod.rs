//! Replicated blocks that need no token, read from the DataNode's socket straight into the page.
//! `hdfs-native`, which reads all others, copies each byte twice more and checksums in software.

mod pool;
mod socket;
mod transfer;

use std::collections::HashSet;

use parking_lot::Mutex;
use prost::Message;

pub(super) use self::pool::DataNodes;
use super::retry::Failure;
use super::rpc::messages::{BlockReplicas, LocatedBlocks};

/// A file's blocks as they were located once. A DataNode that fails is never tried again.
pub(super) struct Replicas {
    /// In order, and with no gap.
    blocks: Vec<BlockReplicas>,
    failed: Mutex<HashSet<String>>,
}

impl Replicas {
    /// `None` unless the whole file can be read this way.
    pub fn of(located: &LocatedBlocks) -> Option<Self> {
        if located.striping.is_some() {
            return None;
        }
        let decoded = located.encoded_blocks.iter().map(|block| BlockReplicas::decode(&**block));
        let blocks = decoded.collect::<Result<Vec<_>, _>>().ok()?;
        let end = blocks.iter().try_fold(0, |end: u64, next| {
            let usable = next.offset == end && next.token.identifier.is_empty();
            end.checked_add(next.block.bytes?).filter(|_| usable)
        })?;
        (end == located.length).then(|| Self { blocks, failed: Mutex::default() })
    }

    /// The range must lie in the file.
    pub async fn read(
        &self,
        nodes: &DataNodes,
        mut offset: u64,
        mut into: &mut [u8],
    ) -> Result<(), Failure> {
        while !into.is_empty() {
            let located = &self.blocks[self.blocks.partition_point(|it| it.offset <= offset) - 1];
            let within = offset - located.offset;
            let bytes = (located.block.bytes() - within).min(into.len() as u64);
            let part;
            (part, into) = into.split_at_mut(bytes as usize);
            self.read_block(nodes, located, within, part).await?;
            offset += bytes;
        }
        Ok(())
    }

    /// The NameNode lists the nearest replica first.
    async fn read_block(
        &self,
        nodes: &DataNodes,
        located: &BlockReplicas,
        offset: u64,
        into: &mut [u8],
    ) -> Result<(), Failure> {
        for address in located.nodes.iter().map(|node| nodes.address_of(&node.id)) {
            if self.failed.lock().contains(&address) {
                continue;
            }
            let Err(error) = nodes.read(&address, &located.block, offset, into).await else {
                return Ok(());
            };
            tracing::warn!("DataNode {address} did not serve block {}: {error}", located.block.id);
            self.failed.lock().insert(address);
        }
        Err(Failure::no_data_node())
    }
}
