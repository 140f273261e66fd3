//! The task that takes a failing disk out of the catalog, probes it, and brings it back.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Core;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A disk that fails again sooner than this keeps its longer pause.
const PROVEN_AFTER: Duration = Duration::from_secs(60);

impl Core {
    pub(super) async fn keep_disk(self, disk: usize) {
        let store = self.store();
        let (state, catalog_disk) = (&store.disks[disk], &store.catalog.disks[disk]);
        let health = &state.volume.health;
        let mut pause = FIRST_PAUSE;
        loop {
            let in_service = Instant::now();
            // A failure here takes the disk out, and the next round tries again.
            let _ = self.record_purges(disk).await;
            health.until_out().await;

            catalog_disk.set_online(false);
            for partition in &catalog_disk.partitions {
                let abandoned = partition.lock().abandon_queue();
                store.counters.skipped_fills.fetch_add(abandoned as u64, Relaxed);
            }
            if in_service.elapsed() > PROVEN_AFTER {
                pause = FIRST_PAUSE;
            }
            loop {
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
                if state.volume.probe(self.backend(), &catalog_disk.superblock).await {
                    break;
                }
            }
            catalog_disk.set_online(true);
            health.bring_back();
        }
    }
}
