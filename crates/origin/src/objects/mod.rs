//! An S3 or GCS bucket as an origin. It is read with the server's own credentials.

mod bucket;
mod listing;
mod presigned;
mod reader;
mod stores;

use std::sync::Arc;

use async_trait::async_trait;
use object_store::ObjectMeta;
use xxhash_rust::xxh3::xxh3_64;

pub use self::bucket::Bucket;
use self::listing::Directory;
use self::reader::ObjectReader;
pub(crate) use self::stores::Cloud;
use crate::left_out::LeftOut;
use crate::{
    Entry, EntryKind, Error, ErrorKind, FileVersion, Listing, Origin, OriginPath, Reader, Versions,
    count_call,
};

/// Objects have no owner that a file system would know.
const OWNER: &str = "nobody";

pub(crate) struct ObjectOrigin(pub Arc<Bucket>);

impl ObjectOrigin {
    /// The object at `path`, or `None` for a directory.
    async fn find(&self, path: &OriginPath) -> Result<Option<ObjectMeta>, Error> {
        let directory = Directory::new(&self.0, path)?;
        if path.parent().is_none() {
            // The root is there even when empty, but the bucket and the keys may be wrong.
            return directory.exists().await.map(|_| None);
        }
        count_call("HeadObject");
        let found = match self.0.head(path).await {
            Ok(object) if object.size > 0 => return Ok(Some(object)),
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error),
            empty_or_missing => empty_or_missing,
        };
        match directory.exists().await {
            Ok(true) => Ok(None),
            Err(error) if error.kind != ErrorKind::PermissionDenied => Err(error),
            _ => found.map(Some),
        }
    }

    async fn object(&self, path: &OriginPath) -> Result<ObjectMeta, Error> {
        let found = self.find(path).await?;
        found.ok_or_else(|| self.refuse(ErrorKind::IsDirectory, path, "is a directory"))
    }

    fn refuse(&self, kind: ErrorKind, path: &OriginPath, cause: &str) -> Error {
        Error::new(kind, format!("{}: {cause}", self.0.name_of(path)))
    }

    fn entry(&self, path: &str, object: Option<&ObjectMeta>) -> Entry {
        // A listing has milliseconds that a look at one object has not.
        let seconds = object.map_or(0, |object| object.last_modified.timestamp());
        Entry {
            name: path.rsplit('/').next().unwrap_or_default().into(),
            kind: if object.is_some() { EntryKind::File } else { EntryKind::Directory },
            length: object.map_or(0, |object| object.size),
            modified_ms: (seconds * 1000).cast_unsigned(),
            mode: if object.is_some() { 0o444 } else { 0o555 },
            owner: OWNER.into(),
            group: OWNER.into(),
            file_id: xxh3_64(format!("{}{path}", self.uri()).as_bytes()),
            being_written: false,
        }
    }
}

#[async_trait]
impl Origin for ObjectOrigin {
    fn uri(&self) -> &str {
        self.0.uri()
    }

    fn backends(&self) -> Vec<String> {
        Vec::from_iter(self.0.endpoint())
    }

    fn takes_presigned(&self) -> bool {
        self.0.takes_presigned()
    }

    async fn presigned_version(
        &self,
        path: &OriginPath,
        url: &str,
    ) -> Result<(FileVersion, String), Error> {
        count_call("PresignedGet");
        self.0.presigned_version(path, url).await
    }

    fn locate(&self, uri: &str) -> Option<Result<OriginPath, Error>> {
        self.0.locate(uri)
    }

    async fn version(&self, _user: &str, path: &OriginPath) -> Result<FileVersion, Error> {
        let object = self.object(path).await?;
        let id = self.0.version_id(&object).ok_or_else(|| {
            self.refuse(ErrorKind::Unsupported, path, "the store gives no ETag to tell versions by")
        })?;
        Ok(FileVersion {
            id,
            length: object.size,
            hdfs: None,
            uncacheable: None,
            links: Default::default(),
        })
    }

    async fn reader(
        &self,
        _user: &str,
        path: &OriginPath,
        version: &FileVersion,
    ) -> Result<Arc<dyn Reader>, Error> {
        let (bucket, path, version) = (self.0.clone(), path.clone(), version.clone());
        Ok(Arc::new(ObjectReader { bucket, path, version }))
    }

    async fn status(&self, _user: &str, path: &OriginPath) -> Result<Entry, Error> {
        Ok(self.entry(path.as_str(), self.find(path).await?.as_ref()))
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
        let mut left_out = LeftOut::of(self.0.name_of(path));
        let (children, more) = Directory::new(&self.0, path)?.page(after, &mut left_out).await?;
        if children.is_empty() && self.find(path).await?.is_some() {
            return Err(self.refuse(ErrorKind::NotDirectory, path, "not a directory"));
        }
        let (mut entries, mut versions) = (Vec::new(), Versions::new());
        for (name, object) in children {
            entries.push(self.entry(&format!("{}/{name}", path.as_prefix()), object.as_ref()));
            versions.extend(object.and_then(|it| self.0.version_id(&it)).map(|id| (name, id)));
        }
        Ok((Listing { entries, more, left_out: left_out.reports }, versions))
    }
}
