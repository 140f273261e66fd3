use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::directory::DirectoryOrigin;
use crate::hdfs::HdfsOrigin;
use crate::uri::Uri;
use crate::{Error, Origin};

#[derive(Clone, Debug)]
pub struct Options {
    /// The longest that one call may take, retries included.
    pub deadline: Duration,
    /// Where `core-site.xml` and `hdfs-site.xml` are.
    pub hadoop_conf_dir: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        let conf_dir = std::env::var_os("HADOOP_CONF_DIR").filter(|dir| !dir.is_empty());
        Self { deadline: Duration::from_secs(30), hadoop_conf_dir: conf_dir.map(PathBuf::from) }
    }
}

/// The origin at `hdfs://host:port[/root]`, `hdfs://nameservice[/root]`, `file:///dir` or a plain
/// directory. Sends nothing, so a server can start while HDFS is down. The origin's calls need a
/// Tokio runtime.
pub fn connect(uri: &str, options: &Options) -> Result<Arc<dyn Origin>, Error> {
    let directory = match Uri::split(uri) {
        None => uri,
        Some(parts) if parts.scheme == "hdfs" => {
            let refuse = |error| Error::misconfigured(format!("origin {uri}: {error}"));
            return Ok(Arc::new(HdfsOrigin::new(&parts, options).map_err(refuse)?));
        }
        Some(parts) if parts.is_local_file() => parts.path,
        Some(parts) if parts.scheme == "file" => {
            return Err(Error::misconfigured(format!(
                "origin {uri} names the host {:?}: write file:///DIRECTORY, with three slashes",
                parts.authority
            )));
        }
        Some(parts) => {
            return Err(Error::misconfigured(format!(
                "origin {uri}: {}:// is not supported; use hdfs://, file:// or a directory",
                parts.scheme
            )));
        }
    };
    Ok(Arc::new(DirectoryOrigin::new(directory, options.deadline)?))
}
