//! What outlives a boot: the disks, the origin's files, and what was purged.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fastrand::Rng;
use ringcache_engine::{Device, DiskStats};

use crate::crash::CrashPoint;
use crate::disk::Disk;
use crate::files::Files;
use crate::plan::{Plan, chance};
use crate::purges::PurgeModel;
use crate::tables::Tables;
use crate::trace::Trace;

pub struct World {
    pub plan: Plan,
    pub random: RefCell<Rng>,
    pub disks: Vec<RefCell<Disk>>,
    /// Those that the configuration lists, in its order.
    pub plugged: RefCell<Vec<usize>>,
    /// Odd while a disk joins or leaves.
    pub disk_changes: Cell<u32>,
    /// What the policy had learnt at some earlier time.
    pub checkpoints: RefCell<Vec<Vec<u8>>>,
    pub files: RefCell<Files>,
    pub purges: RefCell<PurgeModel>,
    pub tables: RefCell<Tables>,
    pub crash_point: CrashPoint,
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
            plugged: Vec::from_iter(0..plan.disks.len()).into(),
            disk_changes: Cell::new(0),
            checkpoints: RefCell::default(),
            files: Files::new(&plan, &mut random).into(),
            plan,
            random: random.into(),
            purges: RefCell::default(),
            tables: RefCell::default(),
            crash_point: CrashPoint::default(),
            trace: Trace::new(verbose),
        })
    }

    pub fn device(&self, disk: usize) -> Device {
        Device {
            file: Default::default(),
            name: disk.to_string(),
            bytes: self.disks[disk].borrow().medium.visible.len() as u64,
            direct_io: true,
            blank: false,
            holes: Vec::new(),
        }
    }

    /// At the start of a change, and at its end.
    pub fn change_disks(&self) {
        self.disk_changes.update(|changes| changes + 1);
    }

    pub fn is_changing_disks(&self) -> bool {
        self.disk_changes.get() % 2 == 1
    }

    pub fn chance(&self, probability: f64) -> bool {
        chance(&mut self.random.borrow_mut(), probability)
    }
}
