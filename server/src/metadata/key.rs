//! The three things that are asked of an origin about a path.

use ringcache_origin::{Entry, Error, ErrorKind, FileVersion, Listing, Origin, OriginPath};

/// What the allocator adds to a block, about.
const ALLOCATION_OVERHEAD: usize = 24;

/// Keys sort by path first, so those about a tree lie together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub path: OriginPath,
    /// Every value depends on this user's permissions.
    pub user: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Version,
    Status,
    Listing { after: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Version(FileVersion),
    Status(Entry),
    Listing(Listing),
}

pub(crate) type Outcome = Result<Value, Error>;

impl Key {
    pub async fn fetch_from(&self, origin: &dyn Origin) -> Outcome {
        let Self { path, user, kind } = self;
        match kind {
            Kind::Version => origin.version(user, path).await.map(Value::Version),
            Kind::Status => origin.status(user, path).await.map(Value::Status),
            Kind::Listing { after } => origin.list(user, path, after).await.map(Value::Listing),
        }
    }

    /// Sorts before every other key about `path`.
    pub(super) fn first_at(path: OriginPath) -> Self {
        Self { path, user: String::new(), kind: Kind::Version }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let after = if let Kind::Listing { after } = &self.kind { heap(after) } else { 0 };
        size_of::<Self>() + heap(self.path.as_str()) + heap(&self.user) + after
    }
}

/// Whether only an event, or a change of groups, can make it wrong.
pub(super) fn is_cacheable(outcome: &Outcome) -> bool {
    use ErrorKind::{IsDirectory, NotDirectory, NotFound, PermissionDenied};
    match outcome {
        Ok(Value::Version(version)) => version.uncacheable.is_none(),
        Ok(Value::Status(entry)) => !entry.being_written,
        Ok(Value::Listing(listing)) => !listing.entries.iter().any(|entry| entry.being_written),
        Err(error) => {
            matches!(error.kind, NotFound | PermissionDenied | IsDirectory | NotDirectory)
        }
    }
}

pub(super) fn agree(one: &Outcome, other: &Outcome) -> bool {
    one.as_ref().map_err(|error| error.kind) == other.as_ref().map_err(|error| error.kind)
}

pub(super) fn heap_bytes(outcome: &Outcome) -> usize {
    let of_entry = |it: &Entry| heap(&it.name) + heap(&it.owner) + heap(&it.group);
    let behind = match outcome {
        Ok(Value::Version(version)) => version.hdfs.as_ref().map_or(0, |it| {
            heap(&it.block_pool) + it.located_blocks.0.len() + 2 * ALLOCATION_OVERHEAD
        }),
        Ok(Value::Status(entry)) => of_entry(entry),
        Ok(Value::Listing(listing)) => {
            let entries = listing.entries.iter().map(|entry| size_of::<Entry>() + of_entry(entry));
            entries.chain(listing.left_out.iter().map(|it| size_of::<String>() + heap(it))).sum()
        }
        Err(error) => heap(&error.message),
    };
    size_of::<Outcome>() + ALLOCATION_OVERHEAD + behind
}

fn heap(text: &str) -> usize {
    text.len() + ALLOCATION_OVERHEAD
}
