//! Where a rule set comes from.

mod zookeeper;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use ringcache_rules::rules::MAX_RULES_BYTES;

pub(crate) use self::zookeeper::Fetched;
pub use self::zookeeper::RulesNode;

const POLL: Duration = Duration::from_millis(500);
/// A file this fresh could change again and keep the same times.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RulesSource {
    File(PathBuf),
    ZooKeeper(RulesNode),
}

impl FromStr for RulesSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            Some(_) => text.parse().map(Self::ZooKeeper),
            None => Ok(Self::File(text.into())),
        }
    }
}

impl fmt::Display for RulesSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::ZooKeeper(node) => node.fmt(formatter),
        }
    }
}

impl RulesSource {
    /// See [`RulesNode::with_credentials`]. A file needs none.
    pub fn with_credentials(self, credentials: &ringcache_client::Credentials) -> Self {
        match self {
            Self::ZooKeeper(node) => Self::ZooKeeper(node.with_credentials(credentials)),
            file => file,
        }
    }

    /// The text, plain or gzip. A file is read on the calling thread.
    pub async fn read(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::File(path) => read_file(path).map_err(|error| error.to_string()),
            Self::ZooKeeper(node) => node.read().await,
        }
    }

    /// Never returns. `deliver` is called whenever the text, or the trouble, may have changed.
    pub(crate) async fn watch(&self, deliver: impl Fn(Fetched)) {
        let path = match self {
            Self::File(path) => path,
            Self::ZooKeeper(node) => return node.watch(deliver).await,
        };
        // Polling follows renames and swapped symbolic links, and works on any file system.
        let mut seen = None;
        loop {
            let path = path.clone();
            match tokio::task::spawn_blocking(move || poll(&path, seen)).await {
                Ok(Ok(None)) | Err(_) => {}
                Ok(Ok(Some((stamp, text)))) => {
                    seen = stamp;
                    deliver(Ok(text));
                }
                Ok(Err(error)) => {
                    seen = None;
                    deliver(Err(error.to_string()));
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

type Stamp = (u64, u64, i64, i64);

fn poll(path: &Path, seen: Option<Stamp>) -> io::Result<Option<(Option<Stamp>, Vec<u8>)>> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file, so it cannot be reloaded"));
    }
    let stamp = Some((metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()));
    if stamp == seen {
        return Ok(None);
    }
    let settled = !metadata.modified()?.elapsed().is_ok_and(|age| age < SETTLING);
    Ok(Some((stamp.filter(|_| settled), read_file(path)?)))
}

/// Reads one byte past the limit, for the parser to refuse.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    File::open(path)?.take(MAX_RULES_BYTES as u64 + 1).read_to_end(&mut text)?;
    Ok(text)
}
