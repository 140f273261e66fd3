//! Pages of a directory in byte order. The kernel lists in no order, so the names are read and
//! sorted once, and what a page leaves over waits for the request that continues from it.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{Dir, OFlags};

use super::tree::{Tree, failure};
use crate::origin::LISTING_ENTRIES;
use crate::{Error, ErrorKind, Listing, OriginPath, Versions};

const MAX_DIRECTORY_NAMES: usize = 5_000_000;
const MAX_WAITING_LISTINGS: usize = 64;
/// Past this, only the newest listing waits.
const MAX_WAITING_NAMES: usize = 500_000;
const WAITS_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Listings {
    waiting: Mutex<VecDeque<Remainder>>,
}

#[derive(PartialEq)]
struct Position {
    device: u64,
    inode: u64,
    after: String,
}

struct Remainder {
    position: Position,
    /// Descending, so the next one is popped.
    names: Vec<Box<str>>,
    since: Instant,
}

impl Listings {
    pub fn page(
        &self,
        tree: &Tree,
        path: &OriginPath,
        after: &str,
    ) -> Result<(Listing, Versions), Error> {
        let (directory, metadata) = tree.open(path, OFlags::DIRECTORY)?;
        let position = |after: &str| Position {
            device: metadata.dev(),
            inode: metadata.ino(),
            after: after.into(),
        };
        let mut names = match self.take(&position(after)) {
            Some(names) => names,
            None => read_names(directory, after, &tree.name(path))?,
        };
        let (mut entries, mut versions) = (Vec::new(), Versions::new());
        while entries.len() < LISTING_ENTRIES
            && let Some(name) = names.pop()
        {
            match OriginPath::parse(&format!("{path}/{name}"))
                .and_then(|path| tree.stamped_status(&path))
            {
                Ok((entry, stamp)) => {
                    if let Some(stamp) = stamp {
                        versions.insert(name.into(), stamp.version_id(tree.uri()));
                    }
                    entries.push(entry);
                }
                Err(error) if is_unservable(error.kind) => {}
                Err(error) => return Err(error),
            }
        }
        let more = !names.is_empty();
        if more && let Some(last) = entries.last() {
            self.keep(Remainder { position: position(&last.name), names, since: Instant::now() });
        }
        Ok((Listing { entries, more }, versions))
    }

    fn take(&self, position: &Position) -> Option<Vec<Box<str>>> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|rest| rest.since.elapsed() < WAITS_FOR);
        let index = waiting.iter().position(|rest| rest.position == *position)?;
        waiting.remove(index).map(|rest| rest.names)
    }

    fn keep(&self, remainder: Remainder) {
        let mut waiting = self.waiting.lock();
        // An abandoned listing's older names must not continue a newer one.
        waiting.retain(|rest| rest.position != remainder.position);
        let mut names: usize =
            waiting.iter().chain([&remainder]).map(|rest| rest.names.len()).sum();
        while (waiting.len() >= MAX_WAITING_LISTINGS || names > MAX_WAITING_NAMES)
            && let Some(oldest) = waiting.pop_front()
        {
            names -= oldest.names.len();
        }
        waiting.push_back(remainder);
    }
}

/// Deleted meanwhile, a special file, or a link that leads outside or nowhere.
fn is_unservable(kind: ErrorKind) -> bool {
    use ErrorKind::{InvalidPath, NotDirectory, NotFound, Unsupported};
    matches!(kind, NotFound | NotDirectory | InvalidPath | Unsupported)
}

fn read_names(directory: File, after: &str, name: &str) -> Result<Vec<Box<str>>, Error> {
    let failed = |errno: rustix::io::Errno| failure(name, errno.into());
    let mut names: Vec<Box<str>> = Vec::new();
    for entry in Dir::new(directory).map_err(failed)? {
        // No request could name an entry that is not UTF-8.
        if let Ok(child) = entry.map_err(failed)?.file_name().to_str()
            && child > after
            && !matches!(child, "." | "..")
        {
            names.push(child.into());
        }
        if names.len() > MAX_DIRECTORY_NAMES {
            let message = format!("{name} has over {MAX_DIRECTORY_NAMES} entries: split it");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    }
    names.sort_unstable_by(|a, b| b.cmp(a));
    Ok(names)
}
