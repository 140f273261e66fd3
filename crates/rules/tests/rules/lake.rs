//! The policy on the made-up lake, against LRU and against rules.

use ringcache_rules::lake::Shape;
use ringcache_rules::trace::TraceRead;

use crate::reference::{Cache, Days, Lru, Ours};

const MIB: u64 = 1 << 20;
const CAPACITY: u64 = 1024 * MIB;

fn days(shape: Shape) -> Days {
    Days { shape, capacity_bytes: CAPACITY, seed: 7, count: 9 }
}

#[test]
fn no_shape_loses_to_lru_or_to_a_restart() {
    for (name, shape) in Shape::ALL {
        let ours = |restart_day| days(shape).play(Ours::new(CAPACITY), |_| false, restart_day);
        let (lru, steady) = (days(shape).play(Lru::new(CAPACITY), |_| false, None), ours(None));
        assert!(steady.hits() >= lru.hits() - 2.0, "{name}: {steady:?} {lru:?}");
        // Only recency tells that a working set has gone, and there LRU makes no mistakes.
        let mistakes = if shape == Shape::Shift { lru.origin / 100 } else { 0 };
        assert!(steady.origin <= lru.origin + mistakes, "{name}: {steady:?} {lru:?}");
        assert!(ours(Some(5)).hits() >= steady.hits() - 1.0, "{name}");
    }
}

#[test]
fn the_mix_needs_no_rules() {
    let mix = days(Shape::Mix);
    let ours = mix.play(Ours::new(CAPACITY), |_| false, None);
    let (lru, ruled) = (mix.play(Lru::new(CAPACITY), |_| false, None), mix.best_rules());
    let hits = ours.hits();
    assert!(hits >= ruled - 3.0 && hits >= lru.hits() + 15.0, "{hits} {ruled} {}", lru.hits());
    assert!(ours.written * 4 < lru.written, "{ours:?} {lru:?}");
}

#[test]
fn what_is_read_once_is_neither_a_hit_nor_written() {
    let etl = days(Shape::Etl).play(Ours::new(CAPACITY), |_| false, None);
    assert_eq!((etl.hit, etl.origin), (0, etl.requested));
    assert!(etl.percent(etl.written) < 0.1, "{etl:?}");
}

#[test]
fn scans_side_by_side_are_one_use_each_however_many() {
    for files in [1, 3000] {
        let mut cache = Ours::new(CAPACITY);
        for quarter in 0..4 {
            for scan in 0..3000 {
                let (file, offset) =
                    (&format!("/t/{}", scan % files), scan * MIB + quarter * MIB / 4);
                cache.read(&TraceRead { file, file_length: 1 << 40, offset, length: MIB / 4 });
            }
        }
        let figures = cache.figures();
        assert!(figures.hit < 2 * MIB && figures.written < CAPACITY, "{figures:?}");
    }
}
