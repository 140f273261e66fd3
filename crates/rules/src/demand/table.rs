use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::partition::sort_key;

/// The simulated capacities, as multiples of the real one.
pub const SIZES: [f64; 6] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0];

/// What really happened to the bytes read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub hit_bytes: u64,
    pub miss_bytes: u64,
    /// Turned away by the rules, at the server or in a client.
    pub passed_bytes: u64,
    /// From the origin, for the cache: whole pages, reading ahead and warm-ups.
    pub fetched_bytes: u64,
}

impl Traffic {
    /// What the cache has kept off the origin.
    pub fn saved_bytes(&self) -> i64 {
        let signed = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
        signed(self.hit_bytes.saturating_add(self.miss_bytes)) - signed(self.fetched_bytes)
    }
}

/// Partitions are tallied in slots by rank, the newest being 1. These are each slot's last rank,
/// and so the partition counts that the advisor can propose. Slot 0 is data in no partition.
pub(crate) const RANKS: [u32; 36] = [
    0,
    1,
    2,
    3,
    4,
    5,
    6,
    7,
    8,
    9,
    10,
    12,
    14,
    16,
    20,
    24,
    28,
    31,
    36,
    48,
    60,
    72,
    90,
    120,
    168,
    240,
    300,
    366,
    500,
    744,
    1100,
    1600,
    2400,
    3200,
    4000,
    u32::MAX,
];
const MAX_PARTITIONS: usize = 4096;

fn slot_of(rank: usize) -> usize {
    RANKS.partition_point(|last| (*last as usize) < rank)
}

/// The start of a partition's sort key, and a hash to tell apart those that begin alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PartitionKey([u8; 28], u32);

impl PartitionKey {
    pub(crate) fn new(partition: &str) -> Self {
        let mut start = [0; 28];
        start.iter_mut().zip(sort_key(partition)).for_each(|(to, byte)| *to = byte);
        Self(start, xxh3_64(partition.as_bytes()) as u32)
    }

    pub(super) fn id(&self) -> u32 {
        self.1
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub read: f64,
    /// What had not been read before within the window, and so would miss in any cache.
    pub first: f64,
}

/// One step of the window.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub slots: Vec<Slot>,
    pub changed: f64,
    /// In each of the shadow's simulations.
    pub missed: [f64; SIZES.len()],
    pub samples: u64,
}

impl Tally {
    pub(crate) fn slot(&mut self, slot: usize) -> &mut Slot {
        if self.slots.len() <= slot {
            self.slots.reserve_exact(slot + 1 - self.slots.len());
            self.slots.resize(slot + 1, Slot::default());
        }
        &mut self.slots[slot]
    }

    pub(crate) fn read(&self) -> f64 {
        self.slots.iter().fold(0.0, |sum, slot| sum + slot.read)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Table {
    pub location: Box<str>,
    pub steps: Box<[Tally]>,
    /// Since the start, or since the table was first seen.
    #[serde(skip)]
    pub traffic: Traffic,
    /// Someone who has read it, and so may be able to list it.
    pub reader: Box<str>,
    /// The partition last read, or else the folder.
    pub example: Box<str>,
    /// Oldest first, each with how often it was replaced.
    partitions: VecDeque<(PartitionKey, u32)>,
    generation: u32,
    /// Otherwise the order of its partitions means nothing, and all count as in none.
    pub tells_time: bool,
}

impl Table {
    pub(super) fn new(location: Box<str>, steps: usize) -> Self {
        Self {
            location,
            steps: vec![Tally::default(); steps].into(),
            traffic: Traffic::default(),
            reader: "".into(),
            example: "".into(),
            partitions: VecDeque::new(),
            generation: 0,
            tells_time: false,
        }
    }

    pub(crate) fn read(&self) -> f64 {
        self.steps.iter().map(Tally::read).sum()
    }

    pub(super) fn slot_of(&self, rank: usize) -> usize {
        if self.tells_time { slot_of(rank) } else { 0 }
    }

    pub(crate) fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    pub(crate) fn newest_first(&self) -> impl Iterator<Item = &PartitionKey> {
        self.partitions.iter().rev().map(|(key, _)| key)
    }

    fn find(&self, key: &PartitionKey) -> Result<usize, usize> {
        self.partitions.binary_search_by(|(known, _)| known.cmp(key))
    }

    /// The partition's rank among those met so far. Without room, the oldest is forgotten.
    pub(super) fn meet(&mut self, key: &PartitionKey, room: bool) -> usize {
        let known = self.partitions.len();
        let index = match self.find(key) {
            Ok(index) => return known - index,
            Err(index) => index,
        };
        let full = known >= MAX_PARTITIONS || (!room && known > 0);
        if full && index == 0 {
            return u32::MAX as usize;
        }
        if full {
            self.partitions.pop_front();
        }
        self.partitions.insert(index - usize::from(full), (*key, 0));
        known - index + 1
    }

    pub(super) fn generation(&self, partition: Option<&PartitionKey>) -> u32 {
        let found = partition.and_then(|key| self.find(key).ok());
        self.generation.wrapping_add(found.map_or(0, |index| self.partitions[index].1))
    }

    pub(super) fn replace(&mut self, partition: Option<&PartitionKey>) {
        let generation = match partition.map(|key| self.find(key)) {
            None => &mut self.generation,
            Some(Ok(index)) => &mut self.partitions[index].1,
            Some(Err(_)) => return,
        };
        *generation = generation.wrapping_add(1);
    }
}
