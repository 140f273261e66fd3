//! File systems of the test's own, and what can go wrong with them. All of it needs root.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Undo, is_root, skip};
use crate::Outcome;

/// Longer than any wait of a test.
const FREEZE_SECONDS: u32 = 300;
const MOUNT_SECONDS: u32 = 3600;

pub struct Mount {
    _unmount: Undo,
    point: TempDir,
}

impl Mount {
    /// A file system that refuses O_DIRECT. `None` if the test must be skipped.
    pub fn ramfs() -> Option<Self> {
        Self::new("ramfs", "defaults", "ramfs")
    }

    fn new(kind: &str, options: &str, source: &str) -> Option<Self> {
        let point = TempDir::new().expect("a mount point");
        attempt(Command::new("mount").args(["-t", kind, "-o", options, source]).arg(point.path()))?;
        // Once unmounted, a frozen file system could never be thawed.
        let script = r#"fsfreeze --unfreeze "$1" 2>/dev/null; umount --lazy "$1""#;
        Some(Self { _unmount: Undo::new(MOUNT_SECONDS, script, &[point.path().as_ref()]), point })
    }

    pub fn path(&self) -> &Path {
        self.point.path()
    }

    /// A value for `--cache`.
    pub fn cache(&self, size: &str) -> String {
        format!("{}/cache:{size}", self.path().display())
    }
}

/// ext4 on a loop device. Declare it before the servers that use it.
pub struct TestDisk {
    pub mount: Mount,
    _detach: Undo,
    device: String,
    image: PathBuf,
    _directory: TempDir,
}

impl TestDisk {
    /// `None` if the test must be skipped.
    pub fn new(bytes: u64, sector_bytes: u32) -> Option<Self> {
        let directory = TempDir::new().expect("a directory for the image");
        let image = directory.path().join("image");
        File::create(&image).and_then(|file| file.set_len(bytes)).expect("an image");
        let attach = ["--find", "--show", "--sector-size", &sector_bytes.to_string()];
        let device = attempt(Command::new("losetup").args(attach).arg(&image))?;
        let detach = Undo::new(MOUNT_SECONDS, r#"losetup --detach "$1""#, &[device.as_ref()]);
        // An aborted journal would keep it read-only after the device is mended.
        let format = ["-q", "-b", "4096", "-m", "0", "-O", "^has_journal", &device];
        attempt(Command::new("mkfs.ext4").args(format))?;
        let mount = Mount::new("ext4", "errors=continue,noinit_itable", &device)?;
        Some(Self { mount, _detach: detach, device, image, _directory: directory })
    }

    /// Takes all the free space, with a file that is returned.
    pub fn fill(&self) -> PathBuf {
        let path = self.mount.path().join("filler");
        let mut filler = File::create(&path).expect("a filler");
        // Space that is only promised comes back once the writes are placed.
        for _ in 0..2 {
            let error = io::copy(&mut io::repeat(1), &mut filler).expect_err("an end of space");
            assert_eq!(error.kind(), io::ErrorKind::StorageFull);
            filler.sync_all().expect("the filler is written");
        }
        path
    }

    /// Writes hang until the result is dropped. Drop it before any server on this disk.
    pub fn freeze(&self) -> Undo {
        let point = self.mount.path();
        // Were it no longer mounted, this would freeze the host's own file system.
        let device = fs::metadata(&self.device).expect("the loop device").rdev();
        assert_eq!(fs::metadata(point).expect("the mount").dev(), device);
        let thaw = Undo::new(FREEZE_SECONDS, r#"fsfreeze --unfreeze "$1""#, &[point.as_ref()]);
        Outcome::of(Command::new("fsfreeze").arg("--freeze").arg(point)).bytes();
        thaw
    }

    /// All I/O fails with EIO while `work` runs. The disk then comes back with all that it held.
    pub fn while_failing<T>(&self, work: impl FnOnce() -> T) -> T {
        rustix::fs::syncfs(File::open(self.mount.path()).expect("the mount")).expect("a sync");
        let content = fs::read(&self.image).expect("the image");
        self.replace_image(&[]);
        let result = work();
        self.replace_image(&content);
        result
    }

    fn replace_image(&self, content: &[u8]) {
        File::create(&self.image).and_then(|mut file| file.write_all(content)).expect("the image");
        Outcome::of(Command::new("losetup").args(["--set-capacity", &self.device])).bytes();
    }

    /// `None` if the test must be skipped.
    pub fn throttle(&self) -> Option<Throttle> {
        let number = fs::metadata(&self.device).expect("the loop device").rdev();
        let device = format!("{}:{}", rustix::fs::major(number), rustix::fs::minor(number));
        let groups = fs::read_to_string("/proc/self/cgroup").expect("this process's cgroups");
        let own_v1 = groups.lines().find_map(|line| Some(line.split_once(":blkio:")?.1));
        let parent =
            format!("/sys/fs/cgroup/{}", own_v1.map_or("".into(), |it| format!("blkio{it}")));
        let group = PathBuf::from(format!("{parent}/ringcache-test-{:016x}", fastrand::u64(..)));
        attempt(Command::new("mkdir").arg(&group))?;
        // A killed process takes a moment to leave.
        let script =
            r#"for _ in $(seq 100); do rmdir "$1" 2>/dev/null && exit; sleep 0.1; done; exit 1"#;
        let remove = Undo::new(MOUNT_SECONDS, script, &[group.as_ref()]);
        let (file, key, unlimited) = match own_v1 {
            Some(_) => ("blkio.throttle.read_bps_device", "", "0"),
            None => ("io.max", "rbps=", "max"),
        };
        attempt(Command::new("ls").arg(group.join(file)))?;
        let (limits, rule) = (group.join(file), format!("{device} {key}"));
        Some(Throttle { _remove: remove, group, limits, rule, unlimited })
    }
}

/// A cgroup that can slow its members' reads of one disk. Declare it before them.
pub struct Throttle {
    _remove: Undo,
    group: PathBuf,
    limits: PathBuf,
    rule: String,
    unlimited: &'static str,
}

impl Throttle {
    pub fn add(&self, pid: u32) {
        fs::write(self.group.join("cgroup.procs"), pid.to_string()).expect("a place in the cgroup");
    }

    /// `None` lifts the limit.
    pub fn limit_reads(&self, bytes_per_second: Option<u64>) {
        let rate = bytes_per_second.map_or(self.unlimited.into(), |rate| rate.to_string());
        fs::write(&self.limits, format!("{}{rate}", self.rule)).expect("a limit on reads");
    }
}

/// The command's output, or `None` after saying why the test is skipped.
#[track_caller]
fn attempt(command: &mut Command) -> Option<String> {
    let reason = match is_root().then(|| command.output()) {
        None => "it needs root".into(),
        Some(Ok(output)) if output.status.success() => {
            return Some(String::from_utf8_lossy(&output.stdout).trim().into());
        }
        Some(Ok(output)) => format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)),
        Some(Err(error)) => format!("{command:?}: {error}"),
    };
    skip(&reason);
    None
}
