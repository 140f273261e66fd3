//! Pages of a directory in byte order. The kernel lists in no order, so the names are read and
//! sorted once, into a snapshot that all who list that directory share.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{Dir, OFlags};

use super::tree::{Tree, failure};
use crate::origin::LISTING_ENTRIES;
use crate::{Entry, EntryKind, Error, ErrorKind, Listing, OriginPath, Versions};

const MAX_DIRECTORY_NAMES: usize = 5_000_000;
const MAX_SNAPSHOTS: usize = 64;
/// Past this, only the newest snapshot is kept.
const MAX_KEPT_NAMES: usize = 500_000;
const MAX_PAGE_ENDS: usize = 16 << 10;
const KEPT_FOR: Duration = Duration::from_secs(30);

/// The last used at the back.
#[derive(Default)]
pub(super) struct Listings(Mutex<VecDeque<Kept>>);

struct Kept {
    /// Its device and inode.
    directory: (u64, u64),
    /// Locked while it is read, so that those who wait share the result.
    snapshot: Arc<Mutex<Option<Snapshot>>>,
    names: usize,
    used: Instant,
}

struct Snapshot {
    names: Arc<[Box<str>]>,
    began: Instant,
    /// Only a listing that soon goes on from one of these may get names that are older than its request.
    page_ends: HashMap<Box<str>, Instant>,
}

impl Listings {
    pub fn page(
        &self,
        tree: &Tree,
        path: &OriginPath,
        after: &str,
    ) -> Result<(Listing, Versions), Error> {
        let asked = Instant::now();
        let (directory, metadata) = tree.open(path, OFlags::DIRECTORY)?;
        let id = (metadata.dev(), metadata.ino());
        let shared = self.snapshot_of(id);
        let names = {
            let mut snapshot = shared.lock();
            match &*snapshot {
                Some(it)
                    if it.began >= asked
                        || it.page_ends.get(after).is_some_and(|at| at.elapsed() < KEPT_FOR) =>
                {
                    it.names.clone()
                }
                _ => {
                    let page_ends = snapshot.take().map(|it| it.page_ends).unwrap_or_default();
                    let (began, names) = (Instant::now(), read_names(directory, &tree.name(path))?);
                    snapshot.insert(Snapshot { names, began, page_ends }).names.clone()
                }
            }
        };
        self.note_size(id, names.len());
        let mut names = names[names.partition_point(|name| **name <= *after)..].iter();
        let (mut entries, mut versions) = (Vec::new(), Versions::new());
        while entries.len() < LISTING_ENTRIES
            && let Some(name) = names.next()
        {
            match OriginPath::parse(&format!("{path}/{name}"))
                .and_then(|path| tree.stamped_status(&path))
            {
                Ok((entry, _))
                    if entry.kind == EntryKind::Directory && is_loop(tree, path, &entry) =>
                {
                    tracing::warn!(
                        "{:?} has a link {name:?} to a directory above it, which is not listed",
                        tree.name(path)
                    );
                }
                Ok((entry, stamp)) => {
                    if let Some(stamp) = stamp {
                        versions.insert(name.to_string(), stamp.version_id(tree.uri()));
                    }
                    entries.push(entry);
                }
                Err(error) if is_unservable(error.kind) => {}
                Err(error) => return Err(error),
            }
        }
        let more = names.len() > 0;
        if let (true, Some(last), Some(snapshot)) = (more, entries.last(), &mut *shared.lock()) {
            if snapshot.page_ends.len() == MAX_PAGE_ENDS {
                snapshot.page_ends.clear();
            }
            snapshot.page_ends.insert(last.name.as_str().into(), Instant::now());
        }
        Ok((Listing { entries, more }, versions))
    }

    fn snapshot_of(&self, directory: (u64, u64)) -> Arc<Mutex<Option<Snapshot>>> {
        let mut kept = self.0.lock();
        kept.retain(|it| it.used.elapsed() < KEPT_FOR);
        let known =
            kept.iter().position(|it| it.directory == directory).and_then(|at| kept.remove(at));
        let (snapshot, names) = known.map_or_else(Default::default, |it| (it.snapshot, it.names));
        kept.push_back(Kept {
            directory,
            snapshot: Arc::clone(&snapshot),
            names,
            used: Instant::now(),
        });
        snapshot
    }

    /// Also drops what there is no room for, and a directory of one page.
    fn note_size(&self, directory: (u64, u64), names: usize) {
        let mut kept = self.0.lock();
        kept.retain(|it| it.directory != directory || names > LISTING_ENTRIES);
        kept.iter_mut().filter(|it| it.directory == directory).for_each(|it| it.names = names);
        let mut names: usize = kept.iter().map(|it| it.names).sum();
        while kept.len() > MAX_SNAPSHOTS || (kept.len() > 1 && names > MAX_KEPT_NAMES) {
            names -= kept.pop_front().map_or(0, |oldest| oldest.names);
        }
    }
}

/// Whether a walk that entered this child would come back to where it has been.
fn is_loop(tree: &Tree, directory: &OriginPath, child: &Entry) -> bool {
    let identity =
        |path: &OriginPath| tree.open(path, OFlags::PATH).ok().map(|(_, it)| (it.dev(), it.ino()));
    let Ok(path) = OriginPath::parse(&format!("{directory}/{}", child.name)) else { return false };
    let is_link =
        tree.open(&path, OFlags::PATH | OFlags::NOFOLLOW).is_ok_and(|(_, it)| it.is_symlink());
    let mut above = std::iter::successors(Some(directory.clone()), OriginPath::parent);
    is_link && identity(&path).is_some_and(|own| above.any(|it| identity(&it) == Some(own)))
}

/// Deleted meanwhile, a special file, or a link that leads outside or nowhere.
fn is_unservable(kind: ErrorKind) -> bool {
    use ErrorKind::{InvalidPath, NotDirectory, NotFound, Unsupported};
    matches!(kind, NotFound | NotDirectory | InvalidPath | Unsupported)
}

fn read_names(directory: File, name: &str) -> Result<Arc<[Box<str>]>, Error> {
    let failed = |errno: rustix::io::Errno| failure(name, errno.into());
    let mut names: Vec<Box<str>> = Vec::new();
    for entry in Dir::new(directory).map_err(failed)? {
        // No request could name an entry that is not UTF-8.
        if let Ok(child) = entry.map_err(failed)?.file_name().to_str()
            && !matches!(child, "." | "..")
        {
            names.push(child.into());
        }
        if names.len() > MAX_DIRECTORY_NAMES {
            let message = format!("{name} has over {MAX_DIRECTORY_NAMES} entries: split it");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    }
    names.sort_unstable();
    Ok(names.into())
}
