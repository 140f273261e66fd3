use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Runs a shell script when it is dropped, or when the test's process dies however it may.
#[must_use]
pub struct Undo(Child);

impl Undo {
    /// The script also runs after `seconds`, in case the test is stuck on what it would undo.
    pub(super) fn new(seconds: u32, script: &str, arguments: &[&OsStr]) -> Self {
        let waiting = Command::new("sh")
            .args(["-c", &format!("timeout {seconds} cat; {script}"), "undo"])
            .args(arguments)
            .stdin(Stdio::piped())
            // Out of reach of Ctrl-C.
            .process_group(0)
            .spawn();
        Self(waiting.expect("a shell"))
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        // Waiting first closes its input.
        let undone = self.0.wait().is_ok_and(|status| status.success());
        assert!(undone || std::thread::panicking(), "a fault was not undone");
    }
}
