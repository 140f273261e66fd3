//! Random requests, as a server would make them, each checked against the model.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use ringcache_engine::{
    BLOCK_BYTES, Core, DiskStats, File, Keep, Lookup, PageKey, Prefix, Tier, UserShare,
};
use tokio::time::{sleep, timeout};

use crate::files::VersionId;
use crate::plan::{DEADLINE, FaultLevel, chance, pick};
use crate::purges::Disks;
use crate::trace::Event;
use crate::world::{World, disk_number};

/// Far beyond any deadline, stall or outage.
const TIMEOUT: Duration = Duration::from_secs(120);
/// A read waits for its turn, for memory for the header, and for the disk: a deadline each.
const LONGEST_READ: Duration = DEADLINE.saturating_mul(3);

pub async fn must_end<T>(what: &str, request: impl Future<Output = T>) -> T {
    timeout(TIMEOUT, request).await.unwrap_or_else(|_| panic!("no reply: {what} never ended"))
}

pub struct Client {
    world: Rc<World>,
    core: Core,
    user: Arc<UserShare>,
    random: Rng,
}

impl Client {
    pub fn new(world: &Rc<World>, core: &Core) -> Self {
        let random = world.random.borrow_mut().fork();
        Self { world: world.clone(), core: core.clone(), user: core.store().user_share(), random }
    }

    pub async fn run(mut self, requests: usize) {
        let (world, mix) = (self.world.clone(), self.world.plan.mix);
        // A handle outlives renames and overwrites of its file.
        let mut handle = None;
        for _ in 0..requests {
            if chance(&mut self.random, mix.overwrite) {
                let version = world.files.borrow_mut().overwrite(&mut self.random);
                world.trace.note(Event::Overwrite, [version.0 as u64]);
                self.open(version);
            } else if chance(&mut self.random, mix.rename) {
                let version = world.files.borrow_mut().rename(&mut self.random);
                world.trace.note(Event::Rename, [version.0 as u64]);
                self.open(version);
            } else if chance(&mut self.random, mix.purge) {
                let prefix = world.files.borrow().random_prefix(&mut self.random);
                self.purge(&prefix).await;
            } else if chance(&mut self.random, mix.flush) {
                must_end("a flush", self.core.store().flush()).await;
                world.trace.note(Event::Flush, []);
            } else if chance(&mut self.random, mix.idle) {
                sleep(Duration::from_millis(self.random.u64(..2500))).await;
            } else {
                let (version, file) =
                    handle.take().filter(|_| self.random.bool()).unwrap_or_else(|| {
                        let version = world.files.borrow().choose(&mut self.random);
                        (version, self.open(version))
                    });
                self.read_some_page(version, &file).await;
                handle = Some((version, file));
            }
        }
    }

    pub fn open(&self, version: VersionId) -> File {
        self.core.store().open(version.file_id(), self.world.files.borrow().path(version))
    }

    pub async fn insert(&self, version: VersionId, file: &File, page: u32, keep: Keep) {
        let (store, content) =
            (self.core.store(), self.world.files.borrow().content(version, page));
        let mut room = store.reserve(file, page, content.len(), keep).await;
        room.copy_from_slice(content);
        // A fill through a file that was open during a purge must not undo it.
        if !self.world.purges.borrow().forbids(file.key(page)) || !store.is_purged(file) {
            self.world.purges.borrow_mut().insert(file.key(page));
        }
        self.world.trace.note(Event::Insert, [version.0 as u64, page.into(), keep as u64]);
        store.insert(room);
        if keep == Keep::Disk && self.world.chance(0.1) {
            self.world.trace.note(Event::Hold, []);
            store.hold(file, page, content.len());
        }
    }

    pub async fn read(
        &self,
        version: VersionId,
        file: &File,
        page: u32,
        range: Range<usize>,
    ) -> Lookup {
        let purged = self.world.purges.borrow().forbids(file.key(page));
        let read = self.core.read(&self.user, file, page, range.clone());
        let lookup =
            timeout(LONGEST_READ, read).await.expect("no reply: a read outlived its deadlines");
        let event = match &lookup {
            Lookup::Miss(_) => Event::Miss,
            Lookup::Hit(slice, tier) => {
                let content = self.world.files.borrow().content(version, page);
                let right = &content[range.start.min(content.len())..range.end.min(content.len())];
                let what = || format!("{range:?} of page {page} of {version:?}, from {tier:?}");
                assert!(**slice == *right, "wrong bytes: {}", what());
                assert!(slice.crc32() == crc32fast::hash(right), "wrong CRC: {}", what());
                assert!(!purged, "purged page served: {}", what());
                if *tier == Tier::Disk { Event::DiskHit } else { Event::MemoryHit }
            }
        };
        self.world.trace.note(event, [version.0 as u64, page.into(), range.start as u64]);
        lookup
    }

    pub async fn purge(&self, prefix: &str) {
        let (world, store) = (&self.world, self.core.store());
        let purge = {
            let files = world.files.borrow();
            let versions = files.wholly_under(prefix);
            let keys = versions.iter().flat_map(|&version| files.keys_of(version));
            world.purges.borrow_mut().begin(keys, world.disks.len())
        };
        let versions = Vec::from_iter(world.files.borrow().ever_under(prefix));
        let versions = versions.iter().map(|it| Prefix::of_version(it.file_id()).as_str().into());
        world.tables.borrow_mut().asked.extend(versions.chain([prefix.into()]));
        let (before, changes) = (store.stats().disks, world.disk_changes.get());
        let purged = must_end("a purge", self.core.purge(Prefix::new(prefix))).await;
        let after = store.stats().disks;
        let is_settled = changes == world.disk_changes.get() && !world.is_changing_disks();
        let recorded_on = in_service_throughout(&before, &after);
        if !purged.durable {
            assert!(
                recorded_on.is_empty(),
                "purge refused: {:?}, beside a healthy disk",
                purged.offline
            );
            return world.trace.note(Event::PurgeRefused, []);
        }
        // Success means that some disk has it, which with one disk leaves no doubt.
        let mounted: Disks = before.iter().filter(|it| it.id.is_some()).map(disk_number).collect();
        let recorded_on = if mounted.len() == 1 && is_settled { mounted } else { recorded_on };
        world.trace.note(Event::Purge, [prefix.len() as u64, recorded_on.len() as u64]);
        check_erased(world, &world.purges.borrow().pages(purge), &recorded_on);
        world.purges.borrow_mut().acknowledge(purge, recorded_on);
        world.crash_point.purged();
    }

    async fn read_some_page(&mut self, version: VersionId, file: &File) {
        let page = self.random.u32(..self.world.files.borrow().pages(version));
        let page_bytes = self.core.store().page_bytes();
        let (start, other) = (self.random.usize(..=page_bytes), self.random.usize(..=page_bytes));
        let range = match self.random.u8(..4) {
            0 | 1 => 0..page_bytes,
            2 => start.min(other)..start.max(other),
            _ => start / 4096 * 4096..(start / 4096 * 4096 + other % 3 * 2048).min(page_bytes),
        };
        let keep =
            pick(&mut self.random, [None, Some(Keep::Disk), Some(Keep::Disk), Some(Keep::Memory)]);
        let sending = Duration::from_millis(pick(&mut self.random, [0, 0, 1, 10]));
        let cancel = chance(&mut self.random, self.world.plan.mix.cancel);
        let cancel_after = Duration::from_millis(self.random.u64(..3));
        let request = async {
            match self.read(version, file, page, range).await {
                Lookup::Hit(slice, _) if !sending.is_zero() => {
                    sleep(sending).await;
                    let unchanged = crc32fast::hash(&slice) == slice.crc32();
                    assert!(unchanged, "wrong bytes: a buffer was reused while it was being sent");
                }
                Lookup::Hit(..) => {}
                Lookup::Miss(miss) => {
                    let keep = keep.unwrap_or_else(|| self.core.store().admit(&miss));
                    if keep != Keep::Nothing {
                        self.insert(version, file, page, keep).await;
                    }
                }
            }
        };
        if !cancel {
            must_end("a read", request).await;
        } else if timeout(cancel_after, request).await.is_err() {
            self.world.trace.note(Event::Cancel, []);
        }
    }
}

fn in_service_throughout(before: &[DiskStats], after: &[DiskStats]) -> Disks {
    let untroubled = |then: &&DiskStats| {
        let is_same = |now: &DiskStats| {
            (&now.name, now.slot, now.errors) == (&then.name, then.slot, then.errors)
        };
        then.problem.is_none() && after.iter().any(|now| now.problem.is_none() && is_same(now))
    };
    before.iter().filter(untroubled).map(disk_number).collect()
}

/// No block of a purged page is left on a disk that took part in the purge, unless it lies.
fn check_erased(world: &World, pages: &BTreeSet<PageKey>, disks: &Disks) {
    if pages.is_empty() || world.plan.fault_level == FaultLevel::Lying {
        return;
    }
    let files = world.files.borrow();
    let marks = |key: PageKey| {
        let blocks = files.content(VersionId::of(key.file), key.page).chunks(BLOCK_BYTES);
        blocks.filter_map(|block| block.first_chunk::<16>())
    };
    let purged: BTreeMap<_, _> =
        pages.iter().flat_map(|&key| marks(key).map(move |mark| (mark, key))).collect();
    for &disk in disks {
        let medium = &world.disks[disk].borrow().medium;
        for (offset, block) in (0..).step_by(BLOCK_BYTES).zip(medium.visible.chunks(BLOCK_BYTES)) {
            let Some((mark, key)) = block.first_chunk().and_then(|it| purged.get_key_value(it))
            else {
                continue;
            };
            // Pages are windows into the same noise, so two may share a block.
            let mut others = files.keys().filter(|key| !pages.contains(key));
            let shared = others.any(|other| marks(other).any(|it| it == *mark));
            assert!(shared, "purged bytes remain: of {key:?} on disk {disk} at {offset}");
        }
    }
}
