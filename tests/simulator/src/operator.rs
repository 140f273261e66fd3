//! Adds, removes and grows disks while the engine runs, in the steps that a reload takes.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use ringcache_engine::format::VolumeId;
use ringcache_engine::{Core, Error, Store, Uses};
use tokio::time::sleep;

use crate::array::DiskArray;
use crate::audit::Snapshot;
use crate::client::must_end;
use crate::plan::{FaultLevel, pick};
use crate::trace::Event;
use crate::world::{World, disk_number};

pub struct Operator {
    world: Rc<World>,
    array: Rc<DiskArray>,
    cores: Vec<Core>,
    random: Rng,
}

impl Operator {
    pub fn new(array: &Rc<DiskArray>, cores: &[Core]) -> Self {
        let (world, random) = (array.world.clone(), array.world.random.borrow_mut().fork());
        Self { world, array: array.clone(), cores: cores.into(), random }
    }

    pub async fn run(mut self) {
        for _ in 0..self.random.usize(..=self.world.plan.max_changes_per_boot) {
            let longest = pick(&mut self.random, [10, 200, 3000]);
            sleep(Duration::from_millis(self.random.u64(..longest))).await;
            let disk = self.random.usize(..self.world.disks.len());
            if !self.world.plugged.borrow().contains(&disk) {
                self.add(disk, &Uses::default()).await;
            } else if self.random.bool() {
                self.grow(disk).await;
            } else {
                self.world.trace.note(Event::DiskRemoved, [disk as u64]);
                self.remove(disk).await;
                self.store().set_unusable(&disk.to_string(), None);
            }
        }
    }

    /// With no faults and no clients, a disk that grows keeps every page.
    pub async fn check_growing(mut self) {
        let disk = self.random.choice(self.world.plugged.borrow().iter().copied());
        let Some(disk) = disk.filter(|_| self.world.plan.max_changes_per_boot > 0) else { return };
        must_end("a flush", self.store().flush()).await;
        // Reclaim that the last fills began would evict pages meanwhile.
        sleep(Duration::from_secs(5)).await;
        let before = Snapshot::take(&self.world, self.store());
        self.grow(disk).await;
        before.iter().for_each(|before| before.check_kept(&self.world, self.store()));
    }

    async fn grow(&mut self, disk: usize) {
        let uses = self.remove(disk).await;
        let geometry = self.world.plan.disks[disk];
        let bytes = geometry.region_bytes * self.random.u32(1..=geometry.partitions);
        self.world.trace.note(Event::DiskGrown, [disk as u64, bytes.into()]);
        self.world.disks[disk].borrow_mut().medium.grow(bytes as usize);
        self.add(disk, &uses).await;
    }

    async fn remove(&self, disk: usize) -> Uses {
        self.world.change_disks();
        let name = disk.to_string();
        let uses = must_end("a disk's removal", self.store().detach(&name, &*self.array)).await;
        self.close(disk).await;
        self.world.plugged.borrow_mut().retain(|it| *it != disk);
        self.world.change_disks();
        uses
    }

    /// A request in flight holds the volume's lock.
    async fn close(&self, disk: usize) {
        while self.world.disks[disk].borrow().is_writing() {
            sleep(Duration::from_millis(10)).await;
        }
        self.array.devices.borrow_mut().iter_mut().for_each(|it| _ = it.take_if(|it| *it == disk));
    }

    async fn add(&mut self, disk: usize, uses: &Uses) {
        let (world, new_id) = (self.world.clone(), VolumeId(self.random.u128(..)));
        world.trace.note(Event::DiskAdded, [disk as u64]);
        world.change_disks();
        world.plugged.borrow_mut().push(disk);
        // For this disk it is a restart, which a purge does not outlast where writes are lost.
        if world.plan.fault_level == FaultLevel::Lying {
            world.purges.borrow_mut().release_all();
        }
        self.array.devices.borrow_mut().push(Some(disk));
        self.array.mounted.borrow_mut().insert(disk);
        world.purges.borrow_mut().mount(&self.array.mounted.borrow());
        let attach = self.store().attach(world.device(disk), new_id, uses, &*self.array);
        match must_end("a disk's arrival", attach).await {
            Ok(Some(slot)) => {
                self.cores.iter().for_each(|it| it.serve_disk(slot, self.cores.len()))
            }
            Ok(None) => self.give_up(disk),
            Err(Error::NewerFormat { .. }) if world.plan.fault_level == FaultLevel::Lying => {
                self.give_up(disk);
            }
            Err(error) => panic!("disk refused: {error}"),
        }
        if self.store().stats().disks.iter().any(|it| disk_number(it) == disk && it.errors > 0) {
            world.purges.borrow_mut().lose_table(disk);
            world.tables.borrow_mut().forget(disk);
        }
        world.change_disks();
    }

    fn give_up(&self, disk: usize) {
        assert!(self.world.plan.fault_level > FaultLevel::Calm, "disk refused: a faultless one");
        self.array.devices.borrow_mut().pop();
        self.array.mounted.borrow_mut().remove(&disk);
        self.store().set_unusable(&disk.to_string(), Some("its reads fail"));
    }

    fn store(&self) -> &Store {
        self.cores[0].store()
    }
}
