//! A local directory as an origin. It is read with the server's own identity.

mod digests;
mod links;
mod listing;
mod reader;
mod settled;
mod stamp;
mod tree;
mod workers;
mod writers;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::listing::Listings;
use self::reader::FileReader;
use self::settled::Settled;
use self::stamp::Stamp;
use self::tree::{Tree, failure};
use self::workers::Workers;
use self::writers::Writers;
use crate::uri::Uri;
use crate::{
    Entry, Error, ErrorKind, FileVersion, Links, Listing, Origin, OriginPath, Reader, Uncacheable,
    Versions, count_call,
};

pub(crate) struct DirectoryOrigin {
    tree: Arc<Tree>,
    listings: Arc<Listings>,
    settled: Arc<Settled>,
    writers: Arc<Writers>,
    workers: Workers,
}

impl DirectoryOrigin {
    pub fn new(directory: &str, deadline: Duration) -> Result<Self, Error> {
        Ok(Self {
            tree: Arc::new(Tree::new(directory)?),
            listings: Arc::default(),
            settled: Arc::default(),
            writers: Arc::default(),
            workers: Workers::new(deadline),
        })
    }

    async fn call<T: Send + 'static>(
        &self,
        op: &'static str,
        path: &OriginPath,
        work: impl FnOnce(&Tree, &OriginPath) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        count_call(op);
        let (name, tree, path) = (self.tree.name(path), self.tree.clone(), path.clone());
        self.workers.run(&name, move || work(&tree, &path)).await
    }

    fn version_of(&self, stamp: Stamp) -> FileVersion {
        let (id, length) = (stamp.version_id(self.uri()), stamp.length);
        FileVersion { id, length, hdfs: None, links: Links::default(), uncacheable: None }
    }

    /// The file's stamp, and how long it takes until a further write is sure to change it: for
    /// ever, while the file has a writer.
    async fn stamp(&self, path: &OriginPath) -> Result<(Stamp, Duration, Links), Error> {
        let (writers, settled) = (self.writers.clone(), self.settled.clone());
        self.call("stat", path, move |tree, path| {
            let now = stamp::file_clock();
            let (file, stamp) = tree.open_file(path)?;
            let unsettled = stamp.unsettled_for(now);
            let failed = |error| failure(&tree.name(path), error);
            let has_writer =
                unsettled.is_zero() && writers.may_exist(&file, stamp).map_err(failed)?;
            let links = links::links_of(&tree.name(path), &file).map_err(failed)?;
            if unsettled.is_zero() && !has_writer && links == Links::default() {
                settled.add(&tree.absolute(path), &file, stamp);
            }
            Ok((stamp, if has_writer { Duration::MAX } else { unsettled }, links))
        })
        .await
    }
}

#[async_trait]
impl Origin for DirectoryOrigin {
    fn uri(&self) -> &str {
        self.tree.uri()
    }

    fn backends(&self) -> Vec<String> {
        vec![self.tree.identity.clone()]
    }

    fn locate(&self, uri: &str) -> Option<Result<OriginPath, Error>> {
        self.tree.locate(Uri::split(uri).filter(Uri::is_local_file)?.path)
    }

    fn refuse_links(&self) {
        self.tree.refuse_links();
    }

    async fn version(&self, _user: &str, path: &OriginPath) -> Result<FileVersion, Error> {
        let (mut stamp, mut unsettled, mut links) = self.stamp(path).await?;
        if !unsettled.is_zero() && unsettled <= stamp::WORTH_WAITING {
            tokio::time::sleep(unsettled).await;
            (stamp, unsettled, links) = self.stamp(path).await?;
        }
        let uncacheable =
            (!unsettled.is_zero()).then_some(Uncacheable::Changing { inode: stamp.inode });
        Ok(FileVersion { links, uncacheable, ..self.version_of(stamp) })
    }

    fn version_at_once(&self, path: &OriginPath) -> Option<FileVersion> {
        let stamp = self.settled.stamp_of(&self.tree.absolute(path))?;
        count_call("stat");
        Some(self.version_of(stamp))
    }

    async fn reader(
        &self,
        _user: &str,
        path: &OriginPath,
        version: &FileVersion,
    ) -> Result<Arc<dyn Reader>, Error> {
        let name = self.tree.name(path);
        let is_same = |stamp: &Stamp| match version.uncacheable {
            Some(Uncacheable::Changing { inode }) => stamp.inode == inode,
            _ => stamp.version_id(self.uri()) == version.id,
        };
        match self.call("open", path, Tree::open_file).await {
            Ok((file, stamp)) if is_same(&stamp) => {
                let stamp = version.uncacheable.is_none().then_some(stamp);
                let (file, version, workers) =
                    (Arc::new(file), version.clone(), self.workers.clone());
                Ok(Arc::new(FileReader { name, file, stamp, version, workers }))
            }
            Err(error)
                if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::PermissionDenied) =>
            {
                Err(error)
            }
            _ => Err(Error::changed(&name)),
        }
    }

    async fn status(&self, _user: &str, path: &OriginPath) -> Result<Entry, Error> {
        self.call("stat", path, Tree::status).await
    }

    async fn list(&self, user: &str, path: &OriginPath, after: &str) -> Result<Listing, Error> {
        Ok(self.list_versions(user, path, after).await?.0)
    }

    async fn list_versions(
        &self,
        _user: &str,
        path: &OriginPath,
        after: &str,
    ) -> Result<(Listing, Versions), Error> {
        let (listings, after) = (self.listings.clone(), after.to_owned());
        self.call("list", path, move |tree, path| listings.page(tree, path, &after)).await
    }
}
