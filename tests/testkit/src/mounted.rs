//! A real `ringcache mount` process.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::faults::{is_root, skip};
use crate::{Outcome, Server, command, wait_for};

/// Unmounted on drop.
pub struct Mounted {
    process: Child,
    /// In /tmp, where every user can reach it.
    directory: TempDir,
}

impl Mounted {
    /// `None`, with the test skipped, where this process may not mount.
    #[track_caller]
    pub fn new(server: &Server, flags: &[&str]) -> Option<Self> {
        if !is_root() || !Path::new("/dev/fuse").exists() {
            skip("mounting for several users takes root and /dev/fuse");
            return None;
        }
        let directory = TempDir::new_in("/tmp").expect("a mount point");
        let mut mount = server.command(&["mount"]);
        mount.arg(directory.path()).args(flags).stdout(Stdio::piped());
        let (mut process, mut said) = (mount.spawn().expect("the mount starts"), String::new());
        let stdout = process.stdout.take().expect("a pipe");
        BufReader::new(stdout).read_line(&mut said).expect("the mount's output");
        let mounted = Self { process, directory };
        assert!(said.starts_with("mounted on "), "the mount did not start");
        Some(mounted)
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.directory.path().join(path.trim_start_matches('/'))
    }

    /// Runs a shell command in the mount's root, as a user of this host.
    pub fn shell(&self, user: &str, script: &str) -> Outcome {
        let mut shell = command("setpriv");
        shell.args(["--reuid", user, "--clear-groups", "sh", "-c", script]);
        Outcome::of(shell.current_dir(self.directory.path()).env("LC_ALL", "C"))
    }

    pub fn is_mounted(&self) -> bool {
        let mounts = std::fs::read_to_string("/proc/self/mounts").expect("the table of mounts");
        mounts.contains(&format!(" {} ", self.directory.path().display()))
    }

    /// Sends SIGTERM.
    pub fn ask_to_stop(&self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).expect("the mount still runs");
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the mount to end", || self.process.try_wait().expect("its status")).code()
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if self.is_mounted() {
            let _ = Command::new("umount").arg("--lazy").arg(self.directory.path()).status();
        }
    }
}
