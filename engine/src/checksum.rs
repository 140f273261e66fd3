//! A CRC32 for each 4 KiB block of a page, and the CRC of any range derived from those.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crc32fast::Hasher;

use crate::BLOCK_BYTES;

pub(crate) fn per_block(data: &[u8]) -> Arc<[u32]> {
    data.chunks(BLOCK_BYTES).map(crc32fast::hash).collect()
}

pub(crate) fn matches(data: &[u8], crcs: &[u32]) -> bool {
    let hash = if data.len() > BLOCK_BYTES { hash_cold_block } else { crc32fast::hash };
    data.chunks(BLOCK_BYTES).map(hash).eq(crcs.iter().copied())
}

/// What a device wrote is in no processor cache, and the hardware's own prefetching stops at each
/// 4 KiB. Asking for the next block while hashing this one saves a quarter of the time.
fn hash_cold_block(block: &[u8]) -> u32 {
    let mut hasher = Hasher::new();
    for piece in block.chunks(BLOCK_BYTES / 4) {
        piece.chunks(64).for_each(|line| prefetch(line.as_ptr().wrapping_add(BLOCK_BYTES)));
        hasher.update(piece);
    }
    hasher.finalize()
}

#[allow(unsafe_code)]
fn prefetch(_address: *const u8) {
    // SAFETY: a prefetch is only a hint, and never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(_address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
}

/// The CRC of `data[range]`, reading only the bytes of the blocks that the range cuts.
pub(crate) fn of_range(data: &[u8], crcs: &[u32], range: Range<usize>) -> u32 {
    let whole = range.start.div_ceil(BLOCK_BYTES)..range.end / BLOCK_BYTES;
    if whole.is_empty() {
        return crc32fast::hash(&data[range]);
    }
    let head = crc32fast::hash(&data[range.start..whole.start * BLOCK_BYTES]);
    let body = crcs[whole.clone()].iter().fold(head, |crc, block| past_one_block(crc) ^ block);
    let mut hasher = Hasher::new_with_initial(body);
    hasher.update(&data[whole.end * BLOCK_BYTES..range.end]);
    hasher.finalize()
}

/// A CRC is linear, so moving it past one block is four table look-ups.
fn past_one_block(crc: u32) -> u32 {
    static TABLES: LazyLock<[[u32; 256]; 4]> = LazyLock::new(|| {
        std::array::from_fn(|position| {
            std::array::from_fn(|byte| {
                let mut hasher = Hasher::new_with_initial((byte as u32) << (8 * position));
                hasher.combine(&Hasher::new_with_initial_len(0, BLOCK_BYTES as u64));
                hasher.finalize()
            })
        })
    });
    let parts = TABLES.iter().zip(crc.to_le_bytes());
    parts.fold(0, |moved, (table, byte)| moved ^ table[usize::from(byte)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_crc_equals_the_direct_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let data: Vec<u8> = (0..5 * BLOCK_BYTES + 17).map(|_| random.u8(..)).collect();
        let crcs = per_block(&data);
        let edges = [0, 1, 4095, 4096, 4097, 8192, 20_000, 5 * BLOCK_BYTES, data.len()];
        for start in edges {
            for end in edges.into_iter().filter(|&end| end >= start) {
                assert_eq!(of_range(&data, &crcs, start..end), crc32fast::hash(&data[start..end]));
            }
        }
    }
}
