use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;

use ringcache_engine::BLOCK_BYTES;
use ringcache_engine::io::{Backend, Request};
use tokio::time::sleep;

use crate::world::World;

/// The disks that are plugged in during one boot.
pub struct DiskArray {
    pub world: Rc<World>,
    /// In the order of their devices. `None` once its file is closed.
    pub devices: RefCell<Vec<Option<usize>>>,
    /// Every disk that this boot has mounted.
    pub mounted: RefCell<BTreeSet<usize>>,
}

impl Backend for DiskArray {
    fn submit(&self, mut request: Request) {
        let Some(number) = self.devices.borrow()[request.device] else {
            return request.finish(Err(io::Error::other("a closed file")));
        };
        let world = self.world.clone();
        let aligned =
            (request.offset as usize | request.transfer.bytes()).is_multiple_of(BLOCK_BYTES);
        assert!(aligned, "unaligned I/O: {} bytes at {}", request.transfer.bytes(), request.offset);
        let mut disk = self.world.disks[number].borrow_mut();
        let ((id, delay), mark) = (disk.accept(&request, &world.trace), disk.medium.mark());
        world.crash_point.count_request(&request.transfer);
        tokio::task::spawn_local(async move {
            if !delay.is_zero() {
                sleep(delay).await;
            }
            let result =
                world.disks[number].borrow_mut().complete(id, mark, &mut request, &world.trace);
            request.finish(result);
        });
    }
}
