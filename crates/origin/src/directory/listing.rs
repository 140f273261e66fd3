//! Pages of a directory in byte order. The kernel lists in no order, so the names are read and
//! sorted once, into a snapshot that all who list that directory share.

use std::collections::{HashMap, VecDeque};
use std::ffi::CString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{Dir, OFlags};

use super::tree::{Tree, failure};
use crate::left_out::{LeftOut, MAX_REPORTS};
use crate::origin::LISTING_ENTRIES;
use crate::{EntryKind, Error, ErrorKind, Listing, OriginPath, Versions};

const MAX_DIRECTORY_NAMES: usize = 5_000_000;
const MAX_SNAPSHOTS: usize = 64;
/// Past this, only the newest snapshot is kept.
const MAX_KEPT_NAMES: usize = 500_000;
const MAX_PAGE_ENDS: usize = 16 << 10;
/// In one path. Directories that all link to each other have more paths than any walk could finish.
const MAX_DIRECTORY_LINKS: usize = 3;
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

#[derive(Default)]
struct Names {
    sorted: Vec<Box<str>>,
    /// The first few. No request could name them.
    not_utf8: Vec<CString>,
}

struct Snapshot {
    names: Arc<Names>,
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
        self.note_size(id, names.sorted.len());
        let mut left_out = LeftOut::of(tree.name(path));
        if after.is_empty() {
            names.not_utf8.iter().for_each(|name| left_out.add(name, "its name is not UTF-8"));
        }
        let mut names =
            names.sorted[names.sorted.partition_point(|name| **name <= *after)..].iter();
        let (mut entries, mut versions) = (Vec::new(), Versions::new());
        while entries.len() < LISTING_ENTRIES
            && let Some(name) = names.next()
        {
            let Ok(child) = OriginPath::parse(&format!("{path}/{name}")) else {
                left_out.add(name, "its path is too long");
                continue;
            };
            match tree.stamped_status(&child) {
                Ok((entry, _))
                    if entry.kind == EntryKind::Directory
                        && let Some(cause) = why_not_to_enter(tree, &child) =>
                {
                    left_out.add(name, cause);
                }
                Ok((entry, stamp)) => {
                    if let Some(stamp) = stamp {
                        versions.insert(name.to_string(), stamp.version_id(tree.uri()));
                    }
                    entries.push(entry);
                }
                Err(error) if is_unservable(error.kind, is_link(tree, &child)) => {
                    let cause = error.message.strip_prefix(&format!("{}: ", tree.name(&child)));
                    left_out.add(name, cause.unwrap_or(&error.message));
                }
                // Deleted meanwhile.
                Err(Error { kind: ErrorKind::NotFound | ErrorKind::NotDirectory, .. }) => {}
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
        Ok((Listing { entries, more, left_out: left_out.reports }, versions))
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

/// What would keep a walk that entered this directory from ending.
fn why_not_to_enter(tree: &Tree, directory: &OriginPath) -> Option<String> {
    let identity =
        |path: &OriginPath| tree.open(path, OFlags::PATH).ok().map(|(_, it)| (it.dev(), it.ino()));
    let own = is_link(tree, directory).then(|| identity(directory))??;
    let above = || std::iter::successors(directory.parent(), OriginPath::parent);
    if above().any(|it| identity(&it) == Some(own)) {
        return Some("it is a link to a directory above it".into());
    }
    (above().filter(|it| is_link(tree, it)).count() >= MAX_DIRECTORY_LINKS)
        .then(|| format!("it is a link to a directory, behind {MAX_DIRECTORY_LINKS} others"))
}

fn is_link(tree: &Tree, path: &OriginPath) -> bool {
    tree.open(path, OFlags::PATH | OFlags::NOFOLLOW).is_ok_and(|(_, it)| it.is_symlink())
}

/// A special file, a path that is too long, or a link that cannot be followed.
fn is_unservable(kind: ErrorKind, is_link: bool) -> bool {
    use ErrorKind::{InvalidPath, NotDirectory, NotFound, PermissionDenied, Unsupported};
    matches!(kind, InvalidPath | Unsupported)
        || (is_link && matches!(kind, NotFound | NotDirectory | PermissionDenied))
}

fn read_names(directory: File, name: &str) -> Result<Arc<Names>, Error> {
    let failed = |errno: rustix::io::Errno| failure(name, errno.into());
    let mut names = Names::default();
    for entry in Dir::new(directory).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        match entry.file_name().to_str() {
            Ok("." | "..") => {}
            Ok(child) => names.sorted.push(child.into()),
            Err(_) if names.not_utf8.len() > MAX_REPORTS => {}
            Err(_) => names.not_utf8.push(entry.file_name().into()),
        }
        if names.sorted.len() > MAX_DIRECTORY_NAMES {
            let message = format!("{name} has over {MAX_DIRECTORY_NAMES} entries: split it");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    }
    names.sorted.sort_unstable();
    Ok(names.into())
}
