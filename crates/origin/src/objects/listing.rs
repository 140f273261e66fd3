//! A prefix's keys as a directory's entries, in the order of their names.
//!
//! The store's order is another: it has the directory `a` as `a/`, which comes after `a-b` and
//! `a.txt`. So a page that ends with such a key may lack a directory that belongs in it, and each
//! name that could be one is asked for.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::list::{PaginatedListOptions, PaginatedListResult};

use super::Bucket;
use super::bucket::MAX_KEY_BYTES;
use crate::left_out::LeftOut;
use crate::origin::LISTING_ENTRIES;
use crate::{Error, ErrorKind, OriginPath, count_call};

const PROBES_AT_ONCE: usize = 8;
/// In a row. Each costs a call.
const MAX_STRAY_KEYS: usize = 1000;
const STRAY: &str = "it has an empty, `.` or `..` component, or a control character";

/// By name. `None` is a directory. Where an object has a directory's name, the object wins unless it is
/// empty, as the markers are that some tools leave for a folder.
pub(super) type Children = BTreeMap<String, Option<ObjectMeta>>;

pub(super) struct Directory<'a> {
    bucket: &'a Bucket,
    path: &'a OriginPath,
    /// Empty, or ending with a slash.
    prefix: String,
}

impl<'a> Directory<'a> {
    pub fn new(bucket: &'a Bucket, path: &'a OriginPath) -> Result<Self, Error> {
        let key = bucket.key(path)?;
        let prefix = if key.as_ref().is_empty() { String::new() } else { format!("{key}/") };
        Ok(Self { bucket, path, prefix })
    }

    pub async fn exists(&self) -> Result<bool, Error> {
        self.has_keys(&self.prefix).await
    }

    /// The first children after `after`, and whether there may be more.
    pub async fn page(
        &self,
        after: &str,
        left_out: &mut LeftOut,
    ) -> Result<(Children, bool), Error> {
        let offset = (!after.is_empty()).then(|| format!("{}{after}", self.prefix));
        let mut options = PaginatedListOptions { offset, ..Default::default() };
        let (mut children, mut last_key) = (Children::new(), String::new());
        let more = loop {
            let PaginatedListResult { result, page_token } = self.list(options, left_out).await?;
            let directories = result.common_prefixes.into_iter().map(|key| (key, None));
            let objects = result.objects.into_iter().map(|it| (it.location.clone(), Some(it)));
            for (key, object) in directories.chain(objects) {
                let name = key.as_ref().strip_prefix(&self.prefix).filter(|it| !it.is_empty());
                let Some(name) = name else {
                    // The marker that consoles leave for a folder has no name within it, and no bytes.
                    if object.is_none_or(|object| object.size > 0) {
                        left_out.add(format!("{key}/"), STRAY);
                    }
                    continue;
                };
                last_key =
                    last_key.max(format!("{name}{}", if object.is_some() { "" } else { "/" }));
                if name > after {
                    add(&mut children, name.into(), object, left_out);
                }
            }
            if page_token.is_none() || !children.is_empty() {
                break page_token.is_some();
            }
            options = PaginatedListOptions { page_token, ..Default::default() };
        };
        if more {
            for name in self.late_directories(&children, after, &last_key).await? {
                add(&mut children, name, None, left_out);
            }
        }
        let more = more || children.len() > LISTING_ENTRIES;
        Ok((children.into_iter().take(LISTING_ENTRIES).collect(), more))
    }

    async fn late_directories(
        &self,
        children: &Children,
        after: &str,
        last_key: &str,
    ) -> Result<Vec<String>, Error> {
        let names = last_key.match_indices(|c| c < '/').map(|(end, _)| &last_key[..end]);
        let names = names.chain(Some(last_key).filter(|key| !key.ends_with('/')));
        let names = names.filter(|&name| name > after && children.get(name) != Some(&None));
        let names: Vec<_> =
            names.filter(|&name| !matches!(name, "." | "..")).map(String::from).collect();
        let probes = stream::iter(names).map(|name| async move {
            let found = self.has_keys(&format!("{}{name}/", self.prefix)).await?;
            Ok::<_, Error>(found.then_some(name))
        });
        let found: Vec<_> = probes.buffer_unordered(PROBES_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn has_keys(&self, prefix: &str) -> Result<bool, Error> {
        if prefix.len() > MAX_KEY_BYTES {
            return Ok(false);
        }
        let options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        count_call("ListObjects");
        let Ok(PaginatedListResult { result, page_token }) =
            self.bucket.list(self.path, prefix, options).await?
        else {
            return Ok(true);
        };
        Ok(!result.objects.is_empty() || !result.common_prefixes.is_empty() || page_token.is_some())
    }

    /// One key that is no file name spoils its whole page. So the page is halved until it is sound, or
    /// is only that key, which is then skipped.
    async fn list(
        &self,
        mut options: PaginatedListOptions,
        left_out: &mut LeftOut,
    ) -> Result<PaginatedListResult, Error> {
        let (name, mut skipped) = (self.bucket.name_of(self.path), 0);
        while skipped < MAX_STRAY_KEYS {
            count_call("ListObjects");
            let stray = match self.bucket.list(self.path, &self.prefix, options.clone()).await? {
                Ok(page) => return Ok(page),
                Err(stray) => stray,
            };
            match options.max_keys.unwrap_or(LISTING_ENTRIES) {
                1 => {
                    left_out.add(&stray, STRAY);
                    let rest = stray.ends_with('/').then_some(char::MAX);
                    (options.offset, options.page_token) =
                        (Some(stray.chars().chain(rest).collect()), None);
                    skipped += 1;
                }
                keys => options.max_keys = Some(keys / 2),
            }
        }
        let message =
            format!("{name} has over {MAX_STRAY_KEYS} keys in a row that are no file names");
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}

fn add(children: &mut Children, name: String, new: Option<ObjectMeta>, left_out: &mut LeftOut) {
    let child = match (children.remove(&name), new) {
        (Some(None), Some(object)) | (Some(Some(object)), None) => {
            let hides = object.size > 0;
            if hides {
                left_out.add(format!("{name}/"), "an object has the folder's name");
            }
            hides.then_some(object)
        }
        (_, new) => new,
    };
    children.insert(name, child);
}
