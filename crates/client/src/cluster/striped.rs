//! One version of a file across a cluster. It is opened on a member when a read first goes there,
//! and always with the version that the first open found.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Weak};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use ringcache_protocol::cluster::Position;
use tokio::sync::OnceCell;

use super::Cluster;
use super::node::Node;
use super::route::Aim;
use crate::link::Link;
use crate::node_file::NodeFile;
use crate::session::Session;
use crate::{Buffer, ByteRange, Code, OpenOptions, Result, Warmed};

/// Of one read that spans several. Each takes a buffer of its own.
const STRIPES_AT_ONCE: usize = 8;

type Slot = Arc<OnceCell<Arc<NodeFile>>>;

#[derive(Debug)]
pub(crate) struct Striped {
    cluster: Arc<Cluster>,
    pub first: Arc<NodeFile>,
    opened: Mutex<Vec<(Weak<Node>, Slot)>>,
}

/// The parts of a read in one stripe, and where each goes in the caller's buffer.
#[derive(Default)]
struct Share {
    ranges: Vec<ByteRange>,
    places: Vec<usize>,
}

impl Striped {
    pub async fn open(
        cluster: &Arc<Cluster>,
        session: &Session,
        path: &str,
        options: OpenOptions,
    ) -> Result<Self> {
        let aim = Aim::First(cluster.ring().position(path, 0));
        let opening = cluster.route(aim, |node, link| async move {
            Ok((node, NodeFile::open(session.on(link), path, options).await?))
        });
        let (node, first) = opening.await?;
        let opened = vec![(Arc::downgrade(&node), Arc::new(first.clone().into()))];
        Ok(Self { cluster: cluster.clone(), first, opened: opened.into() })
    }

    pub async fn read(&self, ranges: &[ByteRange], mut buffer: Buffer) -> Result<Buffer> {
        let shares = self.share_out(&buffer.lay_out(ranges, self.first.opened.length)?);
        match shares.first_key_value() {
            None => return Ok(buffer),
            Some((position, _)) if shares.len() == 1 => {
                return self.read_stripe(*position, ranges, buffer).await;
            }
            Some(_) => {}
        }
        let reads = stream::iter(shares).map(|(position, share)| async move {
            self.read_stripe(position, &share.ranges, Buffer::new()).await.map(|it| (it, share))
        });
        let mut reads = reads.buffer_unordered(STRIPES_AT_ONCE);
        while let Some((read, share)) = reads.next().await.transpose()? {
            buffer.copy_in(&read, &share.places);
        }
        Ok(buffer)
    }

    /// What a member refuses is not tried elsewhere, where no read would look for it.
    pub async fn warm(&self, range: ByteRange) -> Result<Warmed> {
        let (ring, mut total) = (self.cluster.ring(), Warmed::default());
        for part in ring.stripes(range.offset..range.offset + range.length) {
            let aim = Aim::First(ring.position(&self.first.path, part.start));
            let range = ByteRange { offset: part.start, length: part.end - part.start };
            let warming = self.cluster.route(aim, |node, link| async move {
                match self.file_on(&node, link).await?.warm(range).await {
                    Err(error) if error.blames_server() => Err(error),
                    answer => Ok(answer),
                }
            });
            let warmed = warming.await??;
            total.loaded_bytes += warmed.loaded_bytes;
            total.already_on_disk_bytes += warmed.already_on_disk_bytes;
        }
        Ok(total)
    }

    /// A range has at most one part in a stripe, so no share has too many for a request.
    fn share_out(&self, ranges: &[ByteRange]) -> BTreeMap<Position, Share> {
        let (ring, mut shares, mut place) = (self.cluster.ring(), BTreeMap::<_, Share>::new(), 0);
        for part in ranges.iter().flat_map(|it| ring.stripes(it.offset..it.offset + it.length)) {
            let share = shares.entry(ring.position(&self.first.path, part.start)).or_default();
            share.ranges.push(ByteRange { offset: part.start, length: part.end - part.start });
            share.places.push(place);
            place += (part.end - part.start) as usize;
        }
        shares
    }

    async fn read_stripe(
        &self,
        position: Position,
        ranges: &[ByteRange],
        mut buffer: Buffer,
    ) -> Result<Buffer> {
        let reading = self.cluster.route(Aim::Spread(position), |node, link| {
            let buffer = mem::take(&mut buffer);
            async move { self.file_on(&node, link).await?.read(ranges, buffer).await }
        });
        match reading.await {
            // The path has moved on, but the first handle may still reach the version.
            Err(error)
                if matches!(
                    error.code(),
                    Some(
                        Code::NotFound
                            | Code::FileChanged
                            | Code::PermissionDenied
                            | Code::IsDirectory
                            | Code::NotDirectory
                    )
                ) =>
            {
                self.first.read(ranges, Buffer::new()).await.or(Err(error))
            }
            outcome => outcome,
        }
    }

    async fn file_on(&self, node: &Arc<Node>, link: Arc<Link>) -> Result<Arc<NodeFile>> {
        let open = || Box::pin(self.first.on(self.first.session.on(link)));
        self.slot(node).get_or_try_init(open).await.cloned()
    }

    fn slot(&self, node: &Arc<Node>) -> Slot {
        let mut opened = self.opened.lock();
        if let Some((_, slot)) = opened.iter().find(|(on, _)| on.as_ptr() == Arc::as_ptr(node)) {
            return slot.clone();
        }
        opened.retain(|(on, _)| on.strong_count() > 0);
        opened.push_mut((Arc::downgrade(node), Slot::default())).1.clone()
    }
}
