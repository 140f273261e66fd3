//! What tells one content of a file from another.

use std::ops::Range;

use bytes::Bytes;

use crate::{Error, ErrorKind, Links};

/// A growing file's tag is its inode's mark, then its version's, then its length.
const MARK_BYTES: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileVersion {
    /// Changes whenever the content does, and differs between origins. After a rollback HDFS may
    /// give it to another file, so what is stored goes by [`Self::cache_id`].
    pub id: [u8; 16],
    pub length: u64,
    pub hdfs: Option<HdfsVersion>,
    pub uncacheable: Option<Uncacheable>,
    pub links: Links,
}

impl FileVersion {
    /// Pages on disk are keyed by this, so changing it makes every cache start cold.
    pub(crate) fn id_of(names: &[&str], numbers: &[u64]) -> [u8; 16] {
        let mut hash = xxhash_rust::xxh3::Xxh3::new();
        for name in names {
            hash.update(name.as_bytes());
            hash.update(&[0]);
        }
        for number in numbers {
            hash.update(&number.to_le_bytes());
        }
        hash.digest128().to_le_bytes()
    }

    /// What its pages are kept under.
    pub fn cache_id(&self) -> [u8; 16] {
        self.inode().map_or(self.id, |inode| inode.mix(self.id))
    }

    /// Whether pages that were kept under [`Self::id`] since this Unix second are this file's. A
    /// file that got the id through a rollback is younger than they are.
    pub fn owns_pages_since(&self, second: u64) -> bool {
        self.inode().is_some_and(|inode| inode.modified_ms / 1000 <= second)
    }

    pub fn is_being_written(&self) -> bool {
        self.uncacheable == Some(Uncacheable::BeingWritten)
    }

    /// What clients that keep bytes tell contents apart by. The arguments are from its entry.
    /// For a closed file it is the [`Self::cache_id`].
    pub fn tag(&self, file_id: u64, modified_ms: u64) -> [u8; 16] {
        let inode = Inode { id: file_id, modified_ms };
        if self.is_being_written() {
            let mut tag = inode.mix(self.id);
            tag[..MARK_BYTES].copy_from_slice(&self.mark_of(file_id));
            tag[2 * MARK_BYTES..]
                .copy_from_slice(&self.length.to_le_bytes()[..16 - 2 * MARK_BYTES]);
            return tag;
        }
        if self.hdfs.is_some() { inode.mix(self.id) } else { self.id }
    }

    /// The length that the file had, if it got `tag` while it was growing and is no shorter now.
    pub fn length_when_tagged(&self, file_id: u64, tag: [u8; 16]) -> Option<u64> {
        let length = (u128::from_le_bytes(tag) >> (16 * MARK_BYTES)) as u64;
        let is_own = self.hdfs.is_some() && tag.starts_with(&self.mark_of(file_id));
        (is_own && length <= self.length).then_some(length)
    }

    pub(crate) fn inode(&self) -> Option<Inode> {
        self.hdfs.as_ref()?.inode
    }

    fn mark_of(&self, file_id: u64) -> [u8; MARK_BYTES] {
        let hash = Self::id_of(&["inode"], &[file_id]);
        std::array::from_fn(|at| hash[at])
    }

    pub(crate) fn check_range(&self, name: &str, range: &Range<u64>) -> Result<(), Error> {
        let (Range { start, end }, length) = (range, self.length);
        if start <= end && *end <= length {
            return Ok(());
        }
        let message = format!("{name}: bytes {start} to {end} lie past its end at {length}");
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

/// What a client that falls back to HDFS compares to stay on the same version.
/// An empty file has no block: its fields are empty and zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HdfsVersion {
    pub block_pool: String,
    pub last_block_id: u64,
    pub generation_stamp: u64,
    pub located_blocks: LocatedBlocks,
    /// Known for each file that has pages to keep.
    pub inode: Option<Inode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inode {
    pub id: u64,
    pub modified_ms: u64,
}

impl Inode {
    /// Turns an HDFS version's id into its [`FileVersion::cache_id`], and that back into the id.
    pub fn mix(self, id: [u8; 16]) -> [u8; 16] {
        let own = FileVersion::id_of(&[], &[self.id, self.modified_ms]);
        std::array::from_fn(|at| id[at] ^ own[at])
    }
}

/// The NameNode's `LocatedBlocksProto` as it came, with one user's block tokens. Replicas and tokens
/// are no part of a version, so any two are equal.
#[derive(Clone, Default)]
pub struct LocatedBlocks(pub Bytes);

impl PartialEq for LocatedBlocks {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for LocatedBlocks {}

impl std::fmt::Debug for LocatedBlocks {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} bytes", self.0.len())
    }
}

/// Why a readable file's bytes must not be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncacheable {
    /// A local file with a writer, or one that changed within this tick of its clock.
    Changing { inode: u64 },
    /// An HDFS file that is open for writing.
    BeingWritten,
    /// An HDFS file that left its path, or changed, in the middle of the open.
    Unidentified,
}
