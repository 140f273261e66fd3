//! The requests that name a path and move no file bytes.

use ringcache_engine::{Core, Prefix};
use ringcache_origin::EntryKind;
use ringcache_protocol::{Code, Entry, Failure, List, Listing, Purged, Target};

use super::Service;

impl Service {
    pub async fn stat(&self, target: Target) -> Result<Entry, Failure> {
        let user = self.users.get(&target.user, &self.store)?;
        let (upstream, path) = self.origins.resolve(&target.path)?;
        self.status_of(&upstream, path, user.name.clone()).await.map(entry)
    }

    pub async fn list(&self, List { target, after }: List) -> Result<Listing, Failure> {
        let user = self.users.get(&target.user, &self.store)?;
        let (upstream, path) = self.origins.resolve(&target.path)?;
        let listing = self.listing_of(&upstream, path, user.name.clone(), after).await?;
        Ok(Listing {
            entries: listing.entries.into_iter().map(entry).collect(),
            more: listing.more,
        })
    }

    /// The origin is not asked, so what it has deleted can be purged too.
    pub async fn purge(&self, core: &Core, target: Target) -> Result<Purged, Failure> {
        let (upstream, path) = self.origins.resolve(&target.path)?;
        let uri = upstream.uri_of(&path);
        self.doubt(&upstream, &path);
        let evicted = core.purge(Prefix::new(&uri)).await.map_err(|error| {
            let message =
                format!("the pages are dropped, but a restart could bring them back: {error}");
            Failure::new(Code::DiskUnavailable, message)
        })?;
        tracing::info!("{:?} purged {uri:?}: {} bytes on disk", target.user, evicted.disk_bytes);
        Ok(Purged { disk_bytes: evicted.disk_bytes, memory_bytes: evicted.memory_bytes })
    }

    /// Call it every second or so.
    pub fn tidy(&self) {
        self.readers.drop_idle();
    }
}

fn entry(entry: ringcache_origin::Entry) -> Entry {
    Entry {
        name: entry.name,
        is_directory: entry.kind == EntryKind::Directory,
        length: entry.length,
        modified_ms: entry.modified_ms,
        mode: entry.mode,
        owner: entry.owner,
        group: entry.group,
        file_id: entry.file_id,
    }
}
