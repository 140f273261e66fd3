//! Replicated blocks that need no token, read from the DataNode's socket straight into the page.
//! `hdfs-native`, which reads all others, copies each byte twice more and checksums in software.

mod pool;
mod socket;
mod transfer;

use std::collections::HashSet;

use parking_lot::Mutex;

pub(super) use self::pool::DataNodes;
use super::retry::Failure;
use super::rpc::messages::BlockReplicas;

/// Chooses among the replicas of a file's blocks. A DataNode that fails is never tried again.
#[derive(Default)]
pub(super) struct Replicas {
    failed: Mutex<HashSet<String>>,
}

impl Replicas {
    /// The range must lie in `blocks`, which are in order and have no gap.
    pub async fn read(
        &self,
        nodes: &DataNodes,
        blocks: &[BlockReplicas],
        mut offset: u64,
        mut into: &mut [u8],
    ) -> Result<(), Failure> {
        while !into.is_empty() {
            let located = &blocks[blocks.partition_point(|it| it.offset <= offset) - 1];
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
        for address in located.nodes.iter().map(|node| nodes.address_of(&node.id, node.id.port)) {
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
