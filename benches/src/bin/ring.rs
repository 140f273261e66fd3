//! Balance, movement and hot stripes, on the ring that servers and clients use. It is seeded, so
//! all but the times come out the same on any machine. Exits with 1 if a target is missed.

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ringcache_protocol::cluster::{Heat, Member, Position, Ring, View, spread};

const NODE_BYTES: u64 = 500_000_000_000;
const STRIPE_BYTES: u64 = 128 << 20;
const STRIPES_PER_FILE: u64 = 4;
const ID_SETS: u64 = 5;

const ZIPF_EXPONENT: f64 = 0.99;
const READ_BYTES: u64 = 8 << 20;
/// About 200 MB/s on the mean node.
const READS_PER_NODE_AND_SECOND: usize = 24;
const SECONDS: usize = 60;

fn ring(nodes: usize, seed: u64, replicas: u16) -> Ring {
    let mut random = fastrand::Rng::with_seed(seed);
    let member = |_| {
        let id = format!("{:016x}", random.u64(..));
        Member { id, capacity_bytes: NODE_BYTES, up: true, ..Member::default() }
    };
    let members = (0..nodes).map(member).collect();
    Ring::new(View { stripe_bytes: STRIPE_BYTES, replicas, members, ..View::default() })
}

/// As many as fill the cluster.
fn stripes(nodes: usize) -> Vec<Position> {
    let ring = Ring::new(View { stripe_bytes: STRIPE_BYTES, ..View::default() });
    let position = |number| {
        let file = number / STRIPES_PER_FILE;
        let path = format!("/warehouse/t{}/day={}/part-{file}.parquet", file % 97, file % 365);
        ring.position(&path, number % STRIPES_PER_FILE * STRIPE_BYTES)
    };
    (0..nodes as u64 * NODE_BYTES / STRIPE_BYTES).map(position).collect()
}

fn first_nodes(ring: &Ring, stripes: &[Position]) -> Vec<usize> {
    stripes.iter().map(|position| ring.rank(*position, 1, |_| true)[0]).collect()
}

fn peak_over_mean(amounts: &[u64]) -> f64 {
    let peak = amounts.iter().copied().max().unwrap_or(0);
    peak as f64 * amounts.len() as f64 / amounts.iter().sum::<u64>() as f64
}

/// Says whether the targets hold.
fn balance_and_movement(nodes: usize, stripes: &[Position]) -> bool {
    let (mut fullest, mut most_moved) = (0f64, 0f64);
    for seed in 0..ID_SETS {
        let began = Instant::now();
        let whole = ring(nodes, seed, 2);
        let built = began.elapsed();
        let before = first_nodes(&whole, stripes);
        if seed == 0 {
            let lookup = (began.elapsed() - built) / stripes.len() as u32;
            println!("  building the ring: {built:.1?}; a lookup: {lookup:?}");
        }
        let mut held = vec![0; nodes];
        before.iter().for_each(|node| held[*node] += 1);
        fullest = fullest.max(peak_over_mean(&held));

        let mut view = whole.view().clone();
        let leaver = (0..nodes).max_by_key(|node| held[*node]).unwrap_or(0);
        view.members.remove(leaver);
        let after = first_nodes(&Ring::new(view), stripes);
        let as_before = after.iter().map(|node| node + usize::from(*node >= leaver));
        let moved = as_before.zip(&before).filter(|(after, before)| after != *before).count();
        most_moved = most_moved.max(moved as f64 / stripes.len() as f64);
    }
    let count = nodes as u64;
    let by_modulo = stripes.iter().filter(|it| it.0 % count != it.0 % (count - 1)).count();
    println!("  fullest node over the mean, worst of {ID_SETS} sets of ids: {fullest:.3}");
    println!(
        "  moved when it leaves: {:.3}% ({:.2}/N); by modulo: {:.2}%",
        100.0 * most_moved,
        most_moved * nodes as f64,
        100.0 * by_modulo as f64 / stripes.len() as f64
    );
    fullest <= 1.15 && most_moved * nodes as f64 <= 1.25
}

/// Each second's reads go by the loads that nodes reported a second earlier. One replica means no
/// spreading. The second half of the run is measured.
fn hot_stripes(nodes: usize, stripes: &[Position], replicas: u16) {
    let (ring, mut random) = (ring(nodes, 0, replicas), fastrand::Rng::with_seed(1));
    let mut total = 0.0;
    let mut add_rank = |rank| {
        total += (rank as f64).powf(-ZIPF_EXPONENT);
        total
    };
    let popularity: Vec<_> = (1..=stripes.len()).map(&mut add_rank).collect();
    let mut heats: Vec<_> = (0..nodes).map(|_| Heat::default()).collect();
    let (mut served, mut copied) = (vec![0; nodes], HashSet::new());
    for second in 0..SECONDS {
        let loads: Vec<_> = heats.iter_mut().map(|it| it.advance(Duration::from_secs(1))).collect();
        for _ in 0..nodes * READS_PER_NODE_AND_SECOND {
            let draw = random.f64() * total;
            let position = stripes[popularity.partition_point(|so_far| *so_far < draw)];
            let holders = ring.rank(position, replicas.into(), |_| true);
            let mut node = holders[0];
            if loads[node].hot.contains(&position) {
                let rates: Vec<_> = holders.iter().map(|it| loads[*it].bytes_per_second).collect();
                node = holders[spread(&rates, random.f64())];
            }
            copied.extend((node != holders[0]).then_some((position, node)));
            heats[node].record(position, STRIPE_BYTES, READ_BYTES);
            served[node] += u64::from(second >= SECONDS / 2);
        }
    }
    println!(
        "  replicas {replicas}: busiest node over the mean {:.1}; extra copies {}; \
         the hottest stripe alone is {:.1} means",
        peak_over_mean(&served),
        copied.len(),
        nodes as f64 / total,
    );
}

fn main() -> ExitCode {
    let mut met = true;
    for nodes in [200, 2000] {
        let stripes = stripes(nodes);
        println!("{nodes} nodes, {} stripes", stripes.len());
        met &= balance_and_movement(nodes, &stripes);
        [1, 2, 4, 16].into_iter().for_each(|replicas| hot_stripes(nodes, &stripes, replicas));
    }
    ExitCode::from(u8::from(!met))
}
