//! Which stripes are hot on a node, and how their readers share them out.

use std::collections::HashMap;
use std::time::Duration;

use super::Position;
use crate::wire::records;

/// A scan is not worth a second copy, however fast it is: a hot stripe is read many times over.
const MIN_REREADS: f64 = 4.0;
const MIN_HOT_BYTES: f64 = (64 << 20) as f64;
/// Of the node's traffic. It also bounds the number of hot stripes.
const MIN_HOT_SHARE: f64 = 0.02;
const FORGOTTEN_BYTES: f64 = (256 << 10) as f64;
/// The time in which a read's weight falls to 1/e.
const DECAY_TIME: Duration = Duration::from_secs(10);

records! {
    #[derive(Default)]
    pub struct Load {
        pub bytes_per_second: u64,
        /// The stripes that are worth reading from their replicas too.
        pub hot: Vec<Position>,
    }
}

/// A node's recent reads.
#[derive(Debug, Default)]
pub struct Heat {
    bytes: f64,
    stripes: HashMap<Position, Stripe>,
}

#[derive(Debug)]
struct Stripe {
    read_bytes: f64,
    length: f64,
}

impl Heat {
    /// `length` is the stripe's, which is short at the end of a file.
    pub fn record(&mut self, position: Position, length: u64, read_bytes: u64) {
        let cold = Stripe { read_bytes: 0.0, length: length as f64 };
        self.stripes.entry(position).or_insert(cold).read_bytes += read_bytes as f64;
        self.bytes += read_bytes as f64;
    }

    /// Lets time pass, and says how things stand.
    pub fn advance(&mut self, elapsed: Duration) -> Load {
        let kept = (-elapsed.div_duration_f64(DECAY_TIME)).exp();
        self.bytes *= kept;
        self.stripes.retain(|_, stripe| {
            stripe.read_bytes *= kept;
            stripe.read_bytes >= FORGOTTEN_BYTES
        });
        let least = MIN_HOT_BYTES.max(MIN_HOT_SHARE * self.bytes);
        let is_hot = |stripe: &Stripe| stripe.read_bytes >= least.max(MIN_REREADS * stripe.length);
        Load {
            bytes_per_second: (self.bytes / DECAY_TIME.as_secs_f64()) as u64,
            hot: self.stripes.iter().filter(|(_, it)| is_hot(it)).map(|(at, _)| *at).collect(),
        }
    }
}

/// Picks a replica for one read of a hot stripe, given their loads and a random number below 1.
/// The odds go by 1/load². Always taking the idlest would stampede it, as loads are a second old.
pub fn spread(loads: &[u64], random: f64) -> usize {
    let odds = loads.iter().map(|load| (*load as f64 + 1.0).powi(-2));
    let mut left = random * odds.clone().sum::<f64>();
    let mut odds = odds.map(|its| {
        left -= its;
        left
    });
    odds.position(|left| left < 0.0).unwrap_or(0)
}
