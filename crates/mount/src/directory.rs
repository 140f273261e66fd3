//! An open directory. It holds one page of the listing, however large the directory is.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use fuser::{Errno, FileType, INodeNo, ReplyDirectory};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use ringcache_client::{Entry, Error};
use tokio::time::timeout;

use crate::inodes::{Inode, shown_number};
use crate::namespace::{Caller, DF_TIMEOUT, Namespace, errno};

/// The kernel fails the whole listing for a longer name.
const MAX_NAME_BYTES: usize = 1024;

pub struct Directory {
    /// Who opened it.
    caller: Caller,
    path: String,
    dots: [Row; 2],
    /// `None` after a failure.
    listing: Option<BoxStream<'static, Result<Entry, Error>>>,
    /// When the page that the listing is in was asked for.
    asked: Instant,
    /// The kernel asks again for the rows that its caller had no room for.
    rows: VecDeque<Row>,
    first_offset: u64,
}

#[derive(Clone)]
struct Row {
    number: INodeNo,
    kind: FileType,
    name: String,
}

impl Directory {
    /// Reads the first page, so that the origin's refusal comes from the open.
    pub async fn open(
        namespace: &Namespace,
        caller: Caller,
        number: INodeNo,
    ) -> Result<Self, Errno> {
        let Inode { path, entry, .. } = namespace.inode(number)?;
        let parent = match path.rsplit_once('/').filter(|_| number != INodeNo::ROOT) {
            Some((parent, _)) => namespace.inodes.lock().number_of(parent, &entry, None),
            None => number,
        };
        let dots = [(number, "."), (parent, "..")].map(|(number, name)| Row {
            number,
            kind: FileType::Directory,
            name: name.into(),
        });
        let (asked, rows) = (Instant::now(), VecDeque::new());
        let mut opened = Self { caller, path, dots, listing: None, asked, rows, first_offset: 0 };
        opened.rewind(namespace);
        let first = opened.read_row(namespace);
        let first = match number {
            INodeNo::ROOT => timeout(DF_TIMEOUT, first).await.unwrap_or(Ok(false)),
            _ => first.await,
        };
        match first {
            Ok(_) => Ok(opened),
            Err(error) => Err(namespace.open_failed(caller, &opened.path, error)),
        }
    }

    pub async fn read(
        &mut self,
        namespace: &Namespace,
        mut offset: u64,
        reply: &mut ReplyDirectory,
    ) -> Result<(), Errno> {
        if offset < self.first_offset || self.listing.is_none() {
            self.rewind(namespace);
        }
        let asked_offset = offset;
        loop {
            while self.first_offset < asked_offset && self.rows.pop_front().is_some() {
                self.first_offset += 1;
            }
            match self.rows.get((offset - self.first_offset) as usize) {
                Some(row) if reply.add(row.number, offset + 1, row.kind, &row.name) => {
                    return Ok(());
                }
                Some(_) => offset += 1,
                None => {
                    if !self.read_row(namespace).await.map_err(|error| errno(&self.path, &error))? {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn rewind(&mut self, namespace: &Namespace) {
        let path = format!("{}/", self.path);
        let name = path.clone();
        let report = Arc::new(move |report: &str| tracing::warn!("{name:?}: {report}"));
        let listing = namespace.client(self.caller).list_reporting(&path, report);
        (self.listing, self.asked) = (Some(listing.fuse().boxed()), Instant::now());
        (self.rows, self.first_offset) = (self.dots.clone().into(), 0);
    }

    /// False at the end. A call that is dropped leaves its request to the next.
    async fn read_row(&mut self, namespace: &Namespace) -> Result<bool, Error> {
        let Some(listing) = &mut self.listing else { return Ok(false) };
        let next = match listing.next().now_or_never() {
            Some(next) => next,
            None => {
                self.asked = Instant::now();
                listing.next().await
            }
        };
        let next = next.transpose().inspect_err(|_| self.listing = None)?;
        let Some(entry) = next else { return Ok(false) };
        let path = format!("{}/{}", self.path, entry.name);
        if entry.name.len() > MAX_NAME_BYTES {
            tracing::warn!("{path:?} is left out: its name has over {MAX_NAME_BYTES} bytes");
            return Ok(true);
        }
        let number = match entry.is_directory {
            true => namespace.inodes.lock().number_of(&path, &entry, None),
            false => shown_number(&path),
        };
        self.rows.push_back(Row { number, kind: kind_of(&entry), name: entry.name.clone() });
        // A lookup of each name often follows.
        namespace.remember(self.caller, path, entry, self.asked);
        Ok(true)
    }
}

pub fn kind_of(entry: &Entry) -> FileType {
    if entry.is_directory { FileType::Directory } else { FileType::RegularFile }
}
