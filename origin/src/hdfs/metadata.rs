//! What the NameNode knows of files, in the origin's terms. Paths here are absolute in HDFS.

use super::direct::Replicas;
use super::retry::Failure;
use super::rpc::NameNodes;
use super::rpc::messages::{
    DIRECTORY_TYPE, FileStatus, GetBlockLocations, GetFileInfo, GetListing, LocatedBlocks,
    StripingPolicy,
};
use crate::origin::LISTING_ENTRIES;
use crate::{Entry, EntryKind, ErrorKind, FileVersion, HdfsVersion, Listing, Versions};

pub(super) struct Metadata {
    pub name_nodes: NameNodes,
    /// Part of every version id.
    pub origin_uri: String,
}

/// A closed, unencrypted file.
pub(super) struct Content {
    pub version: FileVersion,
    /// The data in one row of cells, if the file is erasure-coded.
    pub stripe_bytes: Option<u64>,
}

impl Metadata {
    /// Checks that `user` may read the file.
    pub async fn content(&self, user: &str, path: &str) -> Result<Content, Failure> {
        let call = GetBlockLocations { path: path.into(), offset: 0, length: 10 * (128 << 20) };
        let encoded = self.name_nodes.call(user, &call).await?.blocks.ok_or_else(missing)?;
        let mut content = self.describe(decode(&encoded)?)?;
        content.version.hdfs.get_or_insert_default().located_blocks.0 = encoded.into();
        Ok(content)
    }

    /// As [`content`](Self::content), with the blocks of that very version if they can be read
    /// directly.
    pub async fn replicas(
        &self,
        user: &str,
        path: &str,
        length: u64,
    ) -> Result<(Content, Option<Replicas>), Failure> {
        let call = GetBlockLocations { path: path.into(), offset: 0, length };
        let blocks = self.name_nodes.call(user, &call).await?.blocks.ok_or_else(missing)?;
        let blocks = decode(&blocks)?;
        let replicas = Replicas::of(&blocks);
        Ok((self.describe(blocks)?, replicas))
    }

    /// The file's inode id and version at one instant. Checks no read permission.
    pub async fn identify(&self, user: &str, path: &str) -> Result<(u64, FileVersion), Failure> {
        // Unlike getLocatedFileInfo, which gives the same, a listing works on Hadoop 2.
        let call = GetListing { path: path.into(), after: Vec::new(), with_blocks: true };
        let listing = self.name_nodes.call(user, &call).await?.listing.ok_or_else(missing)?;
        match listing.entries.into_iter().find(|entry| entry.name.is_empty()) {
            Some(FileStatus { file_id, blocks: Some(blocks), .. }) => {
                Ok((file_id.unwrap_or(0), self.describe(blocks)?.version))
            }
            _ => Err(Failure::new(ErrorKind::IsDirectory, "is a directory")),
        }
    }

    pub async fn status(&self, user: &str, path: &str) -> Result<Entry, Failure> {
        let reply = self.name_nodes.call(user, &GetFileInfo { path: path.into() }).await?;
        reply.status.map(entry).ok_or_else(missing)
    }

    /// Versions come only `with_blocks`, which costs the NameNode more and makes pages shorter.
    pub async fn list(
        &self,
        user: &str,
        path: &str,
        after: &str,
        with_blocks: bool,
    ) -> Result<(Listing, Versions), Failure> {
        let call = GetListing { path: path.into(), after: after.into(), with_blocks };
        let listing = self.name_nodes.call(user, &call).await?.listing.ok_or_else(missing)?;
        if listing.entries.first().is_some_and(|first| first.name.is_empty()) {
            return Err(Failure::new(ErrorKind::NotDirectory, "not a directory"));
        }
        let more = listing.remaining > 0 || listing.entries.len() > LISTING_ENTRIES;
        let (mut entries, mut versions) = (Vec::new(), Versions::new());
        for mut status in listing.entries.into_iter().take(LISTING_ENTRIES) {
            let content = status.blocks.take().and_then(|blocks| self.describe(blocks).ok());
            let entry = entry(status);
            versions.extend(content.map(|content| (entry.name.clone(), content.version.id)));
            entries.push(entry);
        }
        Ok((Listing { entries, more }, versions))
    }

    fn describe(&self, blocks: LocatedBlocks) -> Result<Content, Failure> {
        if blocks.encryption.is_some() {
            let cause = "files in encryption zones are not served: read it from HDFS directly";
            return Err(Failure::new(ErrorKind::Unsupported, cause));
        }
        if blocks.under_construction {
            let cause = "it is still being written: wait until it is closed, or read it from \
                         HDFS directly";
            return Err(Failure::new(ErrorKind::BeingWritten, cause));
        }
        let last = blocks.last.map(|last| last.block).unwrap_or_default();
        let id = FileVersion::id_of(
            &[&self.origin_uri, &last.pool],
            &[last.id, last.generation_stamp, blocks.length],
        );
        let hdfs = Some(HdfsVersion {
            block_pool: last.pool,
            last_block_id: last.id,
            generation_stamp: last.generation_stamp,
            located_blocks: Default::default(),
        });
        Ok(Content {
            version: FileVersion { id, length: blocks.length, hdfs, uncacheable: None },
            stripe_bytes: blocks.striping.as_ref().and_then(stripe_bytes),
        })
    }
}

fn decode(encoded: &[u8]) -> Result<LocatedBlocks, Failure> {
    prost::Message::decode(encoded).map_err(|_| Failure::unavailable("its reply is malformed"))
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

fn entry(status: FileStatus) -> Entry {
    let is_directory = status.file_type == DIRECTORY_TYPE;
    Entry {
        name: String::from_utf8_lossy(&status.name).into(),
        kind: if is_directory { EntryKind::Directory } else { EntryKind::File },
        length: status.length,
        modified_ms: status.modified_ms,
        // Higher bits flag ACLs, encryption and erasure coding.
        mode: (status.permission.bits & 0o1777) as u16,
        file_id: status.file_id(),
        owner: status.owner,
        group: status.group,
    }
}

fn missing() -> Failure {
    Failure::new(ErrorKind::NotFound, "no such file or directory")
}
