use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use ringcache_engine::memory::{MAX_SEGMENT_BYTES, Segment, SegmentAllocator};

const ARENA: usize = 4 * MAX_SEGMENT_BYTES;
const KIB: usize = 1024;

#[derive(Clone, Debug)]
enum Step {
    Segment(usize),
    Run(usize),
    Free(Index),
}

fn step() -> impl Strategy<Value = Step> {
    let size = || (0u32..22).prop_flat_map(|bits| 1usize..=1 << bits);
    prop_oneof![
        size().prop_map(Step::Segment),
        size().prop_map(Step::Run),
        any::<Index>().prop_map(Step::Free),
    ]
}

/// The model: the segments in use, by offset.
fn is_free(used: &BTreeMap<usize, Segment>, offset: usize, bytes: usize) -> bool {
    used.range(..offset + bytes).next_back().is_none_or(|(at, it)| at + it.bytes() <= offset)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_allocator_follows_its_model(steps in prop::collection::vec(step(), 0..200)) {
        let mut allocator = SegmentAllocator::new(ARENA);
        let mut used = BTreeMap::new();
        for step in steps {
            let (wanted, sizes, result) = match step {
                Step::Segment(bytes) => {
                    (bytes, &[128, 256, 512, 1024, 2048][..], allocator.allocate(bytes))
                }
                Step::Run(bytes) => {
                    let sizes = &[4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048][..];
                    (bytes, sizes, allocator.allocate_run(bytes))
                }
                Step::Free(_) if used.is_empty() => continue,
                Step::Free(which) => {
                    let offset = *used.keys().nth(which.index(used.len())).unwrap();
                    allocator.free(used.remove(&offset).unwrap());
                    continue;
                }
            };
            let smallest = sizes.iter().map(|size| size * KIB).find(|&it| it >= wanted).unwrap();
            let Some(segment) = result else {
                let mut places = (0..ARENA).step_by(smallest);
                prop_assert!(!places.any(|at| is_free(&used, at, smallest)), "refused with room");
                continue;
            };
            prop_assert_eq!(segment.bytes(), smallest);
            prop_assert_eq!(segment.offset() % smallest, 0);
            prop_assert!(segment.offset() + smallest <= ARENA);
            prop_assert!(is_free(&used, segment.offset(), smallest), "overlap");
            used.insert(segment.offset(), segment);
            prop_assert_eq!(allocator.used_bytes(), used.values().map(Segment::bytes).sum::<usize>());
        }
        used.into_values().for_each(|segment| allocator.free(segment));
        let free: Vec<_> = allocator.sizes().filter(|size| size.free > 0).collect();
        prop_assert_eq!((free.len(), free[0].bytes, free[0].free), (1, MAX_SEGMENT_BYTES, 4));
    }
}

#[test]
fn more_than_the_largest_tier_is_refused() {
    let mut allocator = SegmentAllocator::new(ARENA);
    assert_eq!(allocator.allocate(MAX_SEGMENT_BYTES + 1), None);
    assert_eq!(allocator.allocate(usize::MAX), None);
}
