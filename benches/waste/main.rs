//! How much of a full arena is wasted as the mix of sizes shifts, beside best fit.
//!
//! As in a cache, blocks are evicted until each request fits. Here they are picked at random.
//! Internal waste is rounding inside blocks; external waste is free space between them.

mod best_fit;

use std::time::Instant;

use fastrand::Rng;
use ringcache_engine::memory::{Segment, SegmentAllocator};

use self::best_fit::BestFit;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const ARENA_BYTES: usize = 1 << 30;
const CYCLES: usize = 10;
const REQUESTS_PER_PHASE: usize = 200_000;

/// A name, and how a size is drawn.
type Phase = (&'static str, fn(&mut Rng) -> usize);

const PHASES: [Phase; 5] = [
    ("Small files, 1 to 128 KiB", |random| random.usize(KIB..=128 * KIB)),
    ("Whole pages, 1 MiB", |_| MIB),
    ("The five tiers' sizes", |random| (128 * KIB) << random.usize(..5)),
    ("Pages, one in ten a tail", |random| match random.usize(..10) {
        0 => random.usize(1..=MIB),
        _ => MIB,
    }),
    ("Any size up to 2 MiB", |random| random.usize(1..=2 * MIB)),
];

trait Allocator {
    type Block;
    /// The block, and the bytes that it takes.
    fn take(&mut self, bytes: usize) -> Option<(Self::Block, usize)>;
    fn give_back(&mut self, block: Self::Block);
}

impl Allocator for SegmentAllocator {
    type Block = Segment;

    fn take(&mut self, bytes: usize) -> Option<(Segment, usize)> {
        let segment = self.allocate_run(bytes)?;
        let taken = segment.bytes();
        Some((segment, taken))
    }

    fn give_back(&mut self, block: Segment) {
        self.free(block);
    }
}

/// In bytes, summed over the state after each request.
#[derive(Clone, Copy, Default)]
struct Waste {
    internal: usize,
    external: usize,
}

impl Waste {
    fn cells(self) -> String {
        let percent = |sum| 100.0 * sum as f64 / (ARENA_BYTES * CYCLES * REQUESTS_PER_PHASE) as f64;
        format!("{:.1}% | {:.1}%", percent(self.internal), percent(self.external))
    }
}

/// Returns each phase's waste, and the nanoseconds that a request took with its evictions.
fn churn(mut allocator: impl Allocator) -> ([Waste; PHASES.len()], u128) {
    // Apart, so that both allocators are asked for the same sizes.
    let (mut sizes, mut victims) = (Rng::with_seed(1), Rng::with_seed(2));
    let (mut held, mut asked_bytes, mut taken_bytes) = (Vec::new(), 0, 0);
    let (mut wastes, began) = ([Waste::default(); PHASES.len()], Instant::now());
    for _ in 0..CYCLES {
        for ((_, draw), waste) in PHASES.iter().zip(&mut wastes) {
            for _ in 0..REQUESTS_PER_PHASE {
                let asked = draw(&mut sizes);
                let (block, taken) = loop {
                    if let Some(found) = allocator.take(asked) {
                        break found;
                    }
                    let (block, asked, taken) = held.swap_remove(victims.usize(..held.len()));
                    allocator.give_back(block);
                    (asked_bytes, taken_bytes) = (asked_bytes - asked, taken_bytes - taken);
                };
                held.push((block, asked, taken));
                (asked_bytes, taken_bytes) = (asked_bytes + asked, taken_bytes + taken);
                waste.internal += taken_bytes - asked_bytes;
                waste.external += ARENA_BYTES - taken_bytes;
            }
        }
    }
    (wastes, began.elapsed().as_nanos() / (CYCLES * PHASES.len() * REQUESTS_PER_PHASE) as u128)
}

fn main() {
    let (segments, segment_nanos) = churn(SegmentAllocator::new(ARENA_BYTES));
    let (best_fit, best_fit_nanos) = churn(BestFit::new(ARENA_BYTES));
    println!("| Phase | Segments: internal | external | Best fit: internal | external |");
    println!("|---|---|---|---|---|");
    for (((name, _), ours), theirs) in PHASES.iter().zip(segments).zip(best_fit) {
        println!("| {name} | {} | {} |", ours.cells(), theirs.cells());
    }
    println!("\nA request took {segment_nanos} ns with segments, {best_fit_nanos} with best fit.");
}
