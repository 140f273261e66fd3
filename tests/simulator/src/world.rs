//! What outlives a boot: the disks, the origin's files, and what was promised.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fastrand::Rng;
use ringcache_engine::DiskStats;
use ringcache_engine::format::Geometry;

use crate::audit::{Snapshot, check_volumes};
use crate::boot::{Boot, Fuse};
use crate::disk::Disk;
use crate::files::Files;
use crate::plan::{Climate, Plan, chance};
use crate::promises::Promises;
use crate::tables::Tables;
use crate::trace::{Event, Outcome, Trace};

pub struct World {
    pub plan: Plan,
    pub random: RefCell<Rng>,
    pub disks: Vec<RefCell<Disk>>,
    pub files: RefCell<Files>,
    pub promises: RefCell<Promises>,
    /// What the last boot left on disk, if the next must find all of it.
    pub left_behind: Cell<Option<Snapshot>>,
    pub tables: RefCell<Tables>,
    pub fuse: Fuse,
    pub trace: Trace,
}

/// A device is named by its disk's number.
pub fn disk_number(disk: &DiskStats) -> usize {
    disk.name.parse().expect("a number")
}

impl World {
    pub fn new(seed: u64, verbose: bool) -> Rc<Self> {
        let mut random = Rng::with_seed(seed).fork();
        let plan = Plan::new(&mut random);
        if verbose {
            eprintln!("{plan:#?}");
        }
        let disks = plan.disks.iter().enumerate();
        Rc::new(Self {
            disks: disks.map(|(n, &it)| Disk::formatted(n, it, random.fork()).into()).collect(),
            files: Files::new(&plan, &mut random).into(),
            plan,
            random: random.into(),
            promises: RefCell::default(),
            left_behind: Cell::default(),
            tables: RefCell::default(),
            fuse: Fuse::default(),
            trace: Trace::new(verbose),
        })
    }

    pub fn live(self: Rc<Self>) -> Outcome {
        let mut attached: Vec<_> = (0..self.disks.len()).collect();
        for number in 0..self.plan.boots {
            Boot::new(&self, number, attached.clone()).run();
            self.disks.iter().for_each(|disk| disk.borrow_mut().outlive_process());
            if self.plan.climate >= Climate::PowerCuts && self.chance(0.7) {
                self.trace.note(Event::PowerLoss, []);
                self.disks.iter().for_each(|disk| disk.borrow_mut().lose_power());
                self.left_behind.take();
            }
            if self.plan.climate == Climate::Lying {
                self.promises.borrow_mut().release_all();
            }
            check_volumes(&self);
            self.tables.borrow_mut().check(&self);
            self.tamper(&mut attached);
        }
        self.trace.outcome()
    }

    pub fn chance(&self, probability: f64) -> bool {
        chance(&mut self.random.borrow_mut(), probability)
    }

    /// What an operator, or an accident, does while the process is down.
    fn tamper(&self, attached: &mut Vec<usize>) {
        if self.chance(0.35) {
            let mut now: Vec<_> = (0..self.disks.len()).filter(|_| self.chance(0.75)).collect();
            self.random.borrow_mut().shuffle(&mut now);
            self.trace.add(Event::DiskAbsent, (self.disks.len() - now.len()) as u64);
            if attached.iter().any(|disk| !now.contains(disk)) || now.len() > attached.len() {
                self.left_behind.take();
            }
            *attached = now;
        }
        if self.chance(0.04) {
            let number = self.random.borrow_mut().usize(..self.disks.len());
            self.trace.note(Event::Reformat, [number as u64]);
            self.disks[number].borrow_mut().destroy_superblocks();
            self.promises.borrow_mut().lose_witness(number);
            self.left_behind.take();
        }
        // Keys then name other bytes than before, and the old entries are still there.
        let halved = self.files.borrow().page_bytes / 2;
        let fits = |disk: &Geometry| Geometry::plan(disk.volume_bytes, halved as u32).is_some();
        if self.chance(0.03) && self.plan.disks.iter().all(fits) {
            self.trace.note(Event::Reformat, [halved as u64]);
            self.files.borrow_mut().page_bytes = halved;
            self.promises.borrow_mut().release_all();
            self.left_behind.take();
        }
    }
}
