//! What the NameNode knows of files, in the origin's terms. Paths here are absolute in HDFS.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::inodes::Inodes;
use super::layout::decode;
use super::retry::Failure;
use super::rpc::NameNodes;
use super::rpc::messages::{
    DIRECTORY_TYPE, FileStatus, GetBlockLocations, GetFileInfo, GetListing, GetLocatedFileInfo,
    LocatedBlocks,
};
use super::settings::Settings;
use crate::left_out::LeftOut;
use crate::origin::LISTING_ENTRIES;
use crate::{
    Entry, EntryKind, ErrorKind, FileVersion, HdfsVersion, Inode, Listing, Uncacheable, Versions,
};

const DEFAULT_BLOCK_BYTES: u64 = 128 << 20;
/// As HDFS's own client.
const PREFETCHED_BLOCKS: u64 = 10;

pub(super) struct Metadata {
    pub name_nodes: Arc<NameNodes>,
    /// Part of every version id.
    pub origin_uri: String,
    /// How much of a file an open locates.
    prefetch_bytes: u64,
    inodes: Inodes,
    is_hadoop_2: AtomicBool,
}

impl Metadata {
    pub fn new(name_nodes: Arc<NameNodes>, origin_uri: String, settings: &Settings) -> Self {
        let setting = |key| settings.get(key).and_then(parse_bytes).unwrap_or(0);
        let block_bytes = setting("dfs.blocksize").max(DEFAULT_BLOCK_BYTES);
        let prefetch_bytes = setting("dfs.client.read.prefetch.size")
            .max(block_bytes.saturating_mul(PREFETCHED_BLOCKS));
        // The NameNode takes it as signed.
        let prefetch_bytes = prefetch_bytes.min(i64::MAX as u64);
        Self {
            name_nodes,
            origin_uri,
            prefetch_bytes,
            inodes: Inodes::default(),
            is_hadoop_2: false.into(),
        }
    }

    /// The version for an open, with its first blocks. Checks that `user` may read the file.
    pub async fn version(&self, user: &str, path: &str) -> Result<FileVersion, Failure> {
        let mut version = self.locate(user, path, self.prefetch_bytes).await?;
        if version.length > 0 && version.uncacheable.is_none() {
            let inode = self.inode(user, path, version.id).await?;
            version.hdfs.get_or_insert_default().inode = inode;
            version.uncacheable = inode.is_none().then_some(Uncacheable::Unidentified);
        }
        Ok(version)
    }

    /// The version, with its last block and those under its first `bytes`, but with no inode.
    /// Checks that `user` may read the file.
    pub async fn locate(&self, user: &str, path: &str, bytes: u64) -> Result<FileVersion, Failure> {
        let call = GetBlockLocations { path: path.into(), offset: 0, length: bytes };
        let encoded = self.name_nodes.call(user, &call).await?.blocks.ok_or_else(missing)?;
        let blocks: LocatedBlocks = decode(&encoded)?;
        let mut length = blocks.length;
        // A file may be closed once its last block's length is settled, before any replica reports it.
        if !blocks.under_construction && !blocks.last_is_complete {
            length = length.saturating_add(blocks.last_block()?.bytes());
        }
        let mut version = self.describe(&blocks, length)?;
        version.hdfs.get_or_insert_default().located_blocks.0 = encoded.into();
        Ok(version)
    }

    /// `None` if the path has another version by now.
    async fn inode(&self, user: &str, path: &str, id: [u8; 16]) -> Result<Option<Inode>, Failure> {
        if let Some(known) = self.inodes.get(id, self.name_nodes.up_since()) {
            return Ok(Some(known));
        }
        let asked = Instant::now();
        let status = match self.located_status(user, path).await {
            Err(failure) if failure.kind != ErrorKind::Unavailable => return Ok(None),
            status => status?,
        };
        let inode = Inode { id: status.file_id(), modified_ms: status.modified_ms };
        let is_same = self.version_in(&status).is_some_and(|found| found.id == id);
        Ok(is_same.then(|| self.inodes.insert(id, inode, asked)))
    }

    pub async fn status(&self, user: &str, path: &str) -> Result<Entry, Failure> {
        self.located_status(user, path).await.map(entry)
    }

    /// Checks no read permission.
    async fn located_status(&self, user: &str, path: &str) -> Result<FileStatus, Failure> {
        if !self.is_hadoop_2.load(Relaxed) {
            match self.name_nodes.call(user, &GetLocatedFileInfo { path: path.into() }).await {
                // Among these is a method that the NameNode does not know.
                Err(failure) if failure.kind == ErrorKind::Misconfigured => {}
                reply => return reply?.status.ok_or_else(missing),
            }
        }
        let reply = self.name_nodes.call(user, &GetFileInfo { path: path.into() }).await?;
        self.is_hadoop_2.store(true, Relaxed);
        let status = reply.status.ok_or_else(missing)?;
        if status.file_type == DIRECTORY_TYPE {
            return Ok(status);
        }
        let call = GetListing { path: path.into(), after: Vec::new(), with_blocks: true };
        let listing = self.name_nodes.call(user, &call).await?.listing.ok_or_else(missing)?;
        listing.entries.into_iter().find(|entry| entry.name.is_empty()).ok_or_else(missing)
    }

    /// A file that is being written has the NameNode's length, and no version.
    pub async fn list(
        &self,
        user: &str,
        path: &str,
        after: &str,
    ) -> Result<(Listing, Versions), Failure> {
        let (mut entries, mut versions) = (Vec::new(), Versions::new());
        let (mut left_out, mut after, mut more) = (LeftOut::of(path.into()), after.into(), true);
        while more && entries.is_empty() {
            // Only its blocks tell that a file is being written.
            let call = GetListing { path: path.into(), after, with_blocks: true };
            let listing = self.name_nodes.call(user, &call).await?.listing.ok_or_else(missing)?;
            if listing.entries.first().is_some_and(|first| first.name.is_empty()) {
                return Err(Failure::new(ErrorKind::NotDirectory, "not a directory"));
            }
            more = listing.entries.len() > LISTING_ENTRIES
                || (listing.remaining > 0 && !listing.entries.is_empty());
            after = call.after;
            for status in listing.entries.into_iter().take(LISTING_ENTRIES) {
                after.clone_from(&status.name);
                if status.name.contains(&0) || str::from_utf8(&status.name).is_err() {
                    let name = String::from_utf8_lossy(&status.name);
                    left_out.add(name, "its name has a NUL byte, or is not UTF-8");
                    continue;
                }
                let version = self.version_in(&status).filter(|it| !it.is_being_written());
                let entry = entry(status);
                let tag = version.map(|it| it.tag(entry.file_id, entry.modified_ms));
                versions.extend(tag.map(|tag| (entry.name.clone(), tag)));
                entries.push(entry);
            }
        }
        Ok((Listing { entries, more, left_out: left_out.reports }, versions))
    }

    fn version_in(&self, status: &FileStatus) -> Option<FileVersion> {
        self.describe(status.blocks.as_ref()?, status.length).ok()
    }

    pub fn describe(&self, blocks: &LocatedBlocks, length: u64) -> Result<FileVersion, Failure> {
        if blocks.encryption.is_some() {
            let cause = "files in encryption zones are not served: read it from HDFS directly";
            return Err(Failure::new(ErrorKind::Unsupported, cause));
        }
        let last = blocks.last_block()?;
        let mut numbers = vec![last.id, last.generation_stamp, length];
        // An open file never has the id of a closed one.
        numbers.extend(blocks.under_construction.then_some(1));
        let id = FileVersion::id_of(&[&self.origin_uri, &last.pool], &numbers);
        let hdfs = Some(HdfsVersion {
            block_pool: last.pool,
            last_block_id: last.id,
            generation_stamp: last.generation_stamp,
            ..Default::default()
        });
        let uncacheable = blocks.under_construction.then_some(Uncacheable::BeingWritten);
        Ok(FileVersion { id, length, hdfs, uncacheable, links: Default::default() })
    }
}

/// A size as Hadoop writes it: `134217728` or `128m`.
fn parse_bytes(text: &str) -> Option<u64> {
    let unit = "kmgtpe".find(text.chars().last()?.to_ascii_lowercase());
    let digits = if unit.is_some() { &text[..text.len() - 1] } else { text };
    digits.parse::<u64>().ok()?.checked_mul(1 << unit.map_or(0, |unit| 10 * (unit + 1)))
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
        being_written: status.blocks.is_some_and(|blocks| blocks.under_construction),
    }
}

fn missing() -> Failure {
    Failure::new(ErrorKind::NotFound, "no such file or directory")
}
