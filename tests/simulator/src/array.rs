use std::rc::Rc;

use ringcache_engine::BLOCK_BYTES;
use ringcache_engine::io::{Backend, Request};
use tokio::time::sleep;

use crate::world::World;

/// The disks that are plugged in for one boot, in the order of their devices.
pub struct DiskArray {
    pub world: Rc<World>,
    pub attached: Vec<usize>,
}

impl Backend for DiskArray {
    fn submit(&self, mut request: Request) {
        let (world, number) = (self.world.clone(), self.attached[request.device]);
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
