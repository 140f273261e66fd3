//! Real faults, made only on images, mounts, cgroups and sockets that the test owns.

mod disk;
mod relay;
mod seccomp;
mod undo;

use std::io::Write;

pub use disk::{Mount, TestDisk, Throttle};
pub use relay::Relay;
pub use seccomp::without_io_uring;
pub use undo::Undo;

/// Says that the test is skipped, unless this is CI, where it fails.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "CI must run this test, but {reason}");
    let thread = std::thread::current();
    // Not `eprintln!`, which the test harness would swallow.
    let _ = writeln!(std::io::stderr(), "skipped {}: {reason}", thread.name().unwrap_or("a test"));
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
