//! One range of an HDFS file, read in order with one DataNode operation for each block under it.
//! It goes on from another source where one fails, or is overtaken by a hedge.

use std::ops::Range;
use std::sync::Arc;

use futures::future::Either;
use tokio::sync::OwnedSemaphorePermit;

use super::layout::{Extent, Unit};
use super::retry::Failure;
use super::shared::Shared;
use super::sources::{Source, Sources, Stream};

pub(super) struct BlockRun {
    /// What has not been read.
    pub rest: Range<u64>,
    /// One for each unit of the present group that has more to give. A step that fails or is
    /// dropped takes its stream with it, so each is always at its unit's next byte.
    streams: Vec<(Unit, Stream)>,
    /// Held from when the next bytes are awaited until they are read.
    turn: Option<OwnedSemaphorePermit>,
}

impl BlockRun {
    pub fn new(range: Range<u64>) -> Self {
        Self { rest: range, streams: Vec::new(), turn: None }
    }

    /// Fills `into` as far as the present block or cell goes, and returns how far that is. With
    /// nothing to fill, it waits until the next bytes are coming.
    pub async fn step(
        &mut self,
        shared: &Shared,
        sources: &Arc<Sources>,
        into: &mut [u8],
    ) -> Result<usize, Failure> {
        let extent = sources.layout.extent(&self.rest);
        let Extent { unit, ref within, bytes } = extent;
        let bytes = bytes.min(into.len() as u64) as usize;
        let kept = self.streams.iter().position(|(other, _)| *other == unit);
        let mut kept = kept.map(|at| self.streams.swap_remove(at).1);
        // A read already holds its memory. If it waited for a turn, two could wait for each other.
        let (_turn, needs_turn) = (self.turn.take().filter(|_| bytes > 0), bytes == 0);
        let pull = async |source: Source, stream: Option<Stream>, into: &mut [u8]| {
            let turn = match source.address().filter(|_| needs_turn) {
                Some(address) => Some(shared.data_nodes.turn(address).await),
                None => None,
            };
            let mut stream = match stream {
                Some(stream) => stream,
                None => sources.open(source, unit, within).await?,
            };
            sources.read(&mut stream, into).await.map(|()| (stream, turn))
        };
        let (stream, turn) = loop {
            let best = || sources.of(unit, within).into_iter().next();
            let first = kept.as_ref().map(Stream::source).or_else(best);
            let first = first.ok_or_else(|| sources.exhausted())?;
            let address = first.address().map(String::from);
            let hedge = async {
                let mut others = sources.of(unit, within).into_iter();
                let second = others.find(|it| it.address() != address.as_deref())?;
                let mut copy = vec![0; bytes];
                Some((Box::pin(pull(second, None, &mut copy)).await?, copy))
            };
            match shared.hedger.race(pull(first, kept.take(), &mut into[..bytes]), hedge).await {
                Either::Left(Some(pulled)) => break pulled,
                Either::Left(None) => {}
                Either::Right((pulled, copy)) => {
                    address.iter().for_each(|it| shared.data_nodes.was_overtaken(it));
                    into[..bytes].copy_from_slice(&copy);
                    break pulled;
                }
            }
        };
        self.turn = turn;
        self.rest.start += bytes as u64;
        if (bytes as u64) < within.end - within.start {
            self.streams.push((unit, stream));
        }
        Ok(bytes)
    }

    /// For when the blocks have been located again.
    pub fn restart(&mut self) {
        *self = Self::new(self.rest.clone());
    }
}
