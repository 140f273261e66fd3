//! What outlives a boot: the disks, the origin's files, and what was purged.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;
use ringcache_engine::DiskStats;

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
            files: Files::new(&plan, &mut random).into(),
            plan,
            random: random.into(),
            purges: RefCell::default(),
            tables: RefCell::default(),
            crash_point: CrashPoint::default(),
            trace: Trace::new(verbose),
        })
    }

    pub fn chance(&self, probability: f64) -> bool {
        chance(&mut self.random.borrow_mut(), probability)
    }
}
