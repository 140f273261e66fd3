//! Checks of the engine as a whole. Checksums turn most bugs into misses, so right bytes alone
//! would prove little.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use ringcache_engine::{Core, DiskStats, Keep, Lookup, PageKey, Store, Verification};
use tokio::time::sleep;

use crate::client::{Client, must_end};
use crate::plan::FaultLevel;
use crate::trace::Event;
use crate::world::{World, disk_number};

/// Longer than any stall or outage that began before the faults stopped.
const SETTLE_TIME: Duration = Duration::from_secs(20);
/// Enough to fill every disk, after which each gets its share.
const MAX_PROBE_PAGES: usize = 2000;

/// What is on disk, according to the index.
pub struct Snapshot {
    pages: Vec<PageKey>,
    /// A page may be on two disks.
    entries: u64,
    usage: BTreeMap<String, u64>,
}

impl Snapshot {
    /// `None` where the engine does not promise to keep it all.
    pub fn take(world: &World, store: &Store) -> Option<Self> {
        let plan = &world.plan;
        let renames_may_overflow_summaries = plan.folder_bytes > 1 && plan.mix.rename > 0.0;
        let all_mounted = store.stats().disks.iter().all(|disk| disk.id.is_some());
        (plan.fault_level < FaultLevel::Lying && all_mounted && !renames_may_overflow_summaries)
            .then(|| Self {
                pages: pages_on_disk(world, store),
                entries: entries(store),
                usage: usage(store),
            })
    }

    pub fn check_kept(&self, world: &World, store: &Store) {
        let lost = self.pages.iter().filter(|&&key| !store.on_disk(key)).count();
        assert!(lost == 0, "pages lost in a restart: {lost} of {}", self.pages.len());
        // A reclaim that ended after the last flush has evicted pages that the disk still lists.
        let some_returned =
            pages_on_disk(world, store).len() > self.pages.len() || entries(store) > self.entries;
        let now = usage(store);
        let covers = |(folder, bytes)| now.get(folder) >= Some(bytes);
        let adds_up = if some_returned { self.usage.iter().all(covers) } else { now == self.usage };
        assert!(adds_up, "wrong accounting: a restart changed a folder's bytes");
        world.trace.add(Event::PageKept, self.pages.len() as u64);
    }
}

fn pages_on_disk(world: &World, store: &Store) -> Vec<PageKey> {
    world.files.borrow().keys().filter(|&key| store.on_disk(key)).collect()
}

fn entries(store: &Store) -> u64 {
    store.stats().disks.iter().map(|disk| disk.pages).sum()
}

fn usage(store: &Store) -> BTreeMap<String, u64> {
    store.folders_on_disk().iter().map(|it| (it.path().into(), it.disk_bytes())).collect()
}

pub fn check_purged_pages_are_absent(world: &World, store: &Store) {
    for key in world.purges.borrow().forbidden() {
        let held = store.on_disk(key) || store.in_memory(key).is_some();
        assert!(!held, "purged page is back: {key:?}");
        world.trace.add(Event::PurgedPageAbsent, 1);
    }
}

/// These hold at any moment.
pub fn check_counters(world: &World, store: &Store) {
    let stats = store.stats();
    let failures = stats.checksum_failures;
    let excused = world.plan.fault_level >= FaultLevel::PowerCuts;
    assert!(failures == 0 || excused, "checksum failures: {failures}, on an honest disk");
    let errors: u64 = stats.disks.iter().map(|disk| disk.errors).sum();
    assert!(
        errors == 0 || world.plan.fault_level > FaultLevel::Calm,
        "disk errors: on a faultless disk"
    );
    let by_disk: u64 = stats.disks.iter().map(|disk| disk.used_bytes).sum();
    let by_folder = usage(store).into_values().fold(0, u64::saturating_add);
    // The folders count a joining disk's pages first.
    let adds_up = by_disk == by_folder || by_disk < by_folder && world.is_changing_disks();
    assert!(adds_up, "wrong accounting: disks hold {by_disk}, folders {by_folder}");
    world.trace.add(Event::ChecksumFailure, failures);
    world.trace.add(Event::LateRead, stats.late_reads);
    world.trace.add(Event::CopiedByte, stats.copied_bytes);
}

/// While no power is lost and no disk lies, every page that a summary lists is whole.
pub fn check_volumes(world: &World) {
    for disk in world.disks.iter().filter(|_| world.plan.fault_level < FaultLevel::PowerCuts) {
        let image = &disk.borrow().medium.visible;
        let read = |buffer: &mut [u8], offset: u64| {
            buffer.copy_from_slice(&image[offset as usize..][..buffer.len()]);
            Ok(())
        };
        let found = Verification::of("disk", image.len() as u64, &read).expect("a known format");
        assert!(found.damaged_pages == 0, "checksum failures: at rest, {:?}", found.damage);
    }
}

/// Once the faults have stopped, every disk returns and caches again.
pub async fn check_disks_recover(world: &Rc<World>, core: &Core) {
    let store = core.store();
    let mounted = || store.stats().disks.into_iter().filter(|disk| disk.id.is_some());
    let offline = || mounted().filter(|disk| disk.problem.is_some()).count();
    world.trace.add(Event::DiskBack, offline() as u64);
    if world.plan.fault_level > FaultLevel::Calm {
        sleep(SETTLE_TIME).await;
    }
    must_end("a disk's time out of service", async {
        while offline() > 0 {
            sleep(Duration::from_secs(1)).await;
        }
    })
    .await;

    let written = |disk: &DiskStats| world.disks[disk_number(disk)].borrow().entries_written;
    let mut idle: Vec<_> = mounted().map(|disk| (written(&disk), disk)).collect();
    let client = Client::new(world, core);
    for _ in 0..MAX_PROBE_PAGES {
        idle.retain(|(before, disk)| written(disk) == *before);
        if idle.is_empty() {
            return;
        }
        let version = world.files.borrow_mut().add_page_sized();
        let file = client.open(version);
        // Warmed pages can hold a whole disk, and only misses age them.
        must_end("a read", client.read(version, &file, 0, 0..store.page_bytes())).await;
        must_end("an insert", client.insert(version, &file, 0, Keep::Disk)).await;
        must_end("a flush", store.flush()).await;
        let read = must_end("a read", client.read(version, &file, 0, 0..store.page_bytes())).await;
        let cached = store.on_disk(file.key(0)) && matches!(read, Lookup::Hit(..));
        assert!(cached, "stopped caching: a flushed page is not on disk");
    }
    panic!("stopped caching: disk {} gets no pages", idle[0].1.name);
}

pub async fn check_nothing_leaks(store: &Store, fill_room_bytes: u64) {
    sleep(Duration::from_secs(5)).await;
    let stats = store.stats();
    let pins: u64 = stats.disks.iter().map(|disk| disk.pins).sum();
    assert!(pins == 0, "leak: {pins} pins");
    let loose = stats.buffer_bytes - stats.memory_tier_bytes;
    assert!(loose == 0, "leak: {loose} bytes of buffers");
    assert!(stats.fill_room_bytes == fill_room_bytes, "leak: room for fills");
}

pub async fn check_purge_empties(world: &Rc<World>, core: &Core) {
    Client::new(world, core).purge("").await;
    let (stats, folders) = (core.store().stats(), usage(core.store()).len());
    let pages = entries(core.store());
    assert!(pages == 0 && folders == 0, "wrong accounting: {pages} pages, {folders} folders left");
    assert!(stats.buffer_bytes == 0, "leak: {} bytes of buffers", stats.buffer_bytes);
}
