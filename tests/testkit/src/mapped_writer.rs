//! Another process that writes to a file only through a mapping.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};

use crate::command;

/// It reads first, which on tmpfs maps the page so that no later store is noticed.
const SCRIPT: &str = "import mmap, sys
with open(sys.argv[1], 'r+b') as file: mapped = mmap.mmap(file.fileno(), 0)
for line in sys.stdin: mapped[0]; mapped[:3] = line[:3].encode(); print(flush=True)";

pub struct MappedWriter(Child);

impl MappedWriter {
    pub fn start(file: &Path) -> Self {
        let mut python = command("python3");
        python.args(["-c", SCRIPT]).arg(file).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(python.spawn().expect("python3"))
    }

    /// Puts three letters at the file's start.
    pub fn store(&mut self, word: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{word}").unwrap();
        self.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    }

    pub fn close(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}
