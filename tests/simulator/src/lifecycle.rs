//! Boot after boot, and what happens to the machine between them.

use std::rc::Rc;

use ringcache_engine::format::Geometry;

use crate::audit::{Snapshot, check_volumes};
use crate::boot::Boot;
use crate::plan::FaultLevel;
use crate::trace::{Event, Outcome};
use crate::world::World;

pub fn run(world: Rc<World>) -> Outcome {
    let mut left_behind = None;
    for number in 0..world.plan.boots {
        left_behind = Boot::new(&world, number, left_behind).run();
        world.disks.iter().for_each(|disk| disk.borrow_mut().outlive_process());
        if world.plan.fault_level >= FaultLevel::PowerCuts && world.chance(0.7) {
            world.trace.note(Event::PowerLoss, []);
            world.disks.iter().for_each(|disk| disk.borrow_mut().lose_power());
            left_behind.take();
        }
        if world.plan.fault_level == FaultLevel::Lying {
            world.purges.borrow_mut().release_all();
        }
        check_volumes(&world);
        world.tables.borrow_mut().check(&world.disks, world.plan.fault_level);
        tamper(&world, &mut world.plugged.borrow_mut(), &mut left_behind);
    }
    world.trace.outcome()
}

/// What an operator, or an accident, does while the process is down.
fn tamper(world: &World, attached: &mut Vec<usize>, left_behind: &mut Option<Snapshot>) {
    if world.chance(0.35) {
        let mut now: Vec<_> = (0..world.disks.len()).filter(|_| world.chance(0.75)).collect();
        world.random.borrow_mut().shuffle(&mut now);
        world.trace.add(Event::DiskAbsent, (world.disks.len() - now.len()) as u64);
        if attached.iter().any(|disk| !now.contains(disk)) || now.len() > attached.len() {
            left_behind.take();
        }
        *attached = now;
    }
    if world.chance(0.04) {
        let number = world.random.borrow_mut().usize(..world.disks.len());
        world.trace.note(Event::Reformat, [number as u64]);
        world.disks[number].borrow_mut().destroy_superblocks();
        world.purges.borrow_mut().lose_table(number);
        left_behind.take();
    }
    // Keys then name other bytes than before, and the old entries are still there.
    let halved = world.files.borrow().page_bytes / 2;
    let fits = |disk: &Geometry| Geometry::plan(disk.volume_bytes, halved as u32).is_some();
    if world.chance(0.03) && world.plan.disks.iter().all(fits) {
        world.trace.note(Event::Reformat, [halved as u64]);
        world.files.borrow_mut().page_bytes = halved;
        world.purges.borrow_mut().release_all();
        left_behind.take();
    }
}
