//! The task that takes a failing disk offline, probes it, and brings it back.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Store;
use super::disk::Disk;
use crate::io::Backend;
use crate::volume::Turns;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A disk that fails again sooner than this keeps its longer pause.
const PROVEN_AFTER: Duration = Duration::from_secs(60);

pub(super) async fn run(store: &Store, disk: &Disk, backend: &dyn Backend, turns: &Turns) {
    let health = &disk.volume.health;
    let mut pause = FIRST_PAUSE;
    loop {
        let in_service = Instant::now();
        // A failure here takes the disk offline, and the next round tries again.
        let _ = disk.record_purges(backend, turns, &store.purges).await;
        health.until_offline().await;

        disk.log.set_online(false);
        for partition in &disk.log.partitions {
            let abandoned = partition.lock().abandon_queue();
            store.counters.skipped_fills.fetch_add(abandoned as u64, Relaxed);
        }
        if in_service.elapsed() > PROVEN_AFTER {
            pause = FIRST_PAUSE;
        }
        loop {
            sleep(pause).await;
            if health.is_removed() {
                return;
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
            if disk.volume.probe(backend, &disk.log.superblock).await {
                break;
            }
        }
        disk.log.set_online(true);
        health.bring_online();
    }
}
