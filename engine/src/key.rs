use xxhash_rust::xxh3::xxh3_64;

/// One version of one file. The bytes under an id must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub [u8; 16]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PageKey {
    pub file: FileId,
    pub page: u32,
}

impl PageKey {
    /// Picks the page's partition, so it is part of the volume format.
    pub fn digest(&self) -> u64 {
        let mut bytes = [0; 20];
        bytes[..16].copy_from_slice(&self.file.0);
        bytes[16..].copy_from_slice(&self.page.to_le_bytes());
        xxh3_64(&bytes)
    }
}
