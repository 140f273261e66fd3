//! Checking a stopped volume without changing it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::format::{
    EntryAddress, Found, Geometry, PURGES_MAGIC, Purges, SUMMARY_MAGIC, Superblock,
    is_blank_or_sealed,
};
use crate::log::{Partition, RegionScan};
use crate::volume::file::{VOLUME_FILE, lock};
use crate::{BLOCK_BYTES, Error, Files, Folders, checksum};

/// The rest is only counted.
const MAX_LISTED_DAMAGE: usize = 1000;

/// Fills the buffer from an offset of the volume.
type ReadAt<'a> = &'a dyn Fn(&mut [u8], u64) -> io::Result<()>;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    pub offset: u64,
    pub problem: String,
    /// Of the page's file, if it is a page that is damaged.
    pub folder: Option<String>,
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// `None` if both copies are damaged, or the file was resized. Nothing else is checked then.
    pub superblock: Option<Superblock>,
    /// All that a start would index, damaged or not.
    pub pages: u64,
    pub bytes: u64,
    /// Each with the bytes of the files directly in it, largest first.
    pub folders: Vec<(String, u64)>,
    pub damaged_pages: u64,
    /// Superblocks, purge tables and summary blocks.
    pub damaged_structures: u64,
    /// The first thousand.
    pub damage: Vec<Damage>,
}

impl Verification {
    /// Reads every page in a cache directory, telling `progress` the size of each read. It blocks,
    /// and refuses a volume that is in use.
    pub fn with_progress(directory: &Path, progress: impl Fn(u64)) -> Result<Self, Error> {
        let path = directory.join(VOLUME_FILE);
        let metadata = path.metadata().map_err(Error::file("find the volume", &path))?;
        if !metadata.is_file() {
            return Err(Error::NotOurs(path));
        }
        let file = File::open(&path).map_err(Error::file("open", &path))?;
        lock(&file, &path)?;
        // What is checked must be the disk, and not the kernel's copy from an earlier run.
        let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed);
        let read = |buffer: &mut [u8], offset| {
            progress(buffer.len() as u64);
            file.read_exact_at(buffer, offset)
        };
        Self::of(&directory.display().to_string(), metadata.len(), &read)
    }

    /// As [`with_progress`](Self::with_progress), for a volume of `bytes` behind `read`.
    pub fn of(name: &str, bytes: u64, read: ReadAt) -> Result<Self, Error> {
        let mut verifier = Verifier { read, found: Self::default(), buffer: Vec::new() };
        if let Some(superblock) = verifier.check_superblocks(name, bytes)? {
            verifier.check_purge_tables();
            verifier.check_partitions(superblock);
        }
        Ok(verifier.found)
    }

    pub fn is_intact(&self) -> bool {
        self.damage.is_empty()
    }
}

struct Verifier<'a> {
    read: ReadAt<'a>,
    found: Verification,
    buffer: Vec<u8>,
}

impl Verifier<'_> {
    fn check_superblocks(&mut self, name: &str, bytes: u64) -> Result<Option<Superblock>, Error> {
        let offsets = Geometry::superblock_offsets(bytes.max(BLOCK_BYTES as u64));
        let copies = offsets.map(|at| self.load(at, BLOCK_BYTES).unwrap_or_default().to_vec());
        match Superblock::examine([&copies[0], &copies[1]]) {
            Found::Newer { version } => {
                return Err(Error::NewerFormat { name: name.into(), version });
            }
            Found::Valid(superblock) => self.found.superblock = Some(superblock),
            Found::Damaged | Found::Nothing => {}
        }
        for (copy, offset) in copies.iter().zip(offsets) {
            if !matches!(Superblock::examine([copy, &[]]), Found::Valid(_)) {
                self.note(offset, "a superblock is damaged".into(), None);
            }
        }
        let expected = self.found.superblock.map_or(bytes, |it| it.geometry.volume_bytes);
        if expected != bytes {
            let problem = format!("the file has {bytes} bytes, and should have {expected}");
            self.note(bytes.min(expected), problem, None);
            // A start would keep none of it.
            self.found.superblock = None;
        }
        Ok(self.found.superblock)
    }

    fn check_purge_tables(&mut self) {
        for offset in Geometry::purge_table_offsets() {
            if !self
                .load(offset, Purges::BYTES)
                .is_ok_and(|it| is_blank_or_sealed(it, &PURGES_MAGIC))
            {
                self.note(offset, "a purge table is damaged".into(), None);
            }
        }
    }

    fn check_partitions(&mut self, volume: Superblock) {
        let files = Arc::new(Files::default());
        for number in 0..volume.geometry.partitions {
            let regions = 0..volume.geometry.regions;
            let scans =
                regions.map(|region| self.scan(volume, number, region, &files.folders)).collect();
            for (address, record) in
                Partition::<()>::recover(volume, number, scans, files.clone()).pages()
            {
                self.found.pages += 1;
                self.found.bytes += u64::from(address.bytes);
                if let Err(problem) = self.check_page(&address) {
                    let folder = record.file.label.folder().path().to_owned();
                    self.note(
                        address.offset,
                        format!("page {} {problem}", record.page),
                        Some(folder),
                    );
                }
            }
        }
        let usage =
            files.folders_on_disk().into_iter().map(|it| (it.path().into(), it.disk_bytes()));
        self.found.folders = usage.collect();
        self.found.folders.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    }

    fn scan(
        &mut self,
        volume: Superblock,
        partition: u32,
        region: u32,
        folders: &Folders,
    ) -> RegionScan {
        let mut scan = RegionScan::new(volume, partition, region);
        while let Some(wanted) = scan.wanted() {
            let bytes = self.load(wanted.start, (wanted.end - wanted.start) as usize);
            scan.feed(bytes.as_deref().ok(), folders);
            if let Err(error) = bytes {
                self.note(wanted.start, format!("a summary cannot be read: {error}"), None);
                return scan;
            }
        }
        // Past the last good block lie pages, or an earlier volume's leftovers. A block there
        // counts only if it looks like a summary, or is the first of a region that was written.
        let first_header = self.load(volume.geometry.region_start(partition, region), BLOCK_BYTES);
        let written = first_header.is_ok_and(|it| EntryAddress::volume_of(it) == Some(volume.id));
        let certain = scan.summary_blocks().max(written.into());
        for block in 0..(certain + 1).min(volume.geometry.region_blocks() as usize) {
            let offset = volume.geometry.summary_offset(partition, region, block);
            let bytes = self.load(offset, BLOCK_BYTES).unwrap_or_default();
            if (block < certain || bytes.starts_with(&SUMMARY_MAGIC))
                && !is_blank_or_sealed(bytes, &SUMMARY_MAGIC)
            {
                self.note(offset, "a summary block is damaged: its pages are lost".into(), None);
            }
        }
        scan
    }

    fn check_page(&mut self, address: &EntryAddress) -> Result<(), String> {
        let entry = self.load(address.offset, BLOCK_BYTES + address.bytes as usize);
        let entry = entry.map_err(|error| format!("cannot be read: {error}"))?;
        let (header, data) = entry.split_at(BLOCK_BYTES);
        let crcs = address.verify_header(header).ok_or("has a damaged header")?;
        checksum::matches(data, &crcs).then_some(()).ok_or("has damaged data".into())
    }

    fn load(&mut self, offset: u64, bytes: usize) -> io::Result<&[u8]> {
        self.buffer.resize(self.buffer.len().max(bytes), 0);
        (self.read)(&mut self.buffer[..bytes], offset)?;
        Ok(&self.buffer[..bytes])
    }

    fn note(&mut self, offset: u64, problem: String, folder: Option<String>) {
        match folder {
            Some(_) => self.found.damaged_pages += 1,
            None => self.found.damaged_structures += 1,
        }
        if self.found.damage.len() < MAX_LISTED_DAMAGE {
            self.found.damage.push(Damage { offset, problem, folder });
        }
    }
}
