//! Opening a stream's file again, after a reconnect or on another member. An HDFS stream goes on
//! through an append, so a file that has only grown will do.

use prost::Message;
use ringcache_protocol::Opened;

use crate::connection::Lease;
use crate::{Client, Code, OpenOptions, Result};

/// Of Hadoop's `LocatedBlocksProto`.
#[derive(Message)]
struct LocatedBlocks {
    #[prost(message, repeated, tag = "2")]
    blocks: Vec<LocatedBlock>,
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

impl Client {
    /// A handle whose file begins with the version that `first` opened.
    pub(crate) async fn resume(
        &self,
        path: &str,
        options: OpenOptions,
        first: &Opened,
    ) -> Result<Lease> {
        let changed = match self.lease(path, options.version(first.version)).await {
            Err(error) if error.code() == Some(Code::FileChanged) && first.hdfs.is_some() => error,
            outcome => return outcome,
        };
        let lease = self.lease(path, OpenOptions { version: None, ..options }).await?;
        if has_grown(first, &lease.opened) { Ok(lease) } else { Err(changed) }
    }
}

/// Whether the last block of `before` is still in its place.
fn has_grown(before: &Opened, now: &Opened) -> bool {
    let [old, new] = [before, now]
        .map(|it| LocatedBlocks::decode(it.located_blocks.clone()).unwrap_or_default());
    // A closed file of the same length and another version has been rewritten.
    let is_longer =
        now.length > before.length || now.length == before.length && !(before.cached && now.cached);
    is_longer && new.blocks.iter().chain(&new.last).any(|block| Some(block) == old.last.as_ref())
}
