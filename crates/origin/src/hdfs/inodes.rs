//! Which inode each version was last found in. Within one run of the NameNodes a version id names one
//! content, so an open asks for the inode and its time only once in a run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Inode;

/// Fills a table of 2^15 buckets, which is under 2 MiB. There are two.
const GENERATION: usize = 28_672;
/// Behind a Router, a NameNode's restart ends no connection of ours.
const KEPT_FOR: Duration = Duration::from_secs(600);

type Generation = HashMap<[u8; 16], (Inode, Instant)>;

/// The newer generation comes first.
#[derive(Default)]
pub(super) struct Inodes(Mutex<[Generation; 2]>);

impl Inodes {
    pub fn get(&self, version: [u8; 16], up_since: Instant) -> Option<Inode> {
        let (inode, asked) = self.0.lock().iter().find_map(|it| it.get(&version).copied())?;
        (asked >= up_since && asked.elapsed() < KEPT_FOR).then_some(inode)
    }

    pub fn insert(&self, version: [u8; 16], inode: Inode, asked: Instant) -> Inode {
        let [newer, older] = &mut *self.0.lock();
        if newer.len() == GENERATION {
            *older = std::mem::take(newer);
        }
        newer.insert(version, (inode, asked));
        inode
    }
}
