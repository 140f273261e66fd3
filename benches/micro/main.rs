//! The costs on every read's path that are not I/O: `cargo bench -p ringcache-benches`.

mod allocator;
mod codec;
mod index;

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};

criterion_group! {
    name = micro;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    targets = allocator::benchmarks, index::benchmarks, codec::benchmarks
}
criterion_main!(micro);
