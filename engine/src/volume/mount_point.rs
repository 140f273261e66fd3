//! Telling a cache directory whose disk is not mounted. Its mount point is then an ordinary
//! directory, and a volume there would fill the file system underneath.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

const UNITS: [&str; 2] = ["/etc/systemd/system", "/run/systemd/system"];
/// An empty directory in one of these is there to be mounted on.
const MOUNT_PLACES: [&str; 2] = ["/mnt", "/media"];

/// The place at or above `directory` where a disk belongs and none is. It notes those that are there.
pub(super) fn missing_mount(directory: &Path) -> Option<PathBuf> {
    static SEEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let table = read("/proc/self/mountinfo");
    let mounted = BTreeSet::from_iter(column(&table, 4));
    let directory = resolve(directory).filter(|_| !mounted.is_empty())?;
    let holds_it = |place: &PathBuf| directory.starts_with(place) && place.parent().is_some();

    let declared = column(&read("/etc/fstab"), 1).chain(unit_places()).collect::<Vec<_>>();
    // Only those that may matter are looked at, as another file system may hang.
    let may_hold_it =
        |place: &PathBuf| directory.iter().any(|name| place.file_name() == Some(name));
    let declared = declared.into_iter().filter(may_hold_it).map(follow_link);
    let mut expected: Vec<_> = declared.filter(holds_it).collect();
    let mut seen = SEEN.lock();
    seen.extend(mounted.iter().filter(|place| holds_it(place)).cloned());
    expected.extend(seen.iter().filter(|place| holds_it(place)).cloned());
    drop(seen);

    // What is mounted below a missing one, as in a container, is a disk of its own.
    let nearest = mounted.iter().filter(|place| holds_it(place)).max();
    let is_missing = |place: &PathBuf| nearest.is_none_or(|nearest| !nearest.starts_with(place));
    let parent = directory.parent().filter(|parent| is_bare_mount_place(parent));
    expected.into_iter().chain(parent.map(Path::to_owned)).filter(is_missing).max()
}

fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// With the links resolved in as much of it as exists.
fn resolve(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|known| {
        let mut real = known.canonicalize().ok()?;
        real.extend(path.strip_prefix(known).ok()?);
        Some(real)
    })
}

/// Resolves the links above a mount point, and does not touch the point itself.
fn follow_link(place: PathBuf) -> PathBuf {
    let real = place.parent().and_then(resolve).zip(place.file_name());
    real.map(|(parent, name)| parent.join(name)).unwrap_or(place)
}

/// The absolute paths in one column of a table in the format of fstab.
fn column(table: &str, number: usize) -> impl Iterator<Item = PathBuf> {
    let rows = table.lines().filter(|row| !row.trim_start().starts_with('#'));
    let places = rows.filter_map(move |row| row.split_whitespace().nth(number));
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let unescape = move |text: &str| {
        escapes.iter().fold(text.to_owned(), |text, (code, sign)| text.replace(code, sign))
    };
    places.filter(|place| place.starts_with('/')).map(unescape).map(PathBuf::from)
}

fn unit_places() -> impl Iterator<Item = PathBuf> {
    let files = UNITS.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|it| it.path());
    files.filter(|file| file.extension().is_some_and(|it| it == "mount")).filter_map(|file| {
        read(file).lines().find_map(|line| {
            let (key, place) = line.split_once('=')?;
            (key.trim() == "Where").then(|| place.trim().into())
        })
    })
}

fn is_bare_mount_place(parent: &Path) -> bool {
    let device = |path: &Path| path.metadata().map(|it| it.dev()).ok();
    MOUNT_PLACES.iter().any(|place| parent.starts_with(place))
        && device(parent) == device(Path::new("/"))
        && fs::read_dir(parent).is_ok_and(|mut entries| entries.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fstab_is_read_as_mount_reads_it() {
        let table = "# /dev/a /old ext4\r\n\r\n UUID=1\t/mnt/my\\040disk/ xfs nofail 0 0\r\n\
                     /swapfile none swap\nbroken\n";
        assert_eq!(Vec::from_iter(column(table, 1)), [Path::new("/mnt/my disk")]);
    }
}
