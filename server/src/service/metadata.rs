//! The requests that name a path and move no file bytes.

use ringcache_auth::Caller;
use ringcache_origin::{EntryKind, Versions};
use ringcache_protocol::{Entry, Failure, List, Listing, Open, Target};

use super::{Cleared, Service, not_granted};

impl Service {
    pub async fn stat(&self, caller: &Caller, target: Target) -> Result<Entry, Failure> {
        let stat = async {
            let Cleared { user, upstream, path, ways } = self.clear(caller, &target)?;
            match self.status_of(&upstream, path, user.name.clone()).await? {
                found if ways.is_some() && found.kind == EntryKind::File => {
                    Err(not_granted(&target))
                }
                found => Ok(entry(found)),
            }
        };
        stat.await.inspect_err(|failure| self.record_denial(caller, "stat", &target, failure))
    }

    pub async fn list(
        &self,
        caller: &Caller,
        List { target, after }: List,
    ) -> Result<Listing, Failure> {
        let list = async {
            let cleared = self.clear(caller, &target)?;
            if let Some(ways) = &cleared.ways {
                return self.list_ways(&cleared, ways, &after).await;
            }
            self.listing_of(&cleared.upstream, cleared.path, cleared.user.name.clone(), after).await
        };
        let listing = list
            .await
            .inspect_err(|failure| self.record_denial(caller, "list", &target, failure))?;
        Ok(Listing {
            entries: listing.entries.into_iter().map(entry).collect(),
            more: listing.more,
        })
    }

    /// A listing with its files' versions, which always comes from the origin.
    pub async fn list_versions(
        &self,
        caller: &Caller,
        List { target, after }: List,
    ) -> Result<(ringcache_origin::Listing, Versions), Failure> {
        let list = async {
            let cleared = self.clear(caller, &target)?;
            let Some(ways) = &cleared.ways else {
                let Cleared { user, upstream, path, .. } = cleared;
                let list =
                    async move { upstream.origin.list_versions(&user.name, &path, &after).await };
                return self.ask(list).await;
            };
            let (listing, mut versions) =
                (self.list_ways(&cleared, ways, &after).await?, Versions::new());
            for file in listing.entries.iter().filter(|entry| entry.kind == EntryKind::File) {
                let target =
                    Target { path: format!("{}/{}", target.path, file.name), ..target.clone() };
                let open = self.open(caller, Open { target, flags: 0, version: None }).await;
                let tag = open.map(|open| open.version.tag(file.file_id, file.modified_ms));
                versions.extend(tag.map(|tag| (file.name.clone(), tag)));
            }
            Ok((listing, versions))
        };
        list.await.inspect_err(|failure| self.record_denial(caller, "list", &target, failure))
    }

    pub fn first_origin_sorts_bytes_as_signed(&self) -> bool {
        self.origins.resolve("/").is_ok_and(|(first, _)| first.origin.sorts_bytes_as_signed())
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
