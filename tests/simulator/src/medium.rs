//! Sectors behind a volatile write cache. Only a single sector is written atomically.

use std::collections::VecDeque;

use fastrand::Rng;

use crate::plan::{chance, pick};

pub const SECTOR_BYTES: usize = 512;

pub struct Medium {
    /// What reads see.
    pub visible: Vec<u8>,
    /// Each write that no sync covers yet, oldest first, with the bytes that it replaced.
    unsynced: VecDeque<(usize, Vec<u8>)>,
    writes: usize,
}

impl Medium {
    pub fn new(bytes: usize) -> Self {
        Self { visible: vec![0; bytes], unsynced: VecDeque::new(), writes: 0 }
    }

    pub fn grow(&mut self, bytes: usize) {
        self.visible.resize(self.visible.len() + bytes, 0);
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let target = &mut self.visible[offset..offset + bytes.len()];
        self.unsynced.push_back((offset, target.to_vec()));
        target.copy_from_slice(bytes);
        self.writes += 1;
    }

    pub fn write_some_sectors(&mut self, offset: usize, bytes: &[u8], random: &mut Rng) {
        for (number, sector) in bytes.chunks(SECTOR_BYTES).enumerate() {
            if random.bool() {
                self.write(offset + number * SECTOR_BYTES, sector);
            }
        }
    }

    /// A sync covers only the writes that had completed when it was submitted.
    pub fn mark(&self) -> usize {
        self.writes
    }

    pub fn sync(&mut self, mark: usize) {
        self.unsynced.drain(..self.unsynced.len().saturating_sub(self.writes - mark));
    }

    /// Each sector keeps any one of the values that it has had since the last sync.
    pub fn lose_power(&mut self, random: &mut Rng) {
        let mut written = Vec::new();
        for (offset, old) in self.unsynced.drain(..).rev() {
            let target = &mut self.visible[offset..offset + old.len()];
            written.push((offset, target.to_vec()));
            target.copy_from_slice(&old);
        }
        let (lost, torn) = (pick(random, [0.05, 0.5, 0.9]), pick(random, [0.0, 0.1, 0.9]));
        for (offset, bytes) in written.into_iter().rev() {
            if chance(random, torn) {
                self.write_some_sectors(offset, &bytes, random);
            } else if !chance(random, lost) {
                self.write(offset, &bytes);
            }
        }
        self.unsynced.clear();
    }
}
