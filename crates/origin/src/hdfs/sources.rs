//! Where a block's bytes can be had: from each of its replicas, or from the rest of its group.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use parking_lot::Mutex;

use super::datanode::{Replica, ReplicaStream};
use super::layout::{Layout, Unit};
use super::parity::add_multiple;
use super::retry::Failure;
use super::shared::Shared;

/// A rebuild adds up its streams so many bytes at a time.
const REBUILD_BYTES: usize = 64 << 10;

/// A file's blocks as they were located once. A replica that fails is not tried again.
pub(super) struct Sources {
    pub layout: Arc<Layout>,
    shared: Arc<Shared>,
    user: String,
    /// Addresses, each with a block's id.
    failed: Mutex<HashSet<(String, u64)>>,
    last_cause: Mutex<String>,
}

#[derive(Clone)]
pub(super) enum Source {
    Replica(Replica),
    Parity,
}

/// A range of one block.
pub(super) enum Stream {
    Replica(Box<ReplicaStream>),
    /// Each with its factor. A unit that ends sooner goes on as zeros.
    Parity(Vec<(ReplicaStream, u8)>),
}

impl Stream {
    pub fn source(&self) -> Source {
        match self {
            Self::Replica(stream) => Source::Replica(stream.replica.clone()),
            Self::Parity(_) => Source::Parity,
        }
    }
}

impl Source {
    pub fn address(&self) -> Option<&str> {
        match self {
            Self::Replica(replica) => Some(&replica.address),
            Self::Parity => None,
        }
    }
}

impl Sources {
    pub fn new(shared: &Arc<Shared>, user: &str, layout: Arc<Layout>) -> Arc<Self> {
        let (failed, last_cause) = Default::default();
        Arc::new(Self { layout, shared: shared.clone(), user: user.into(), failed, last_cause })
    }

    /// The best first. A DataNode that is avoided is still tried, but last.
    pub fn of(&self, unit: Unit, within: &Range<u64>) -> Vec<Source> {
        let parity = self.others(unit, within).map(|_| Source::Parity);
        let mut sources: Vec<_> = self.replicas(unit).map(Source::Replica).chain(parity).collect();
        let nodes = &self.shared.data_nodes;
        sources.sort_by_cached_key(|it| it.address().is_some_and(|it| nodes.is_avoided(it)));
        sources
    }

    /// Why a block has no source left.
    pub fn exhausted(&self) -> Failure {
        let cause = self.last_cause.lock();
        Failure::passing(format!(
            "no DataNode could serve one of its blocks: check it with hdfs fsck{cause}"
        ))
    }

    /// After `None`, [`Self::of`] has another answer.
    pub async fn open(&self, source: Source, unit: Unit, within: &Range<u64>) -> Option<Stream> {
        if let Source::Replica(replica) = source {
            return Some(Stream::Replica(Box::new(self.open_replica(replica, within).await?)));
        }
        let opens = self.others(unit, within)?.into_iter().map(async |(replica, factor)| {
            self.open_replica(replica, within).await.map(|stream| (stream, factor)).ok_or(())
        });
        try_join_all(opens).await.ok().map(Stream::Parity)
    }

    /// With nothing to fill, it waits until the next bytes are coming. `None` is as in `open`.
    pub async fn read(&self, stream: &mut Stream, into: &mut [u8]) -> Option<()> {
        let others = match stream {
            Stream::Replica(stream) => return self.read_replica(stream, into).await,
            Stream::Parity(others) => others,
        };
        let mut buffer = vec![0; into.len().min(REBUILD_BYTES)];
        for sum in into.chunks_mut(REBUILD_BYTES) {
            sum.fill(0);
            for (stream, factor) in others.iter_mut().filter(|it| it.0.remaining() > 0) {
                let bytes = &mut buffer[..stream.remaining().min(sum.len() as u64) as usize];
                self.read_replica(stream, bytes).await?;
                add_multiple(sum, bytes, *factor);
            }
        }
        Some(())
    }

    fn replicas(&self, unit: Unit) -> impl Iterator<Item = Replica> {
        let (block, nodes) = (self.layout.block(unit), &self.shared.data_nodes);
        let replicas = self.layout.replicas(unit);
        let replicas = replicas.map(move |(node, token)| nodes.replica(node, &block, token));
        replicas.filter(|it| !self.failed.lock().contains(&(it.address.clone(), it.block.id)))
    }

    /// The replicas and factors to rebuild `unit` from, if there are enough.
    fn others(&self, unit: Unit, within: &Range<u64>) -> Option<Vec<(Replica, u8)>> {
        let code = self.layout.striping?.code;
        let is_avoided = |replica: &Replica| self.shared.data_nodes.is_avoided(&replica.address);
        let indices = (0..code.data_units + code.parity_units).filter(|&it| it != unit.index);
        let mut usable: Vec<_> = indices
            .map(|index| Unit { index, ..unit })
            .filter_map(|other| match self.layout.block(other).bytes() <= within.start {
                true => Some((other.index, None)),
                false => Some((other.index, Some(self.replicas(other).min_by_key(is_avoided)?))),
            })
            .collect();
        usable.sort_by_cached_key(|(_, replica)| replica.as_ref().map(is_avoided));
        let (indices, replicas): (Vec<_>, Vec<_>) =
            usable.into_iter().take(code.data_units).unzip();
        let terms = replicas.into_iter().zip(code.factors(&indices, unit.index)?);
        Some(terms.filter_map(|(replica, factor)| Some((replica?, factor))).collect())
    }

    async fn open_replica(&self, replica: Replica, within: &Range<u64>) -> Option<ReplicaStream> {
        let range = within.start..within.end.min(replica.block.bytes());
        let opened = self.shared.data_nodes.open(&self.user, &replica, range).await;
        opened.inspect_err(|error| self.fail(&replica, error)).ok()
    }

    async fn read_replica(&self, stream: &mut ReplicaStream, into: &mut [u8]) -> Option<()> {
        let read = self.shared.data_nodes.read(stream, into).await;
        read.inspect_err(|error| self.fail(&stream.replica, error)).ok()
    }

    fn fail(&self, Replica { address, block, .. }: &Replica, error: &std::io::Error) {
        if self.failed.lock().insert((address.clone(), block.id)) {
            tracing::warn!("DataNode {address} did not serve block {}: {error}", block.id);
            *self.last_cause.lock() = format!(" (DataNode {address}: {error})");
        }
    }
}
