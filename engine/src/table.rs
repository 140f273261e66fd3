//! A hash table of 32-bit handles, in about seven bytes each. The usual kind doubles as it grows,
//! and would take up to twelve. Handles may share a hash.

use crate::memory::prefetch;

const WAYS: usize = 12;
/// In hundredths: the load at which it grows, and to which that brings it.
const MAX_LOAD: usize = 86;
const LOAD_AFTER_GROWING: usize = 70;
const RESERVED_LOAD: usize = 82;

/// One cache line.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Bucket {
    /// Zero for a free way.
    tags: [u8; WAYS],
    /// The handles that belong here or before, and lie behind it.
    passed: u32,
    handles: [u32; WAYS],
}

#[derive(Default)]
pub(crate) struct Table {
    buckets: Box<[Bucket]>,
    len: usize,
}

impl Table {
    pub fn with_capacity(handles: usize) -> Self {
        Self::with_load(handles, RESERVED_LOAD)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Every handle with this hash, and a few others.
    pub fn candidates(&self, hash: u64) -> impl Iterator<Item = u32> {
        let (mut path, mut bucket, mut ways) = (self.path(hash), None::<&Bucket>, 0u16);
        std::iter::from_fn(move || {
            while ways == 0 {
                if bucket.is_some_and(|it| it.passed == 0) {
                    return None;
                }
                ways = bucket.insert(&self.buckets[path.next()?]).ways_with(tag(hash));
            }
            let way = ways.trailing_zeros();
            ways &= ways - 1;
            Some(bucket?.handles[way as usize])
        })
    }

    pub fn prefetch(&self, hash: u64) {
        self.path(hash).take(1).for_each(|home| prefetch(&self.buckets[home]));
    }

    pub fn insert(&mut self, hash: u64, handle: u32, hash_of: impl Fn(u32) -> u64) {
        if !self.has_room_for(self.len + 1) {
            self.move_to(Self::with_load(self.len + 1, LOAD_AFTER_GROWING), hash_of);
        }
        self.place(hash, handle);
    }

    /// For so many handles in all.
    pub fn reserve(&mut self, handles: usize, hash_of: impl Fn(u32) -> u64) {
        if !self.has_room_for(handles) {
            self.move_to(Self::with_capacity(handles), hash_of);
        }
    }

    pub fn remove(&mut self, hash: u64, handle: u32) {
        for number in self.path(hash) {
            let bucket = &mut self.buckets[number];
            let is_it =
                |way: &usize| (bucket.tags[*way], bucket.handles[*way]) == (tag(hash), handle);
            if let Some(way) = (0..WAYS).find(is_it) {
                bucket.tags[way] = 0;
                self.len -= 1;
                return;
            }
            bucket.passed = bucket.passed.checked_sub(1).expect("a handle that is in the table");
        }
        panic!("the index lost track of a record");
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.buckets.iter().flat_map(Bucket::iter)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.buckets)
    }

    fn has_room_for(&self, handles: usize) -> bool {
        handles * 100 <= self.buckets.len() * WAYS * MAX_LOAD
    }

    fn move_to(&mut self, larger: Self, hash_of: impl Fn(u32) -> u64) {
        // A bucket's hashes are all fetched first, so that their cache misses overlap.
        for bucket in &std::mem::replace(self, larger).buckets {
            let mut moved = [(0, 0); WAYS];
            let count = bucket.iter().zip(&mut moved).map(|(it, to)| *to = (hash_of(it), it));
            let count = count.count();
            moved[..count].iter().for_each(|&(hash, handle)| self.place(hash, handle));
        }
    }

    fn with_load(handles: usize, load: usize) -> Self {
        let buckets = (handles * 100).div_ceil(WAYS * load);
        Self { buckets: vec![Bucket::default(); buckets].into(), len: 0 }
    }

    fn place(&mut self, hash: u64, handle: u32) {
        self.len += 1;
        for number in self.path(hash) {
            let bucket = &mut self.buckets[number];
            let way = bucket.ways_with(0).trailing_zeros() as usize;
            if way < WAYS {
                (bucket.tags[way], bucket.handles[way]) = (tag(hash), handle);
                return;
            }
            bucket.passed += 1;
        }
    }

    /// By the hash's low half. Callers pick their table by the bits above it.
    fn path(&self, hash: u64) -> impl Iterator<Item = usize> + use<> {
        let count = self.buckets.len();
        let home = ((u64::from(hash as u32) * count as u64) >> 32) as usize;
        (home..home + count).map(move |it| if it < count { it } else { it - count })
    }
}

impl Bucket {
    /// A bit for each.
    fn ways_with(&self, tag: u8) -> u16 {
        (0..WAYS).fold(0, |ways, way| ways | u16::from(self.tags[way] == tag) << way)
    }

    fn iter(&self) -> impl Iterator<Item = u32> {
        self.tags.iter().zip(self.handles).filter(|(tag, _)| **tag != 0).map(|(_, handle)| handle)
    }
}

fn tag(hash: u64) -> u8 {
    ((hash >> 56) as u8).max(1)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_set_however_its_hashes_collide() {
        for distinct in [1, 7, u32::MAX] {
            let hash = |it: u32| u64::from(it % distinct).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let (mut table, mut set) = (Table::default(), BTreeSet::new());
            let mut random = fastrand::Rng::with_seed(1);
            for handle in (0..20_000).map(|_| random.u32(..600)) {
                let found = table.candidates(hash(handle)).filter(|it| *it == handle).count();
                assert_eq!(found, usize::from(set.contains(&handle)));
                match set.insert(handle) || !set.remove(&handle) {
                    true => table.insert(hash(handle), handle, hash),
                    false => table.remove(hash(handle), handle),
                }
            }
            assert_eq!(BTreeSet::from_iter(table.iter()), set);
            set.into_iter().for_each(|handle| table.remove(hash(handle), handle));
            assert!(table.is_empty() && table.buckets.iter().all(|it| it.passed == 0));
        }
    }
}
