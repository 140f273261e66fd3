//! The versions of the files in a tree, as its origin has them now. Pages are filed under the name
//! that they were read by, so only these find the pages of a file that was moved there since.

use std::collections::HashSet;
use std::sync::Arc;

use ringcache_engine::FileId;
use ringcache_origin::{EntryKind, Error, ErrorKind, Inode, Origin, OriginPath};

/// Folders that wait to be listed, and folders that are remembered as seen.
const MAX_FOLDERS: usize = 200_000;

pub(crate) struct Walk {
    pub origin: Arc<dyn Origin>,
    /// Each with the name that its listing goes on after.
    pending: Vec<(OriginPath, String)>,
    /// By inode, since symbolic links can form a circle.
    seen: HashSet<u64>,
}

pub(crate) struct Found {
    pub path: OriginPath,
    cache_id: [u8; 16],
    version_id: [u8; 16],
}

impl Found {
    /// What its pages may be kept under. An earlier release kept them under the version's own id.
    pub fn ids(&self) -> impl Iterator<Item = FileId> + use<> {
        let older = (self.version_id != self.cache_id).then_some(self.version_id);
        [self.cache_id].into_iter().chain(older).map(FileId)
    }
}

impl Walk {
    pub fn new(origin: Arc<dyn Origin>, top: OriginPath) -> Self {
        Self { origin, pending: vec![(top, String::new())], seen: HashSet::new() }
    }

    /// Makes one listing. `None` at the end. After an error it goes on with the next folder.
    pub async fn next(&mut self, user: &str) -> Option<Result<Vec<Found>, Error>> {
        let (path, after) = self.pending.pop()?;
        let is_absent =
            |it: &Error| matches!(it.kind, ErrorKind::NotFound | ErrorKind::NotDirectory);
        let found = match self.list(user, &path, &after).await {
            Err(error) if is_absent(&error) => self.file(user, path).await,
            listed => listed,
        };
        Some(found.or_else(|error| if is_absent(&error) { Ok(Vec::new()) } else { Err(error) }))
    }

    async fn file(&self, user: &str, path: OriginPath) -> Result<Vec<Found>, Error> {
        let version = self.origin.version(user, &path).await?;
        let (cache_id, version_id) = (version.cache_id(), version.id);
        Ok(vec![Found { path, cache_id, version_id }])
    }

    async fn list(
        &mut self,
        user: &str,
        path: &OriginPath,
        after: &str,
    ) -> Result<Vec<Found>, Error> {
        let (listing, versions) = self.origin.list_versions(user, path, after).await?;
        let last = listing.entries.last().filter(|_| listing.more);
        self.pending.extend(last.map(|last| (path.clone(), last.name.clone())));
        let mut found = Vec::new();
        for entry in listing.entries {
            let path = OriginPath::parse(&format!("{path}/{}", entry.name))?;
            if entry.kind == EntryKind::File {
                let Some(&cache_id) = versions.get(&entry.name) else { continue };
                let inode = Inode { id: entry.file_id, modified_ms: entry.modified_ms };
                let is_hdfs = self.origin.uri().starts_with("hdfs://");
                let version_id = if is_hdfs { inode.mix(cache_id) } else { cache_id };
                found.push(Found { path, cache_id, version_id });
            } else if self.seen.len().max(self.pending.len()) >= MAX_FOLDERS {
                let message = format!("{path} is in a tree of over {MAX_FOLDERS} folders");
                return Err(Error::new(ErrorKind::Unsupported, message));
            } else if entry.file_id == 0 || self.seen.insert(entry.file_id) {
                self.pending.push((path, String::new()));
            }
        }
        Ok(found)
    }
}
