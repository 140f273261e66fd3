use ringcache_simulator::{Event, Outcome, run};

const QUICK_SEEDS: u64 = 150;

fn outcome(seed: u64) -> Outcome {
    run(seed, false).unwrap_or_else(|failure| {
        panic!(
            "{failure}\nsee: cargo run -p ringcache-simulator -- --from {seed} --seeds 1 --trace"
        )
    })
}

#[test]
fn the_quick_seeds_are_clean_and_reach_every_kind_of_event() {
    let outcomes: Vec<_> = (0..QUICK_SEEDS).map(outcome).collect();
    for event in Event::ALL {
        assert!(outcomes.iter().any(|it| it.count(event) > 0), "no seed reaches {event:?}");
    }
}

#[test]
fn one_seed_gives_one_trace() {
    let traces = || (0..20).map(outcome).collect::<Vec<_>>();
    let first = traces();
    // Another thread has other addresses, hash keys and random numbers in its runtime.
    assert_eq!(first, std::thread::spawn(traces).join().unwrap());
    assert!(first.windows(2).all(|pair| pair[0].digest != pair[1].digest));
}
