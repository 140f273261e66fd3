//! The task that carries out a partition's commands, on the core that owns it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::{Core, Fill};
use crate::format::Place;
use crate::memory::Page;
use crate::partition::{Command, Ticket};

const COMMANDS_AT_ONCE: usize = 16;
/// Opens and failed reads dirty a summary without waking the writer, so it also looks by itself.
const TICK: Duration = Duration::from_millis(400);
/// Nor does a reader that leaves a reclaimed region wake it.
const READER_TICK: Duration = Duration::from_millis(1);

impl Core {
    pub(super) async fn write_partition(self, disk: usize, number: usize) {
        let store = self.store();
        let (state, catalog_disk) = (&store.disks[disk], &store.catalog.disks[disk]);
        let (link, health) = (&state.writers[number], &state.volume.health);
        let mut running = FuturesUnordered::new();
        let mut finished = None;
        loop {
            let tick = {
                let mut partition = catalog_disk.partitions[number].lock();
                let before = (partition.flushed(), partition.scrubbed());
                if let Some((ticket, succeeded)) = finished.take() {
                    partition.complete(ticket, succeeded);
                }
                while running.len() < COMMANDS_AT_ONCE
                    && !health.is_out()
                    && let Some((ticket, command)) = partition.poll(store.now())
                {
                    running.push(self.run(disk, ticket, command));
                }
                if (partition.flushed(), partition.scrubbed()) != before {
                    link.progress.notify_waiters();
                }
                if partition.awaits_readers() && !health.is_out() { READER_TICK } else { TICK }
            };
            tokio::select! {
                biased;
                Some(done) = running.next() => finished = Some(done),
                () = link.wake.notified() => {}
                () = tokio::time::sleep(tick) => {}
            }
        }
    }

    async fn run(&self, disk: usize, ticket: Ticket, command: Command<Fill>) -> (Ticket, bool) {
        let store = self.store();
        let volume = &store.disks[disk].volume;
        store.catalog.charge(&command, store.now());
        let is_fill = matches!(command, Command::Write { .. });
        let work = async {
            match command {
                Command::Write { to, fill } => self.write(disk, &to, &fill.page).await,
                Command::Copy { from, to } => self.copy(disk, &from, &to).await,
                Command::Summaries(blocks) => {
                    let id = store.catalog.disks[disk].superblock.id;
                    volume.write_summaries(self.backend(), id, blocks).await
                }
                Command::Zero(ranges) => volume.zero(self.backend(), &ranges).await.is_ok(),
            }
        };
        let succeeded = volume.health.unless_out(work).await == Some(true);
        store.counters.skipped_fills.fetch_add((is_fill && !succeeded).into(), Relaxed);
        (ticket, succeeded)
    }

    async fn write(&self, disk: usize, to: &Place, page: &Page) -> bool {
        self.store().crcs.put(to.key, page.crcs.clone());
        self.store().disks[disk].volume.write_entry(self.backend(), to, page).await.is_ok()
    }

    /// The page is verified on the way, or a copy would give bad bytes a good header.
    async fn copy(&self, disk: usize, from: &Place, to: &Place) -> bool {
        let store = self.store();
        let crcs = store.crcs.get(from.key);
        match store.disks[disk].volume.read_to_copy(self.backend(), from, crcs).await {
            Ok(page) => {
                store.counters.copied_bytes.fetch_add(from.bytes.into(), Relaxed);
                self.write(disk, to, &page).await
            }
            Err(failure) => {
                store.count_read_failure(disk, from, failure);
                false
            }
        }
    }
}
