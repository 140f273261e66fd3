//! What every test starts from: a directory for an origin and one for a cache.

use std::fs;
use std::path::{Path, PathBuf};

use ringcache_testkit::{Hdfs, Outcome, Serve, command, random_bytes};
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_ringcache");
pub const MIB: usize = 1 << 20;

/// If it is set, a node has 64 cores and eight disks, unless its test chooses others.
const WIDE: &str = "RINGCACHE_TEST_WIDE";

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        // Not in /tmp, which is often a tmpfs, and that accepts even unaligned direct I/O.
        let site = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::create_dir(site.origin()).unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn origin(&self) -> PathBuf {
        self.path("origin")
    }

    /// Where the origin keeps a path.
    pub fn local(&self, path: &str) -> PathBuf {
        self.origin().join(path.trim_start_matches('/'))
    }

    /// Writes a file of bytes that no other path or length has, and returns them.
    pub fn file(&self, path: &str, length: usize) -> Vec<u8> {
        let bytes =
            random_bytes(xxhash_rust::xxh3::xxh3_64(path.as_bytes()) ^ length as u64, length);
        self.write(path, &bytes);
        bytes
    }

    pub fn write(&self, path: &str, bytes: &[u8]) {
        fs::create_dir_all(self.local(path).parent().unwrap()).unwrap();
        fs::write(self.local(path), bytes).unwrap();
    }

    /// A value for `--cache`.
    pub fn cache(&self, name: &str, size: &str) -> String {
        format!("{}:{size}", self.path(name).display())
    }

    pub fn serve(&self) -> Serve {
        let serve = Serve::new(PROGRAM)
            .set("--origin", self.origin().display())
            .set("--cache", self.cache("cache", "128MiB"));
        if std::env::var_os(WIDE).is_none() {
            return serve;
        }
        let disks = (1..8).map(|number| self.cache(&format!("cache{number}"), "32MiB"));
        // Each disk takes 4 MiB.
        let serve = serve.set("--cores", 64).set("--memory", "92MiB");
        disks.fold(serve, |serve, disk| serve.also("--cache", disk))
    }

    pub fn serve_hdfs(&self, hdfs: &Hdfs) -> Serve {
        self.serve().set("--origin", hdfs.uri()).env("HADOOP_CONF_DIR", hdfs.conf_dir())
    }
}

/// Runs a command that needs no server.
pub fn ringcache(args: &[&str]) -> Outcome {
    Outcome::of(command(PROGRAM).args(args))
}

pub fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Like `assert_eq!`, without printing megabytes.
#[track_caller]
pub fn assert_same(actual: &[u8], expected: &[u8]) {
    if actual != expected {
        let agreed = actual.iter().zip(expected).take_while(|(left, right)| left == right).count();
        panic!("got {} bytes for {}; they differ from {agreed} on", actual.len(), expected.len());
    }
}
