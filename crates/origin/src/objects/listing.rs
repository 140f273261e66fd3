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
use crate::origin::LISTING_ENTRIES;
use crate::{Error, OriginPath, count_call};

const PROBES_AT_ONCE: usize = 8;

/// By name. `None` is a directory. Where an object has a directory's name, the object wins.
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
    pub async fn page(&self, after: &str) -> Result<(Children, bool), Error> {
        let offset = (!after.is_empty()).then(|| format!("{}{after}", self.prefix));
        let mut options = PaginatedListOptions { offset, ..Default::default() };
        let (mut children, mut last_key) = (Children::new(), String::new());
        let more = loop {
            let PaginatedListResult { result, page_token } =
                self.list(&self.prefix, options).await?;
            let directories = result.common_prefixes.into_iter().map(|key| (key, None));
            let objects = result.objects.into_iter().map(|it| (it.location.clone(), Some(it)));
            for (key, object) in directories.chain(objects) {
                // The marker that consoles leave for a folder has no name within it.
                let Some(name) = key.as_ref().strip_prefix(&self.prefix) else { continue };
                last_key =
                    last_key.max(format!("{name}{}", if object.is_some() { "" } else { "/" }));
                if name > after && (object.is_some() || !children.contains_key(name)) {
                    children.insert(name.into(), object);
                }
            }
            if page_token.is_none() || !children.is_empty() {
                break page_token.is_some();
            }
            options = PaginatedListOptions { page_token, ..Default::default() };
        };
        if more {
            self.add_late_directories(&mut children, after, &last_key).await?;
        }
        let more = more || children.len() > LISTING_ENTRIES;
        Ok((children.into_iter().take(LISTING_ENTRIES).collect(), more))
    }

    async fn add_late_directories(
        &self,
        children: &mut Children,
        after: &str,
        last_key: &str,
    ) -> Result<(), Error> {
        let names = last_key.match_indices(|c| c < '/').map(|(end, _)| &last_key[..end]);
        let names = names.filter(|&name| name > after && !children.contains_key(name));
        let names: Vec<_> =
            names.filter(|&name| !matches!(name, "." | "..")).map(String::from).collect();
        let probes = stream::iter(names).map(|name| async move {
            let found = self.has_keys(&format!("{}{name}/", self.prefix)).await?;
            Ok::<_, Error>(found.then_some((name, None)))
        });
        let found: Vec<_> = probes.buffer_unordered(PROBES_AT_ONCE).try_collect().await?;
        children.extend(found.into_iter().flatten());
        Ok(())
    }

    async fn has_keys(&self, prefix: &str) -> Result<bool, Error> {
        if prefix.len() > MAX_KEY_BYTES {
            return Ok(false);
        }
        let options = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        let PaginatedListResult { result, page_token } = self.list(prefix, options).await?;
        Ok(!result.objects.is_empty() || !result.common_prefixes.is_empty() || page_token.is_some())
    }

    async fn list(
        &self,
        prefix: &str,
        options: PaginatedListOptions,
    ) -> Result<PaginatedListResult, Error> {
        count_call("ListObjects");
        self.bucket.list(self.path, prefix, options).await
    }
}
