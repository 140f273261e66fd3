//! The hits and misses of each folder, in a fixed amount of memory.

use lru::LruCache;
use ringcache_protocol::why::{MissedBytes, Reads};
use ringcache_rules::rules::RuleSet;

/// Stands for the folders of a table that have been added up to make room.
pub(super) const OTHER_FOLDERS: &str = "(other)";
/// Clients choose the details, so further ones are counted without theirs.
const MAX_CAUSES: usize = 16;
const FOLDER_BYTES: usize = 128;

pub(super) struct Ledger {
    folders: LruCache<Box<str>, Reads>,
    bytes: usize,
    max_bytes: usize,
    /// Missed bytes whose counts were dropped.
    pub forgotten_bytes: u64,
}

impl Ledger {
    pub fn new(max_bytes: usize) -> Self {
        Self { folders: LruCache::unbounded(), bytes: 0, max_bytes, forgotten_bytes: 0 }
    }

    /// A folder that has not been read for long is added to its table's rest, and that is dropped last.
    pub fn add(&mut self, folder: &str, reads: &Reads, rules: &RuleSet) {
        self.add_unbounded(folder, reads);
        while self.bytes > self.max_bytes
            && let Some((folder, reads)) = self.folders.pop_lru()
        {
            self.bytes -= heap_bytes(&folder, &reads);
            let table = rules.locate(&folder).table;
            if table == &*folder || folder.ends_with(OTHER_FOLDERS) {
                self.forgotten_bytes = self.forgotten_bytes.saturating_add(reads.missed_bytes());
            } else {
                self.add_unbounded(&rest_of(table), &reads);
            }
        }
    }

    pub fn has_merged(&self, table: &str) -> bool {
        self.folders.contains(&*rest_of(table))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Reads)> {
        self.folders.iter().map(|(folder, reads)| (&**folder, reads))
    }

    fn add_unbounded(&mut self, folder: &str, more: &Reads) {
        let known = self.folders.pop_entry(folder);
        self.bytes -= known.as_ref().map_or(0, |(_, reads)| heap_bytes(folder, reads));
        let (folder, mut reads) = known.unwrap_or_else(|| (folder.into(), Reads::default()));
        reads.hit_bytes = reads.hit_bytes.saturating_add(more.hit_bytes);
        for MissedBytes { cause, detail, bytes } in &more.causes {
            let has_room = reads.causes.len() < MAX_CAUSES
                || reads.causes.iter().any(|it| it.detail == *detail);
            reads.add_missed(*cause, if has_room { detail } else { "" }, *bytes);
        }
        reads.causes.shrink_to_fit();
        self.bytes += heap_bytes(&folder, &reads);
        self.folders.put(folder, reads);
    }
}

fn rest_of(table: &str) -> String {
    format!("{}/{OTHER_FOLDERS}", table.trim_end_matches('/'))
}

fn heap_bytes(folder: &str, reads: &Reads) -> usize {
    let causes = reads.causes.iter().map(|it| size_of::<MissedBytes>() + it.detail.len());
    FOLDER_BYTES + folder.len() + causes.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use ringcache_protocol::why::Cause;
    use ringcache_rules::rules::Document;

    use super::*;

    #[test]
    fn a_full_ledger_keeps_each_table_s_sum_and_owns_up_to_what_it_drops() {
        let rules = RuleSet::new(&Document::parse(&b"{}"[..]).unwrap(), |_| None).unwrap();
        let mut ledger = Ledger::new(64 << 10);
        let mut add = |folder: String, number: u32| {
            let mut reads = Reads::default();
            reads.add_missed(Cause::Fallback, &format!("cause_{number}"), 1);
            ledger.add(&folder, &reads, &rules);
            assert!(ledger.bytes <= 64 << 10);
            let counted: u64 = ledger.iter().map(|(_, reads)| reads.missed_bytes()).sum();
            (counted, ledger.forgotten_bytes)
        };
        let last = (0..2000).map(|day| add(format!("/w.db/t/dt={day}"), day)).last();
        assert_eq!(last, Some((2000, 0)));
        let (counted, forgotten) = (0..2000).map(|it| add(format!("/t{it}"), it)).last().unwrap();
        assert!(forgotten > 0 && counted + forgotten == 4000);
    }
}
