//! What the probes have shown so far.

use ringcache_protocol::TxId;
use tokio::time::Instant;

/// Everything that HDFS had acknowledged when probe `round` began lies at or before `head`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Proof {
    pub round: u64,
    pub head: TxId,
    pub name_node: usize,
}

pub(crate) struct Probes {
    /// The last that has begun.
    pub round: u64,
    pub proof: Option<Proof>,
    /// Why the last one proved nothing.
    pub problem: Option<String>,
    /// When the last probe began whose head has been read, and an early one whose head has not.
    reached: Instant,
    pub ahead: Option<(Instant, TxId)>,
}

impl Probes {
    pub fn new() -> Self {
        Self { round: 0, proof: None, problem: None, reached: Instant::now(), ahead: None }
    }

    /// In seconds, for the metric only.
    pub fn lag_at(&mut self, position: TxId) -> f64 {
        if let Some((began, _)) = self.ahead.take_if(|(_, head)| *head <= position) {
            self.reached = began;
        }
        self.reached.elapsed().as_secs_f64()
    }
}
