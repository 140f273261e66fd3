use std::hint::black_box;

use criterion::Criterion;
use ringcache_engine::memory::SegmentAllocator;

const ARENA_BYTES: usize = 1 << 30;
/// About 80% of the arena, at the mean of the ten sizes.
const HELD: usize = 2000;

pub fn benchmarks(criterion: &mut Criterion) {
    // The smallest block splits a whole huge page, and merges it again.
    for (name, bytes) in [("4 KiB", 4 << 10), ("1 MiB", 1 << 20)] {
        let mut allocator = SegmentAllocator::new(ARENA_BYTES);
        criterion.bench_function(&format!("allocator/empty arena, {name}"), |bencher| {
            bencher.iter(|| {
                let segment = allocator.allocate_run(black_box(bytes)).expect("room");
                allocator.free(black_box(segment));
            });
        });
    }

    let mut random = fastrand::Rng::with_seed(1);
    let mut allocator = SegmentAllocator::new(ARENA_BYTES);
    // Each place keeps its size, so the arena stays equally full.
    let size_at = |place: usize| 4096 << (place % 10);
    let mut held: Vec<_> = (0..HELD).map(|place| allocator.allocate_run(size_at(place))).collect();
    criterion.bench_function("allocator/busy arena, mixed sizes", |bencher| {
        bencher.iter(|| {
            let place = random.usize(..HELD);
            allocator.free(held[place].take().expect("room"));
            held[place] = allocator.allocate_run(size_at(place));
        });
    });
}
