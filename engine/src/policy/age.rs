//! Time, as the policy counts it: in bytes that were missed. A *lap* is as many as the disks hold.
//! Hits need no room, so they age nothing.

pub(super) const TICKS_PER_LAP: u32 = 4096;
/// Nothing is learnt or expected of a page that has gone unused for so long.
pub(super) const HORIZON: u32 = 16 * TICKS_PER_LAP;
/// Ages below this have one bucket for each doubling, and the others four.
const FINE_FROM: u32 = TICKS_PER_LAP / 64;
const COARSE_BUCKETS: usize = FINE_FROM.ilog2() as usize + 1;
pub(super) const BUCKETS: usize = bucket_of(HORIZON);

/// [`BUCKETS`] or more past the horizon.
pub(super) const fn bucket_of(age: u32) -> usize {
    if age < FINE_FROM {
        return (u32::BITS - age.leading_zeros()) as usize;
    }
    let octave = age.ilog2();
    COARSE_BUCKETS + (4 * (octave - FINE_FROM.ilog2()) + (age >> (octave - 2) & 3)) as usize
}

/// The first age in a bucket.
pub(super) fn start_of(bucket: usize) -> u32 {
    match bucket.checked_sub(COARSE_BUCKETS) {
        None => 1 << bucket >> 1,
        Some(fine) => (FINE_FROM / 4 * (4 + fine as u32 % 4)) << (fine / 4),
    }
}

pub(super) fn width_of(bucket: usize) -> u32 {
    start_of(bucket + 1) - start_of(bucket)
}

pub(super) fn laps(ticks: u32) -> f32 {
    ticks as f32 / TICKS_PER_LAP as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_age_lies_in_its_bucket() {
        for age in 0..=HORIZON {
            let bucket = bucket_of(age);
            assert!((start_of(bucket)..start_of(bucket + 1)).contains(&age), "{age}");
        }
        assert_eq!((bucket_of(HORIZON - 1), start_of(BUCKETS)), (BUCKETS - 1, HORIZON));
    }
}
