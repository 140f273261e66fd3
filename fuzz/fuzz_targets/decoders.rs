//! Every structure of a volume, with a good checksum over any content. What decodes must be safe
//! to use, and survive a round trip.
#![no_main]

use ringcache_engine::format::{
    EntryAddress, Found, Purges, Stamp, SummaryBlock, Superblock, VolumeId,
};
use ringcache_engine::{BLOCK_BYTES, FileId, Folders, PageKey, Prefix};

const VOLUME: VolumeId = VolumeId(0);

/// The first `zeros` bytes of the body are the identity that the decoder expects.
fn sealed(magic: &[u8; 8], zeros: usize, content: &[u8], bytes: usize) -> Vec<u8> {
    let mut block = [magic, &vec![0; 4 + zeros][..], content].concat();
    block.resize(bytes, 0);
    let crc = crc32fast::hash(&block[12..]);
    block[8..12].copy_from_slice(&crc.to_le_bytes());
    block
}

fn superblock(block: &[u8], other: &[u8]) {
    let Found::Valid(superblock) = Superblock::examine([block, other]) else { return };
    let geometry = superblock.geometry;
    let last = geometry.summary_offset(geometry.partitions - 1, geometry.regions - 1, 0);
    assert!(last + 2 * BLOCK_BYTES as u64 <= geometry.volume_bytes);
    assert!((1..geometry.volume_bytes).contains(&geometry.capacity_bytes()));
    let mut again = [0; BLOCK_BYTES];
    superblock.encode(&mut again);
    assert_eq!(Superblock::examine([&again, &[]]), Found::Valid(superblock));
}

fn header(block: &[u8], bytes: u32) {
    let key = PageKey { file: FileId([0; 16]), page: 0 };
    let address = EntryAddress { volume: VOLUME, stamp: Stamp(0), key, bytes, offset: 0 };
    let Some(crcs) = address.verify_header(block) else { return };
    assert_eq!(crcs.len(), (bytes as usize).div_ceil(BLOCK_BYTES));
    assert_eq!(EntryAddress { stamp: Stamp(1), ..address }.verify_header(block), None);
    let mut again = [0; BLOCK_BYTES];
    address.encode_header(&crcs, &mut again);
    assert_eq!(address.verify_header(&again), Some(crcs));
}

fn summary(block: &[u8]) {
    let folders = Folders::default();
    let Some(summary) = SummaryBlock::decode(block, VOLUME, 0, &folders) else { return };
    let mut again = vec![0; block.len()];
    summary.encode(VOLUME, 0, &mut again);
    let reread = SummaryBlock::decode(&again, VOLUME, 0, &folders).unwrap();
    let fields = |summary: SummaryBlock| {
        let records = Vec::from(summary.records()).into_iter();
        records.map(|it| (it.file.id, it.file.label, it.cached_at, it.page, it.bytes, it.block))
    };
    assert!(fields(summary).eq(fields(reread)));
}

fn purges(table: &[u8]) {
    let Some(own) = Purges::decode(table, VOLUME) else { return };
    let mut all = Purges::default();
    all.merge(&own);
    let prefix = Prefix::new(&"/new".repeat(500));
    all.add(1, prefix.clone());
    let missed = all.missed_by(&own);
    assert!(missed.contains(&prefix) || missed == [Prefix::new("")], "a new purge went unnoticed");
    let mut again = vec![0; Purges::BYTES];
    all.encode(VOLUME, &mut again);
    let in_range = all.newest() <= Purges::MAX_NUMBER;
    assert_eq!(Purges::decode(&again, VOLUME), in_range.then_some(all));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((kind, content)) = input.split_first() else { return };
    match kind % 5 {
        0 => superblock(&sealed(b"RINGCVOL", 0, content, BLOCK_BYTES), content),
        1 => {
            let bytes = content.first_chunk().copied().map_or(0, u32::from_le_bytes);
            header(&sealed(b"RINGCENT", 44, content, BLOCK_BYTES), bytes);
        }
        2 => summary(&sealed(b"RINGCSUM", 24, content, BLOCK_BYTES)),
        3 => purges(&sealed(b"RINGCPRG", 16, content, Purges::BYTES)),
        _ => {
            superblock(content, content);
            header(content, 1);
            summary(content);
            purges(content);
        }
    }
});
