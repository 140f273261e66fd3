use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use rustix::process::{Pid, Signal, kill_process};

/// A real ZooKeeper of this test's own, from `scripts/zookeeper`. It is stopped on drop.
pub struct ZooKeeper {
    state: PathBuf,
    address: String,
}

impl ZooKeeper {
    pub fn start() -> Self {
        let name = format!("ringcache-zookeeper-{}-{:08x}", std::process::id(), fastrand::u32(..));
        let mut server = Self { state: std::env::temp_dir().join(name), address: String::new() };
        server.address = server.run("start");
        server
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> &str {
        &self.address
    }

    /// An outage, until [`ZooKeeper::restart`].
    pub fn kill(&self) {
        self.run("kill");
    }

    /// Comes back with the same address and data.
    pub fn restart(&self) {
        self.run("start");
    }

    /// A stall, in which its clock runs on.
    pub fn freeze_while(&self, meanwhile: impl FnOnce()) {
        let pid = std::fs::read_to_string(self.state.join("pid")).expect("a running ZooKeeper");
        let pid = pid.trim().parse().ok().and_then(Pid::from_raw).expect("a process id");
        kill_process(pid, Signal::STOP).expect("a running ZooKeeper");
        meanwhile();
        kill_process(pid, Signal::CONT).expect("a running ZooKeeper");
    }

    fn script(&self, command: &str) -> std::io::Result<Output> {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/zookeeper");
        Command::new(script).arg(command).env("RINGCACHE_ZOOKEEPER_DIR", &self.state).output()
    }

    fn run(&self, command: &str) -> String {
        let output = self.script(command).expect("scripts/zookeeper runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

impl Drop for ZooKeeper {
    fn drop(&mut self) {
        // A second panic would hide the test's own.
        let _ = self.script("stop");
        let _ = std::fs::remove_dir(&self.state);
    }
}
