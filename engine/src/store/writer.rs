//! The task that carries out a partition's commands, on the core that owns it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Store;
use super::disk::Disk;
use super::fill::Fill;
use crate::format::EntryAddress;
use crate::io::Backend;
use crate::log::{Command, Ticket};
use crate::memory::Page;
use crate::volume::Turns;

const COMMANDS_AT_ONCE: usize = 16;
/// Opens and failed reads dirty a summary without waking the writer, so it also looks by itself.
const TICK: Duration = Duration::from_millis(400);
/// Nor does a reader that leaves a reclaimed region wake it.
const READER_TICK: Duration = Duration::from_millis(1);

pub(super) struct Writer<'a> {
    pub store: &'a Store,
    pub disk: &'a Disk,
    pub backend: &'a dyn Backend,
    pub turns: &'a Turns,
}

impl Writer<'_> {
    pub async fn run(self, number: usize) {
        let Self { store, disk, .. } = self;
        let (link, health) = (&disk.writers[number], &disk.volume.health);
        let mut running = FuturesUnordered::new();
        let mut finished = None;
        while !(health.is_removed() && running.is_empty() && finished.is_none()) {
            store.drain_backlog();
            let tick = {
                let mut partition = disk.log.partitions[number].lock();
                let before = (partition.flushed(), partition.scrubbed());
                if let Some((ticket, succeeded)) = finished.take() {
                    partition.complete(ticket, succeeded);
                }
                while running.len() < COMMANDS_AT_ONCE
                    && !health.is_offline()
                    && let Some((ticket, command)) = partition.poll(store.now())
                {
                    running.push(self.execute(ticket, command));
                }
                if (partition.flushed(), partition.scrubbed()) != before {
                    link.progress.notify_waiters();
                }
                if partition.awaits_readers() && !health.is_offline() { READER_TICK } else { TICK }
            };
            tokio::select! {
                biased;
                Some(done) = running.next() => finished = Some(done),
                () = link.wake.notified() => {}
                () = tokio::time::sleep(tick) => {}
            }
        }
    }

    async fn execute(&self, ticket: Ticket, command: Command<Fill>) -> (Ticket, bool) {
        let (store, volume) = (self.store, &self.disk.volume);
        store.catalog.charge(&command, store.now());
        let is_fill = matches!(command, Command::Write { .. });
        let work = async {
            match command {
                Command::Write { to, fill } => self.write(&to, &fill.page).await,
                Command::Copy { from, to } => self.copy(&from, &to).await,
                Command::Summaries(blocks) => {
                    let id = self.disk.log.superblock.id;
                    volume.write_summaries(self.backend, id, blocks).await
                }
                Command::Zero(ranges) => {
                    volume.zero(self.backend, self.turns, &ranges).await.is_ok()
                }
            }
        };
        let succeeded = volume.health.unless_offline(work).await == Some(true);
        if is_fill && !succeeded {
            store.count_skipped_fill();
        }
        (ticket, succeeded)
    }

    async fn write(&self, to: &EntryAddress, page: &Page) -> bool {
        self.store.crcs.put(to.key, page.crcs.clone());
        self.disk.volume.write_entry(self.backend, to, page).await.is_ok()
    }

    /// The page is verified on the way, or a copy would give bad bytes a good header.
    async fn copy(&self, from: &EntryAddress, to: &EntryAddress) -> bool {
        let store = self.store;
        let crcs = store.crcs.get(from.key);
        match self.disk.volume.read_to_copy(self.backend, from, crcs).await {
            Ok(page) => {
                store.counters.copied_bytes.fetch_add(from.bytes.into(), Relaxed);
                self.write(to, &page).await
            }
            Err(failure) => {
                self.disk.count_failure(&store.counters, from, failure);
                false
            }
        }
    }
}
