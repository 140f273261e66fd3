//! One life of the process. All its cores share one paused runtime, and a crash drops that.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use ringcache_engine::{
    BootParams, Config, Core, DiskConfig, File, FileId, Keep, Reservation, Store,
};
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use crate::array::DiskArray;
use crate::audit::{self, Snapshot};
use crate::client::{Client, must_end};
use crate::crash::Trigger;
use crate::operator::Operator;
use crate::plan::{DEADLINE, FaultLevel, FaultRates, pick};
use crate::trace::Event;
use crate::world::{World, disk_number};

/// What the engine promises that `kill -9` can lose at most.
const SUMMARY_LAG: Duration = Duration::from_secs(2);

pub struct Boot {
    world: Rc<World>,
    number: usize,
    array: Rc<DiskArray>,
    random: Rng,
    store: Option<Arc<Store>>,
    /// Ends a clean stop, after the audits.
    closer: Option<Core>,
    /// What the last boot left on disk, if the next must find all of it.
    left_behind: Option<Snapshot>,
}

impl Boot {
    pub fn new(world: &Rc<World>, number: usize, left_behind: Option<Snapshot>) -> Self {
        let devices = Vec::from_iter(world.plugged.borrow().iter().copied().map(Some)).into();
        let array =
            Rc::new(DiskArray { world: world.clone(), devices, mounted: Default::default() });
        world.disk_changes.set(0);
        let random = world.random.borrow_mut().fork();
        Self { world: world.clone(), number, array, random, store: None, closer: None, left_behind }
    }

    pub fn run(mut self) -> Option<Snapshot> {
        let world = self.world.clone();
        let last = self.number + 1 == world.plan.boots;
        let crash = (!last && self.random.u8(..3) > 0).then(|| match self.random.u8(..3) {
            0 => (Trigger::Request, self.random.usize(..2 * world.plan.requests_per_boot)),
            1 => (Trigger::Sync, self.random.usize(..20)),
            _ => (Trigger::Purge, self.random.usize(..5)),
        });
        let reached = world.crash_point.arm(crash);
        let mut builder = Builder::new_current_thread();
        builder.enable_time().start_paused(true).event_interval(self.random.u32(1..=61));
        let runtime = builder.build_local(LocalOptions::default()).expect("a runtime");
        runtime.block_on(async {
            world.trace.began.set(Some(Instant::now()));
            let ending = tokio::select! {
                biased;
                () = reached.notified() => Event::Kill,
                ending = self.live(crash.is_none(), last) => ending,
            };
            world.trace.note(ending, []);
            match &self.store {
                Some(store) => audit::check_counters(&world, store),
                None => world.trace.note(Event::CrashInMount, []),
            }
            if let Some(core) = self.closer.take() {
                must_end("a stop", core.close()).await;
            }
            world.trace.began.set(None);
        });
        self.left_behind
    }

    async fn live(&mut self, orderly: bool, last: bool) -> Event {
        let world = self.world.clone();
        // A restart can be expected to keep everything only if it can read everything.
        let expected = self.left_behind.take().filter(|_| self.random.u8(..4) > 0);
        self.set_faults(expected.is_none());
        let Some(store) = self.mount().await else { return Event::Kill };
        if let Some(expected) = expected {
            expected.check_kept(&world, &store);
        }
        audit::check_purged_pages_are_absent(&world, &store);
        let fill_room_bytes = store.stats().fill_room_bytes;
        let hog = self.hog_memory(&store).await;
        self.set_faults(true);

        let count = self.random.usize(1..=4);
        let cores = (0..count).map(|it| Core::start(store.clone(), self.array.clone(), it, count));
        let cores: Vec<_> = cores.collect();
        let count = pick(&mut self.random, [1, 3, 8]);
        let clients = cores.iter().cycle().take(count).map(|core| {
            spawn_local(Client::new(&world, core).run(world.plan.requests_per_boot / count))
        });
        let operator = spawn_local(Operator::new(&self.array, &cores).run());
        for task in clients.chain([operator]).collect::<Vec<_>>() {
            task.await.expect("a task whose checks hold");
        }
        self.save_checkpoints(&store);
        if !orderly {
            return Event::Kill;
        }

        self.set_faults(false);
        drop(hog);
        audit::check_disks_recover(&world, &cores[0]).await;
        Operator::new(&self.array, &cores).check_growing().await;
        audit::check_nothing_leaks(&store, fill_room_bytes).await;
        audit::check_purged_pages_are_absent(&world, &store);
        if last {
            audit::check_purge_empties(&world, &cores[0]).await;
        }
        // One more burst, so that the ending has something to save.
        Client::new(&world, &cores[0]).run(8).await;
        let ending = pick(&mut self.random, [Event::CleanStop, Event::Kill]);
        match ending {
            Event::CleanStop => must_end("a flush", store.flush()).await,
            _ => sleep(SUMMARY_LAG).await,
        }
        self.left_behind = Snapshot::take(&world, &store);
        self.closer = cores.into_iter().next().filter(|_| ending == Event::CleanStop);
        ending
    }

    /// `None` if a lie made the volume look newer than this release, which is rightly refused.
    async fn mount(&mut self) -> Option<Arc<Store>> {
        let world = &self.world;
        let mut config = Config::new(Vec::new());
        config.page_bytes = world.files.borrow().page_bytes;
        // The larger size has two arenas.
        config.memory_bytes = if self.random.u8(..8) == 0 { 80 << 20 } else { 8 << 20 };
        (config.cores, config.disk_deadline) = (4, DEADLINE);
        config.memory_tier = self.random.bool();
        let devices = world.plugged.borrow().iter().map(|disk| world.device(*disk)).collect();
        let unix_time = Duration::from_secs(1_700_000_000 + 86_400 * self.number as u64);
        let boot = BootParams { unix_time, seed: self.random.u64(..) };
        let plugged = world.plugged.borrow().iter().map(|disk| 1 << disk).sum();
        world.trace.note(Event::Boot, [self.number as u64, plugged]);

        let store =
            match must_end("a mount", Store::mount(&config, devices, &*self.array, boot)).await {
                Ok(store) => Arc::new(store),
                Err(ringcache_engine::Error::NewerFormat { .. })
                    if world.plan.fault_level == FaultLevel::Lying =>
                {
                    return None;
                }
                Err(error) => panic!("start refused: {error}"),
            };
        let (disks, mut purges) = (store.stats().disks, world.purges.borrow_mut());
        for disk in disks.iter().filter(|disk| disk.errors > 0) {
            purges.lose_table(disk_number(disk));
            world.tables.borrow_mut().forget(disk_number(disk));
            world.trace.add(Event::DiskUnusable, disk.id.is_none().into());
        }
        let mounted = disks.iter().filter(|disk| disk.id.is_some()).map(disk_number).collect();
        purges.boot(&mounted);
        self.array.mounted.replace(mounted);
        store.restore(&Vec::from_iter(world.checkpoints.borrow().iter().map(Vec::as_slice)));
        self.store = Some(store.clone());
        Some(store)
    }

    fn save_checkpoints(&mut self, store: &Store) {
        let max_bytes = pick(&mut self.random, [2 << 10, 64 << 10]);
        let disk = |number: &usize| DiskConfig { directory: number.to_string().into(), bytes: 0 };
        let plugged = self.world.plugged.borrow();
        let saved = plugged.iter().filter_map(|it| store.checkpoint(&disk(it), max_bytes));
        self.world.checkpoints.replace(saved.collect());
        self.world.trace.add(Event::Checkpoint, self.world.checkpoints.borrow().len() as u64);
    }

    /// The smallest arena dwarfs these disks. With most of it taken, requests must evict and wait.
    async fn hog_memory(&mut self, store: &Store) -> Vec<Reservation> {
        let (arena_bytes, page_bytes) = (store.stats().arena_bytes as usize, store.page_bytes());
        let mut hog = Vec::new();
        if arena_bytes == 8 << 20 && self.random.u8(..4) > 0 {
            let file: File = store.open(FileId([0xff; 16]), "/hog");
            for _ in pick(&mut self.random, [2, 6, 24])..arena_bytes / page_bytes {
                hog.push(store.reserve(&file, 0, page_bytes, Keep::Nothing).await);
            }
        }
        hog
    }

    fn set_faults(&self, on: bool) {
        let faults = if on { self.world.plan.faults } else { FaultRates::default() };
        self.world.disks.iter().for_each(|disk| disk.borrow_mut().faults = faults);
    }
}
