//! The three things that are asked of an origin about a path.

use ringcache_origin::{Entry, Error, ErrorKind, FileVersion, Listing, Origin, OriginPath};

/// What the allocator adds to a block, about.
const ALLOCATION_OVERHEAD: usize = 24;

/// Questions sort by path first, so those about a tree lie together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Question {
    pub path: OriginPath,
    /// Every answer depends on this user's permissions.
    pub user: String,
    pub about: About,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum About {
    Version,
    Status,
    Listing { after: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Version(FileVersion),
    Status(Entry),
    Listing(Listing),
}

pub(crate) type Outcome = Result<Answer, Error>;

impl Question {
    pub async fn put_to(&self, origin: &dyn Origin) -> Outcome {
        let Self { path, user, about } = self;
        match about {
            About::Version => origin.version(user, path).await.map(Answer::Version),
            About::Status => origin.status(user, path).await.map(Answer::Status),
            About::Listing { after } => origin.list(user, path, after).await.map(Answer::Listing),
        }
    }

    /// Sorts before every other question about `path`.
    pub(super) fn first_at(path: OriginPath) -> Self {
        Self { path, user: String::new(), about: About::Version }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let after = if let About::Listing { after } = &self.about { heap(after) } else { 0 };
        size_of::<Self>() + heap(self.path.as_str()) + heap(&self.user) + after
    }
}

/// Whether only an event, or a change of groups, can make it wrong.
pub(super) fn lasts(outcome: &Outcome) -> bool {
    use ErrorKind::{IsDirectory, NotDirectory, NotFound, PermissionDenied};
    match outcome {
        Ok(Answer::Version(version)) => version.uncacheable.is_none(),
        Ok(Answer::Status(entry)) => !entry.being_written,
        Ok(Answer::Listing(listing)) => !listing.entries.iter().any(|entry| entry.being_written),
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
        Ok(Answer::Version(version)) => version.hdfs.as_ref().map_or(0, |it| {
            heap(&it.block_pool) + it.located_blocks.0.len() + 2 * ALLOCATION_OVERHEAD
        }),
        Ok(Answer::Status(entry)) => of_entry(entry),
        Ok(Answer::Listing(listing)) => {
            listing.entries.iter().map(|entry| size_of::<Entry>() + of_entry(entry)).sum()
        }
        Err(error) => heap(&error.message),
    };
    size_of::<Outcome>() + ALLOCATION_OVERHEAD + behind
}

fn heap(text: &str) -> usize {
    text.len() + ALLOCATION_OVERHEAD
}
