//! Reads one version of an object, with a ranged GET for each run. Each reply names the version
//! that it is of, so binding takes no call and nothing needs confirming.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use futures::future::Either;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use tokio::sync::OwnedSemaphorePermit;

use super::Bucket;
use crate::{Error, ErrorKind, FileVersion, OriginPath, Reader, Run};

pub(super) struct ObjectReader {
    pub bucket: Arc<Bucket>,
    pub path: OriginPath,
    pub version: FileVersion,
}

struct Body {
    pieces: BoxStream<'static, object_store::Result<Bytes>>,
    _turn: OwnedSemaphorePermit,
}

impl ObjectReader {
    async fn get(&self, range: Range<u64>) -> Result<Body, Error> {
        let Self { bucket, path, version } = self;
        let turn = bucket.streams.clone().acquire_owned().map(|it| Ok(it.expect("never closed")));
        let _turn = bucket.in_time(path, turn).await?;
        let ask = || bucket.stream(path, range.clone());
        let reply = match bucket.hedger.race(ask(), ask().map(Result::ok)).await {
            Either::Left(reply) => reply,
            Either::Right(reply) => Ok(reply),
        };
        match reply {
            Err(error) if error.kind != ErrorKind::NotFound => Err(error),
            Ok(reply) if bucket.version_id(&reply.meta) == Some(version.id) => {
                Ok(Body { pieces: reply.into_stream(), _turn })
            }
            _ => Err(Error::changed(&bucket.name_of(path))),
        }
    }
}

impl Reader for ObjectReader {
    fn run(self: Arc<Self>, range: Range<u64>) -> Result<Box<dyn Run>, Error> {
        self.version.check_range(&self.bucket.name_of(&self.path), &range)?;
        Ok(Box::new(ObjectRun { reader: self, rest: range, body: None, received: Bytes::new() }))
    }
}

struct ObjectRun {
    reader: Arc<ObjectReader>,
    /// What has not been received.
    rest: Range<u64>,
    /// The store's client resumes one that breaks off.
    body: Option<Body>,
    received: Bytes,
}

#[async_trait]
impl Run for ObjectRun {
    async fn ready(&mut self) -> Result<(), Error> {
        let ObjectReader { bucket, path, .. } = &*self.reader;
        while self.received.is_empty() {
            let body = match &mut self.body {
                Some(body) => body,
                none => none.insert(self.reader.get(self.rest.clone()).await?),
            };
            self.received = bucket.call(path, body.pieces.try_next()).await?.ok_or_else(|| {
                let message = format!(
                    "{}: its reply ended at byte {}",
                    bucket.name_of(path),
                    self.rest.start
                );
                Error::new(ErrorKind::Unavailable, message)
            })?;
            self.rest.start += self.received.len() as u64;
            // A connection is used again only if its reply was read to the end.
            if let Some(mut body) = self.body.take_if(|_| self.rest.is_empty()) {
                bucket.call(path, body.pieces.try_next()).await?;
            }
        }
        Ok(())
    }

    async fn read(&mut self, mut into: &mut [u8]) -> Result<(), Error> {
        let reader = self.reader.clone();
        let fill = async {
            while !into.is_empty() {
                self.ready().await?;
                let part = into.split_off_mut(..self.received.len().min(into.len()));
                self.received.copy_to_slice(part.expect("a part that fits"));
            }
            Ok(())
        };
        reader.bucket.in_time(&reader.path, fill).await
    }
}
