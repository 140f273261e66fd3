//! The objects in the bucket, version 1. This is stored data: a change needs a new version.
//!
//! ```text
//! name     = "/v1/" file version id in hex "/" the page's offset in the file "-" its length
//! object   = (16 KiB of the page, or what is left of it; checksum)…
//! checksum = little-endian XXH3-64 of that block, seeded with XXH3-64(name) + the block's number
//! ```
//!
//! So any run of blocks can be fetched and verified alone, and counts only in its own place.
//!
//! An empty object says that a version was uploaded under a URI. Only purges read these.
//!
//! ```text
//! entry    = "/v1/names" ("/" the low half of XXH3-64(a component of the URI) in hex)… "/" version
//! ```

use std::ops::Range;

use ringcache_origin::OriginPath;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const BLOCK_BYTES: usize = 16 << 10;
const CHECKSUM_BYTES: usize = 8;

/// A key has at most 1,024 bytes. A deeper file is indexed under its ancestor.
const MAX_INDEX_DEPTH: usize = 64;

pub(crate) type Version = [u8; 16];

fn path(name: &str) -> OriginPath {
    OriginPath::parse(name).expect("a plain name")
}

pub(super) fn root_folder() -> OriginPath {
    path("/v1")
}

pub(super) fn version_folder(version: Version) -> OriginPath {
    path(&format!("/v1/{}", hex::encode(version)))
}

/// Holds the entries of a file, or of all files in a tree.
pub(super) fn index_folder(uri: &str) -> OriginPath {
    let names = uri.split('/').filter(|name| !name.is_empty()).take(MAX_INDEX_DEPTH);
    let hashes = names.map(|name| format!("/{:08x}", xxh3_64(name.as_bytes()) as u32));
    path(&hashes.fold("/v1/names".to_owned(), |above, hash| above + &hash))
}

pub(super) fn index_entry(uri: &str, version: Version) -> OriginPath {
    path(&format!("{}/{}", index_folder(uri), hex::encode(version)))
}

pub(super) fn version_of_entry(name: &OriginPath) -> Option<Version> {
    hex::FromHex::from_hex(name.as_str().rsplit('/').next()?).ok()
}

pub(super) fn version_of_page(name: &OriginPath) -> Option<Version> {
    hex::FromHex::from_hex(name.as_str().strip_prefix("/v1/")?.split('/').next()?).ok()
}

/// Where one page of one version is kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Object {
    pub name: OriginPath,
    pub version: Version,
    page_length: usize,
}

impl Object {
    pub fn new(version: [u8; 16], offset: u64, page_length: usize) -> Self {
        let name = path(&format!("{}/{offset}-{page_length}", version_folder(version)));
        Self { name, version, page_length }
    }

    pub fn length(&self) -> usize {
        self.page_length + self.page_length.div_ceil(BLOCK_BYTES) * CHECKSUM_BYTES
    }

    pub fn encode(&self, page: &[u8]) -> Vec<u8> {
        let mut object = Vec::with_capacity(self.length());
        for (number, block) in page.chunks(BLOCK_BYTES).enumerate() {
            object.extend_from_slice(block);
            object.extend_from_slice(&self.checksum(number, block));
        }
        object
    }

    /// The part of the object that holds this part of the page.
    pub fn span(&self, within: &Range<usize>) -> Range<u64> {
        let stride = BLOCK_BYTES + CHECKSUM_BYTES;
        let end = (within.end.div_ceil(BLOCK_BYTES) * stride).min(self.length());
        (within.start / BLOCK_BYTES * stride) as u64..end as u64
    }

    /// Copies `within` out of its span's bytes. False if they are damaged.
    pub fn decode(&self, within: &Range<usize>, fetched: &[u8], into: &mut [u8]) -> bool {
        let span = self.span(within);
        if fetched.len() as u64 != span.end - span.start {
            return false;
        }
        let numbers = within.start / BLOCK_BYTES..;
        numbers.zip(fetched.chunks(BLOCK_BYTES + CHECKSUM_BYTES)).all(|(number, stored)| {
            let (block, checksum) = stored.split_at(stored.len() - CHECKSUM_BYTES);
            let first = number * BLOCK_BYTES;
            let (start, end) = (within.start.max(first), within.end.min(first + block.len()));
            into[start - within.start..end - within.start]
                .copy_from_slice(&block[start - first..end - first]);
            checksum == self.checksum(number, block)
        })
    }

    fn checksum(&self, number: usize, block: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let seed = xxh3_64(self.name.as_str().as_bytes()).wrapping_add(number as u64);
        xxh3_64_with_seed(block, seed).to_le_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &[u8] = include_bytes!("../../../tests/golden/l2-v1.bin");
    const VERSION: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

    fn sample() -> (Object, Vec<u8>) {
        let page: Vec<u8> = (0..BLOCK_BYTES + 100).map(|at| (at % 251) as u8).collect();
        (Object::new(VERSION, 1 << 20, page.len()), page)
    }

    fn read(object: &Object, stored: &[u8], within: Range<usize>) -> Option<Vec<u8>> {
        let (span, mut into) = (object.span(&within), vec![0; within.len()]);
        let fetched = &stored[span.start as usize..stored.len().min(span.end as usize)];
        object.decode(&within, fetched, &mut into).then_some(into)
    }

    #[test]
    fn version_1_is_written_and_read_as_released() {
        let (object, page) = sample();
        assert_eq!(object.name.as_str(), "/v1/000102030405060708090a0b0c0d0e0f/1048576-16484");
        assert!(object.encode(&page) == GOLDEN);
        let edges = [0, 1, BLOCK_BYTES - 1, BLOCK_BYTES, BLOCK_BYTES + 1, page.len()];
        for (start, end) in edges.iter().flat_map(|&start| edges.map(|end| (start, end))) {
            if start < end {
                assert!(read(&object, GOLDEN, start..end).unwrap() == page[start..end]);
            }
        }
    }

    #[test]
    fn a_changed_short_or_misplaced_object_is_refused() {
        let (object, page) = sample();
        let all = 0..page.len();
        for at in [0, BLOCK_BYTES - 1, BLOCK_BYTES, BLOCK_BYTES + 8, GOLDEN.len() - 1] {
            let mut stored = GOLDEN.to_vec();
            stored[at] ^= 1;
            assert_eq!(read(&object, &stored, all.clone()), None, "a flipped bit at {at}");
            assert_eq!(read(&object, &GOLDEN[..at], all.clone()), None, "cut at {at}");
        }
        for other in [Object::new([9; 16], 1 << 20, all.end), Object::new(VERSION, 0, all.end)] {
            assert_eq!(read(&other, GOLDEN, all.clone()), None);
        }
        let twins = Object::new(VERSION, 0, 2 * BLOCK_BYTES);
        let mut swapped = twins.encode(&[7; 2 * BLOCK_BYTES]);
        swapped.rotate_left(BLOCK_BYTES + CHECKSUM_BYTES);
        assert_eq!(read(&twins, &swapped, 0..1), None);
    }
}
