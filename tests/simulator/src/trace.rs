//! Everything that happens, counted by kind and hashed in order.

use std::cell::{Cell, RefCell};

use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

macro_rules! events {
    ($($name:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Event { $($name),* }

        impl Event {
            pub const ALL: [Self; [$(Self::$name),*].len()] = [$(Self::$name),*];
        }
    };
}

events! {
    Boot CleanStop Kill PowerLoss CrashInMount DiskAbsent DiskUnusable Reformat
    DiskAdded DiskRemoved DiskGrown Checkpoint Hold
    MemoryHit DiskHit Miss Cancel Insert Overwrite Rename Purge PurgeRefused Flush
    Read Write Sync IoError ShortIo Stall Outage LostWrite TornWrite Misdirected BitFlip
    ChecksumFailure LateRead CopiedByte DiskBack PageKept PurgedPageAbsent
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Of every event, with its time and details.
    pub digest: u64,
    counts: [u64; Event::ALL.len()],
}

impl Outcome {
    pub fn count(&self, event: Event) -> u64 {
        self.counts[event as usize]
    }
}

pub struct Trace {
    outcome: RefCell<Outcome>,
    /// When the running boot began.
    pub began: Cell<Option<Instant>>,
    pub verbose: bool,
}

impl Trace {
    pub fn new(verbose: bool) -> Self {
        let outcome = Outcome { digest: 0, counts: [0; Event::ALL.len()] };
        Self { outcome: outcome.into(), began: Cell::new(None), verbose }
    }

    pub fn note<const N: usize>(&self, event: Event, details: [u64; N]) {
        let ms = self.began.get().map_or(0, |began| began.elapsed().as_millis() as u64);
        if self.verbose {
            eprintln!("{ms:>7} ms  {event:?} {details:?}");
        }
        let mut words = [[0; 8]; 6];
        (words[0], words[1]) = (ms.to_le_bytes(), (event as u64).to_le_bytes());
        words[2..2 + N].copy_from_slice(&details.map(u64::to_le_bytes));
        let mut outcome = self.outcome.borrow_mut();
        outcome.digest = xxh3_64_with_seed(words.as_flattened(), outcome.digest);
        outcome.counts[event as usize] += 1;
    }

    pub fn add(&self, event: Event, count: u64) {
        self.outcome.borrow_mut().counts[event as usize] += count;
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome.borrow().clone()
    }
}
