//! Cores that open, move, fill, reclaim and purge the same few files, in seeded interleavings.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crate::cache::{Catalog, DiskLog, Located, Queue, Resident};
use crate::format::{Geometry, Superblock, VolumeId};
use crate::lock::interleave;
use crate::log::Partition;
use crate::{Config, File, FileId, Files, PageRead, Prefix, Scope};

const SEEDS: u64 = 400;
const PAGE_BYTES: usize = 8192;
/// Both of a record's ways to list them.
const PAGES: [u32; 4] = [0, 1, 20, 700];

#[derive(Clone)]
struct Blank;

impl Resident for Blank {
    fn bytes(&self) -> usize {
        PAGE_BYTES
    }

    fn footprint(&self) -> usize {
        PAGE_BYTES
    }

    fn in_use(&self) -> bool {
        false
    }
}

struct Node(Catalog<Blank, ()>);

impl Node {
    fn new() -> Self {
        let files = Arc::new(Files::default());
        let disks = [1, 2].map(|id| {
            let geometry = Geometry::holding(8, PAGE_BYTES as u32);
            let superblock = Superblock::new(VolumeId(id), 1, geometry);
            DiskLog::new(superblock, vec![Partition::empty(superblock, 0, files.clone())])
        });
        Self(Catalog::new(&Config::new(Vec::new()), &[3 * PAGE_BYTES; 2], disks.into(), files))
    }

    fn open(&self, version: u8, path: &str) -> File {
        self.0.open(FileId([version; 16]), self.0.files.folders.label(path))
    }

    fn fill(&self, file: &File) {
        for page in PAGES {
            self.0.insert_in_memory(file, page, Blank, 1, Queue::Probation);
            self.0.enqueue(file, page, PAGE_BYTES, (), Duration::from_secs(1));
            self.write();
        }
    }

    /// As the writers do, with the lock let go during each write.
    fn write(&self) {
        for partition in self.0.disks.iter().map(|disk| &disk.partitions[0]) {
            let poll = || partition.lock().poll(Duration::ZERO);
            while let Some((ticket, _)) = poll() {
                partition.lock().complete(ticket, true);
            }
        }
    }

    /// A hit writes a page from memory to a disk, or brings one from a disk into memory.
    fn hit(&self, file: &File) {
        for page in PAGES {
            match self.0.locate(file, page, &PageRead::from(0..PAGE_BYTES)) {
                Located::Memory { steady, .. } => {
                    steady.into_iter().for_each(|used| self.0.lend(file.key(page), used));
                    self.0.enqueue(file, page, PAGE_BYTES, (), Duration::from_secs(1));
                }
                Located::Disk { disk, handle, .. } => {
                    self.0.disks[disk].partitions[0].lock().release(handle, true);
                    if self.0.on_disk(file.key(page)) {
                        self.0.insert_in_memory(file, page, Blank, 1, Queue::Probation);
                    }
                }
                Located::Nowhere(_) => {}
            }
        }
    }

    fn purge(&self, prefix: &str) {
        let scope = Arc::new(Scope::from(Prefix::new(prefix)));
        let _running = self.0.files.begin_purge(scope.clone());
        self.0.evict_scope(&scope, &mut |_, _| {});
    }

    fn pages_of(&self, file: &File) -> usize {
        self.write();
        let keys = PAGES.map(|page| file.key(page)).into_iter();
        let in_memory = |key| self.0.in_memory(key).is_some() || self.0.front.has(key);
        keys.filter(|key| self.0.on_disk(*key) || in_memory(*key)).count()
    }

    /// The folders' bytes are the disks', and a purge of everything leaves no record behind.
    fn check_books(&self, seed: u64) {
        self.write();
        let on_disks = || self.0.partitions().map(|it| it.usage().bytes).sum::<u64>();
        let in_folders: u64 = self.0.files.folders_on_disk().iter().map(|it| it.disk_bytes()).sum();
        assert_eq!(in_folders, on_disks(), "seed {seed}");
        self.purge("");
        let folders = self.0.files.folders_under(&Prefix::new("")).count();
        assert_eq!((folders, on_disks(), self.0.memory_bytes()), (0, 0, 0), "seed {seed}");
    }
}

#[test]
fn no_fill_or_hit_of_an_open_file_outlasts_its_purge() {
    for seed in 0..SEEDS {
        let node = Node::new();
        let (warm, cold) = (node.open(1, "/t/a/warm"), node.open(2, "/t/b/cold"));
        node.fill(&warm);
        let purge = || {
            node.purge("/t");
            assert_eq!(node.pages_of(&warm) + node.pages_of(&cold), 0, "seed {seed}");
        };
        interleave(seed, &[&purge, &|| node.hit(&warm), &|| node.fill(&cold)]);
        assert_eq!(node.pages_of(&warm) + node.pages_of(&cold), 0, "seed {seed}");
        node.check_books(seed);
    }
}

#[test]
fn no_front_cache_keeps_a_page_after_its_purge() {
    for seed in 0..SEEDS {
        let node = Node::new();
        let hot = node.open(1, "/t/hot");
        node.fill(&hot);
        (0..10).for_each(|_| node.hit(&hot));
        assert!(PAGES.iter().any(|page| node.0.front.has(hot.key(*page))));
        let purge = || {
            node.purge("/t");
            assert_eq!(node.pages_of(&hot), 0, "seed {seed}");
        };
        interleave(seed, &[&purge, &|| node.hit(&hot), &|| node.hit(&hot)]);
        assert_eq!(node.pages_of(&hot), 0, "seed {seed}");
    }
}

#[test]
fn a_file_that_moves_or_is_read_within_a_tree_does_not_slip_past_its_purge() {
    for seed in 0..SEEDS {
        let node = Node::new();
        let file = node.open(1, "/t/z/part");
        node.fill(&file);
        let move_and_read = || node.hit(&node.open(1, "/t/a/part"));
        interleave(seed, &[&|| node.purge("/t"), &move_and_read]);
        assert_eq!(node.pages_of(&file), 0, "seed {seed}");
        node.check_books(seed);
    }
}

#[test]
fn a_purge_leaves_nothing_to_an_open_that_is_dropping_the_same_version() {
    for seed in 0..SEEDS {
        let node = Node::new();
        let old = node.open(1, "/t/part");
        node.fill(&old);
        let purge = || {
            node.purge("/t/part");
            assert_eq!(node.pages_of(&old), 0, "seed {seed}");
        };
        interleave(seed, &[&purge, &|| drop(node.open(2, "/t/part"))]);
        node.check_books(seed);
    }
}

#[test]
fn a_reader_of_an_old_version_does_not_evict_the_new_one() {
    for seed in 0..SEEDS {
        let node = Node::new();
        let (old, new) = (node.open(1, "/t/part"), node.open(2, "/t/part"));
        interleave(seed, &[&|| node.fill(&old), &|| node.fill(&new)]);
        node.open(2, "/t/part");
        assert_eq!([&old, &new].map(|file| node.pages_of(file)), [0, PAGES.len()], "seed {seed}");
        node.check_books(seed);
    }
}

#[test]
fn running_totals_stay_right_beside_moves_and_reclaim() {
    for seed in 0..SEEDS / 4 {
        let (node, total) = (Node::new(), parking_lot::Mutex::new(0));
        let is_first = AtomicBool::new(true);
        let count = || {
            let (from_zero, mut total) = (is_first.swap(false, SeqCst), total.lock());
            node.0.files.folder_changes(from_zero, &mut |_, change| *total += change);
        };
        let churn = |folder: &str| {
            (1..7).for_each(|it| node.fill(&node.open(it, &format!("/{folder}/{}", it % 5))));
        };
        interleave(seed, &[&|| churn("a"), &|| churn("b"), &|| (0..9).for_each(|_| count())]);
        node.write();
        count();
        let on_disks: u64 = node.0.partitions().map(|it| it.usage().bytes).sum();
        assert_eq!(*total.lock(), on_disks as i64, "seed {seed}");
        node.check_books(seed);
    }
}
