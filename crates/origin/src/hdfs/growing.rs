//! The length of a file that is being written. The NameNode hears of no flush, so as in HDFS's own
//! client the last block's DataNodes are asked.

use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::layout::decode;
use super::retry::Failure;
use super::rpc::call_data_node;
use super::rpc::messages::{BlockReplicas, GetReplicaVisibleLength, LocatedBlocks};
use super::shared::Shared;
use crate::{Entry, ErrorKind, FileVersion, Versions};

const FILES_AT_ONCE: usize = 16;
/// For one DataNode, so that a hung one leaves a listing time for the others.
const TIMEOUT: Duration = Duration::from_secs(3);

impl Shared {
    pub async fn readable(
        &self,
        user: &str,
        version: &FileVersion,
    ) -> Result<FileVersion, Failure> {
        let located_blocks = version.hdfs.clone().unwrap_or_default().located_blocks;
        let blocks: LocatedBlocks = decode(&located_blocks.0)?;
        // An erasure-coded file cannot be flushed: its last group is readable once it is complete.
        let is_open = blocks.under_construction && !blocks.last_is_complete;
        let Some(last) =
            blocks.encoded_last.as_ref().filter(|_| is_open && blocks.encoded_striping.is_none())
        else {
            return Ok(version.clone());
        };
        let length = blocks.length.saturating_add(self.visible_bytes(user, decode(last)?).await?);
        let mut version = self.metadata.describe(&blocks, length)?;
        version.hdfs.get_or_insert_default().located_blocks = located_blocks;
        Ok(version)
    }

    /// Gives those of `entries` that are being written their readable lengths, and returns their
    /// tags. One that `user` cannot read now keeps the NameNode's length, as in HDFS's own listing.
    pub async fn measure(
        &self,
        user: &str,
        entries: &mut [Entry],
        path_of: impl Fn(&Entry) -> String,
    ) -> Versions {
        let turns = &Semaphore::new(FILES_AT_ONCE);
        let mut lookups = Vec::new();
        for entry in entries.iter_mut().filter(|entry| entry.being_written) {
            let path = path_of(entry);
            lookups.push(timeout(self.deadline, async move {
                let _turn = turns.acquire().await;
                let version = self.metadata.locate(user, &path, 1).await.ok()?;
                let version = self.readable(user, &version).await.ok()?;
                entry.length = version.length;
                Some((entry.name.clone(), version.tag(entry.file_id, entry.modified_ms)))
            }));
        }
        join_all(lookups).await.into_iter().flatten().flatten().collect()
    }

    async fn visible_bytes(&self, user: &str, last: BlockReplicas) -> Result<u64, Failure> {
        let mut causes = Vec::new();
        if last.nodes.is_empty() && last.block.bytes() > 0 {
            causes.push("no DataNode has reported it".into());
        }
        let call = GetReplicaVisibleLength { block: last.block };
        for node in &last.nodes {
            let address = self.data_nodes.address_of(&node.id, node.id.rpc_port);
            let reply = timeout(TIMEOUT, call_data_node(&address, user, &last.token, &call)).await;
            match reply.unwrap_or_else(|_| Err(Failure::unavailable("no reply"))) {
                Ok(reply) if reply.length.cast_signed() >= 0 => return Ok(reply.length),
                Ok(_) => causes.push(format!("DataNode {address} awaits its recovery")),
                // The writer has yet to send the block's first packet.
                Err(failure) if failure.kind == ErrorKind::NotFound && call.block.bytes() == 0 => {}
                Err(failure) => causes.push(format!("DataNode {address}: {}", failure.cause)),
            }
        }
        if causes.is_empty() {
            return Ok(0);
        }
        let causes = causes.join("; ");
        Err(Failure::unavailable(format!(
            "it is being written, and its last block's length is unknown: {causes}"
        )))
    }
}
