//! Sparse volumes whose summaries list made-up files. Their pages' own bytes are holes.

use std::fs;
use std::mem::replace;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ringcache_engine::format::{
    EntryAddress, Geometry, Record, Stamp, SummaryBlock, Superblock, VolumeId,
};
use ringcache_engine::{BLOCK_BYTES, DiskConfig, File, FileId, Folders, VOLUME_FILE};
use xxhash_rust::xxh3::xxh3_128;

pub const DATABASES: u64 = 10;
const TABLES: u64 = 100;
const FILES_PER_FOLDER: u64 = 100;
const DISKS: u64 = 8;
const ENTRY_BYTES: u32 = BLOCK_BYTES as u32;
/// A header and one block, and a share of the summaries and spare regions.
const DISK_BYTES_PER_ENTRY: u64 = 10 << 10;
/// On each disk, for the files that are really read.
const FREE_BYTES: u64 = 256 << 20;

/// Puts `files` files under `top_uri`, with `pages` pages between them.
pub fn make(work: &Path, top_uri: &str, files: u64, pages: u64) -> Result<Vec<DiskConfig>> {
    let bytes = pages * DISK_BYTES_PER_ENTRY / DISKS + FREE_BYTES;
    let disk = |number| DiskConfig { directory: work.join(format!("disk{number}")), bytes };
    let disks: Vec<_> = (0..DISKS).map(disk).collect();
    let mut volumes = disks.iter().map(Volume::create).collect::<Result<Vec<_>>>()?;
    let (folders, cached_at) = (Folders::default(), std::time::UNIX_EPOCH.elapsed()?.as_secs());
    for number in 0..files {
        let (table, day) = (number * TABLES / files, number / FILES_PER_FOLDER);
        let database = table * DATABASES / TABLES;
        let path = format!("{top_uri}/db{database}/table{table}/day={day}/part-{number}.parquet");
        let file = File::new(FileId(xxh3_128(path.as_bytes()).to_le_bytes()), folders.label(&path));
        for page in 0..((number + 1) * pages / files - number * pages / files) as u32 {
            let (file, cached_at) = (file.clone(), cached_at as u32);
            let record = Record { file, cached_at, page, bytes: ENTRY_BYTES, block: 0 };
            volumes[fastrand::usize(..DISKS as usize)].add(record)?;
        }
    }
    volumes.into_iter().try_for_each(Volume::finish)?;
    Ok(disks)
}

struct Volume {
    file: fs::File,
    superblock: Superblock,
    heads: Vec<Head>,
}

/// Where a partition's next entry goes.
struct Head {
    region: u32,
    block: u32,
    summary_blocks: u32,
    summary: SummaryBlock,
}

impl Head {
    fn of(region: u32) -> Self {
        let summary = SummaryBlock::new(Stamp(Stamp::first_of(1).0 + u64::from(region)));
        Self { region, block: 0, summary_blocks: 0, summary }
    }
}

impl Volume {
    fn create(disk: &DiskConfig) -> Result<Self> {
        let geometry = Geometry::plan(disk.volume_bytes(), 1 << 20).context("no geometry")?;
        // As after a clean stop, or the first purge would find that the pages are holes.
        let id = VolumeId(fastrand::u128(..));
        let superblock = Superblock { trusted_from: 1, ..Superblock::new(id, 1, geometry) };
        fs::create_dir(&disk.directory)?;
        let file = fs::File::create(disk.directory.join(VOLUME_FILE))?;
        let mut block = [0; BLOCK_BYTES];
        superblock.encode(&mut block);
        for offset in Geometry::superblock_offsets(geometry.volume_bytes) {
            file.write_all_at(&block, offset)?;
        }
        Ok(Self {
            file,
            superblock,
            heads: (0..geometry.partitions).map(|_| Head::of(0)).collect(),
        })
    }

    fn add(&mut self, record: Record) -> Result<()> {
        let geometry = self.superblock.geometry;
        let partition = geometry.partition_of(record.file.key(record.page).digest());
        let (head, blocks) = (&self.heads[partition], EntryAddress::blocks_for(record.bytes));
        if head.block + blocks + head.summary_blocks + 2 > geometry.region_blocks() {
            let next = Head::of(head.region + 1);
            ensure!(next.region + 2 < geometry.regions, "the volume is full");
            self.write_summary(partition)?;
            self.heads[partition] = next;
        } else if head.summary.bytes_with(record.file.label.folder()) > BLOCK_BYTES {
            self.write_summary(partition)?;
        }
        let head = &mut self.heads[partition];
        head.summary.push(Record { block: head.block as u16, ..record });
        head.block += blocks;
        Ok(())
    }

    fn write_summary(&mut self, partition: usize) -> Result<()> {
        let (Superblock { id, geometry, .. }, head) = (self.superblock, &mut self.heads[partition]);
        let offset =
            geometry.summary_offset(partition as u32, head.region, head.summary_blocks as usize);
        let (next, mut block) = (SummaryBlock::new(head.summary.stamp), [0; BLOCK_BYTES]);
        replace(&mut head.summary, next).encode(id, offset, &mut block);
        head.summary_blocks += 1;
        Ok(self.file.write_all_at(&block, offset)?)
    }

    fn finish(mut self) -> Result<()> {
        (0..self.heads.len()).try_for_each(|partition| self.write_summary(partition))?;
        Ok(self.file.sync_all()?)
    }
}
