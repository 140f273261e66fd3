//! Taking in the millions of files that summaries list. Its time goes to cache misses, so those
//! are made to overlap, and no table grows step by step.

use std::sync::atomic::Ordering::Relaxed;

use super::{Files, RUN, SHARDS, Slot, id_hash, shard_of};
use crate::Prefix;
use crate::format::Record;
use crate::memory::prefetch;

/// Under one hold of a shard's lock, which a hit may be waiting for.
const BATCH: usize = 32;
const FOLDERS_FOR_A_THREAD: usize = 1000;

impl Files {
    /// Makes room for about so many more files.
    pub(crate) fn expect(&self, files: usize) {
        let all = self.expected.fetch_add(files, Relaxed) + files;
        for shard in self.shards.iter().filter(|_| files >= SHARDS * RUN as usize) {
            shard.0.lock().by_id.reserve(all / SHARDS, |it| id_hash(self.id(Slot(it))));
        }
    }

    /// The disks that were being mounted are, and their files are here.
    pub(crate) fn expect_no_more(&self) {
        self.expected.store(0, Relaxed);
    }

    /// A reference for each record's page, as from [`acquire`](Self::acquire).
    pub(crate) fn restore(&self, records: &[&Record]) -> Vec<Option<Slot>> {
        let mut by_shard = vec![Vec::new(); SHARDS];
        for (number, record) in records.iter().enumerate() {
            by_shard[shard_of(record.file.id)].push((number, *record));
        }
        let mut slots = vec![None; records.len()];
        // Threads begin at different shards.
        let first = records.first().map_or(0, |record| shard_of(record.file.id));
        for number in (first..SHARDS).chain(0..first) {
            for batch in by_shard[number].chunks(BATCH) {
                batch.iter().for_each(|(_, record)| prefetch(*record));
                let shard = &mut *self.shards[number].0.lock();
                for (_, Record { file, .. }) in batch {
                    shard.by_id.prefetch(id_hash(file.id));
                    prefetch(&*file.label.folder);
                }
                for (_, Record { file, .. }) in batch {
                    match shard.by_id.candidates(id_hash(file.id)).next() {
                        Some(known) => prefetch(self.record(Slot(known))),
                        None => {
                            file.label.folder.members.lock().recovered.last().map_or((), prefetch)
                        }
                    }
                }
                for (at, Record { file, page, cached_at, .. }) in batch {
                    slots[*at] = self.add_page(shard, file, *page, *cached_at, true);
                }
            }
        }
        slots
    }

    /// Spares each folder's first open the filing of its recovered files.
    pub(crate) fn settle(&self, threads: usize) {
        let folders = Vec::from_iter(self.folders_under(&Prefix::new("")));
        std::thread::scope(|scope| {
            for part in folders.chunks(folders.len().div_ceil(threads).max(FOLDERS_FOR_A_THREAD)) {
                scope.spawn(|| part.iter().for_each(|folder| drop(self.members(folder))));
            }
        });
    }
}
