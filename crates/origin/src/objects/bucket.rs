//! Calls on the objects under one prefix, each with a deadline and an error in our terms.

use std::error::Error as _;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, stream};
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::{Error as PathError, Path};
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStoreExt};
use tokio::sync::Semaphore;

use super::presigned::{Accepted, PresignedClient};
use super::stores::{Cloud, Store};
use crate::hedge::Hedger;
use crate::uri::Uri;
use crate::{Credentials, Error, ErrorKind, FileVersion, OriginPath};

/// In S3 and in GCS.
pub(super) const MAX_KEY_BYTES: usize = 1024;
/// GCS takes a request for each, and all must end within one deadline.
const DELETIONS_PER_CALL: usize = 100;
/// Ranged GETs at once. Each has a connection, and its buffer on the heap.
const MAX_STREAMS: usize = 64;

/// `s3://BUCKET[/PREFIX]` or `gs://BUCKET[/PREFIX]`. Its calls need a Tokio runtime.
pub struct Bucket {
    store: Arc<dyn Store>,
    /// Only for S3.
    presigned: Option<PresignedClient>,
    cloud: Cloud,
    name: String,
    root: OriginPath,
    uri: String,
    deadline: Duration,
    pub(super) hedger: Hedger,
    pub(super) streams: Arc<Semaphore>,
}

impl Bucket {
    /// Sends nothing. `deadline` is the longest that one call may take, retries included.
    pub fn open(uri: &str, deadline: Duration, credentials: &Credentials) -> Result<Self, Error> {
        let refuse = |cause: &str| Error::misconfigured(format!("{uri}: {cause}"));
        let parts = Uri::split(uri).and_then(|parts| Some((Cloud::of(&parts.scheme)?, parts)));
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let Some((cloud, parts)) = parts.filter(|(_, parts)| is_name(parts.authority)) else {
            return Err(refuse("write s3://BUCKET[/PREFIX] or gs://BUCKET[/PREFIX]"));
        };
        let name = parts.authority.to_owned();
        let root = OriginPath::parse(&format!("/{}", parts.path));
        let root = root.map_err(|error| refuse(&error.message))?;
        let store = cloud.store(&name, deadline, credentials).map_err(|cause| refuse(&cause))?;
        let presigned = cloud.presigned_client(&name).map_err(|cause| refuse(&cause))?;
        let streams = Arc::new(Semaphore::new(MAX_STREAMS));
        let uri = format!("{}://{name}{}", cloud.scheme(), root.as_prefix());
        let hedger = Hedger::new();
        Ok(Self { store, presigned, cloud, name, root, uri, deadline, hedger, streams })
    }

    pub(super) fn endpoint(&self) -> Option<String> {
        self.cloud.endpoint()
    }

    /// Canonical, with no trailing slash.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The object's length.
    pub async fn length(&self, path: &OriginPath) -> Result<u64, Error> {
        Ok(self.head(path).await?.size)
    }

    /// The part of `range` that the object has, and the Unix second when it was written.
    pub async fn get(&self, path: &OriginPath, range: Range<u64>) -> Result<(Vec<u8>, u64), Error> {
        let read = async {
            let reply = self.stream(path, range).await?;
            let written = reply.meta.last_modified.timestamp().max(0) as u64;
            Ok((self.call(path, reply.bytes()).await?.into(), written))
        };
        self.in_time(path, read).await
    }

    /// Creates or replaces an object, all at once.
    pub async fn put(&self, path: &OriginPath, bytes: Vec<u8>) -> Result<(), Error> {
        self.call(path, self.store.put(&self.key(path)?, bytes.into())).await.map(drop)
    }

    /// Every object below `folder`, at any depth, a page of them at a time.
    pub fn objects_under(
        &self,
        folder: OriginPath,
    ) -> impl Stream<Item = Result<Vec<OriginPath>, Error>> + Send {
        stream::try_unfold(Some((folder, None)), move |next| async move {
            let Some((folder, page_token)) = next else { return Ok(None) };
            let prefix = format!("{}/", self.key(&folder)?);
            let options = PaginatedListOptions { page_token, ..Default::default() };
            let page =
                self.call(&folder, self.store.list_paginated(Some(&prefix), options)).await?;
            let path =
                |object: &ObjectMeta| self.root.locate(&format!("/{}", object.location))?.ok();
            let paths = page.result.objects.iter().filter_map(path).collect();
            Ok(Some((paths, page.page_token.map(|token| (folder, Some(token))))))
        })
    }

    /// One that is gone already is no error.
    pub async fn delete(&self, paths: &[OriginPath]) -> Result<(), Error> {
        for paths in paths.chunks(DELETIONS_PER_CALL) {
            let keys: Vec<_> = paths.iter().map(|it| self.key(it)).collect::<Result<_, _>>()?;
            let mut deletions = self.store.delete_stream(stream::iter(keys).map(Ok).boxed());
            let all = async {
                while let Some(deleted) = deletions.next().await {
                    if !matches!(deleted, Err(object_store::Error::NotFound { .. })) {
                        deleted?;
                    }
                }
                Ok(())
            };
            self.call(&paths[0], all).await?;
        }
        Ok(())
    }

    pub(super) fn locate(&self, uri: &str) -> Option<Result<OriginPath, Error>> {
        let uri = Uri::split(uri)?;
        (Cloud::of(&uri.scheme) == Some(self.cloud) && uri.authority == self.name)
            .then(|| self.root.locate(uri.path))?
    }

    /// What messages call `path`.
    pub(super) fn name_of(&self, path: &OriginPath) -> String {
        format!("{}{path}", self.uri)
    }

    pub(super) fn key(&self, path: &OriginPath) -> Result<Path, Error> {
        let key = Path::parse(format!("{}{path}", self.root.as_prefix())).ok();
        key.filter(|key| key.as_ref().len() <= MAX_KEY_BYTES).ok_or_else(|| {
            let message = format!(
                "{:?}: a key may have {MAX_KEY_BYTES} bytes, and no control character",
                self.name_of(path)
            );
            Error::new(ErrorKind::InvalidPath, message)
        })
    }

    pub(super) async fn head(&self, path: &OriginPath) -> Result<ObjectMeta, Error> {
        self.call(path, self.store.head(&self.key(path)?)).await
    }

    /// `None` if the store gave no ETag. A listing and a look at one object give the same id.
    pub(super) fn version_id(&self, object: &ObjectMeta) -> Option<[u8; 16]> {
        let tag = object.e_tag.as_ref()?.trim_matches('"');
        Some(self.id_of(&object.location, tag, object.size))
    }

    fn id_of(&self, key: &Path, etag: &str, length: u64) -> [u8; 16] {
        FileVersion::id_of(&[self.uri(), key.as_ref(), etag], &[length])
    }

    pub(super) fn takes_presigned(&self) -> bool {
        self.presigned.is_some()
    }

    /// The version is the one that the store showed to the reader, so no other is served to it.
    pub(super) async fn presigned_version(
        &self,
        path: &OriginPath,
        url: &str,
    ) -> Result<(FileVersion, String), Error> {
        let (name, key) = (self.name_of(path), self.key(path)?);
        let Some(client) = &self.presigned else {
            let message = format!("{name}: only S3 takes a presigned request");
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let Accepted { etag, length } =
            self.in_time(path, client.ask(&name, key.as_ref(), url)).await?;
        let (id, links) = (self.id_of(&key, &etag, length), Default::default());
        Ok((FileVersion { id, length, hdfs: None, uncacheable: None, links }, etag))
    }

    /// Returns once the reply has begun.
    pub(super) async fn stream(
        &self,
        path: &OriginPath,
        range: Range<u64>,
    ) -> Result<GetResult, Error> {
        let options = GetOptions { range: Some(range.into()), ..Default::default() };
        self.call(path, self.store.get_opts(&self.key(path)?, options)).await
    }

    /// One page of the keys that start with `prefix`, which are those under `directory`. The inner
    /// error is a key on that page that is no file name.
    pub(super) async fn list(
        &self,
        directory: &OriginPath,
        prefix: &str,
        options: PaginatedListOptions,
    ) -> Result<Result<PaginatedListResult, String>, Error> {
        let options = PaginatedListOptions { delimiter: Some("/".into()), ..options };
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        let page = self.store.list_paginated(prefix, options).map(|page| match page {
            Err(object_store::Error::InvalidPath {
                source: PathError::EmptySegment { path } | PathError::BadSegment { path, .. },
            }) => Ok(Err(path)),
            page => page.map(Ok),
        });
        self.call(directory, page).await
    }

    pub(super) async fn call<T>(
        &self,
        path: &OriginPath,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Error> {
        let call = AssertUnwindSafe(call).catch_unwind().map(|outcome| match outcome {
            Ok(result) => result.map_err(|error| explain(&self.name_of(path), &error)),
            // It unwraps the headers that it makes of its settings.
            Err(_panic) => Err(Error::misconfigured(format!(
                "{}: no request can be made: look for stray characters in the keys and the region",
                self.name_of(path)
            ))),
        });
        self.in_time(path, call).await
    }

    pub(super) async fn in_time<T>(
        &self,
        path: &OriginPath,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(self.deadline, work).await.unwrap_or_else(|_| {
            let (name, deadline) = (self.name_of(path), self.deadline);
            let message = format!("{name}: the store did not answer within {deadline:?}");
            Err(Error::new(ErrorKind::Unavailable, message))
        })
    }
}

fn explain(name: &str, error: &object_store::Error) -> Error {
    let text = error.to_string();
    // The code of an XML reply. The rest of one can quote the request's credentials.
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
    let code = code.map(|(code, _)| code);
    // A listing's failure has no type of its own.
    let status = text.split_once("status code: ").and_then(|(_, rest)| rest.split(':').next());
    let (kind, cause) = match (error, status, code) {
        (_, _, Some("NoSuchBucket")) => (ErrorKind::Misconfigured, "no such bucket".into()),
        (object_store::Error::NotFound { .. }, ..) => {
            (ErrorKind::NotFound, "no such file or directory".into())
        }
        // It has become shorter than what was asked of it.
        (_, Some(status), _) if status.starts_with("416") => return Error::changed(name),
        (object_store::Error::InvalidPath { source }, ..) => {
            let cause = source.to_string().escape_debug().to_string();
            (ErrorKind::Unsupported, format!("it holds a key that is no file name: {cause}"))
        }
        (_, Some(status), _) => {
            let answer = code.map_or(status.into(), |code| format!("{status}, {code}"));
            let (kind, advice) = match status.get(..3) {
                Some("401" | "403") => {
                    (ErrorKind::PermissionDenied, ": check the server's keys and their rights")
                }
                Some("400") => (ErrorKind::Misconfigured, ": check the keys and the region"),
                _ => (ErrorKind::Unavailable, ""),
            };
            if kind == ErrorKind::PermissionDenied || code.is_some_and(|it| it.ends_with("Token")) {
                metrics::counter!("ringcache_bucket_refusals_total").increment(1);
            }
            (kind, format!("the store answered {answer}{advice}"))
        }
        _ => {
            let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
            let root = root.map(|root| root.to_string()).filter(|root| !text.contains(root));
            (ErrorKind::Unavailable, root.map_or(text.clone(), |root| format!("{text}: {root}")))
        }
    };
    Error::new(kind, format!("{name}: {cause}"))
}
