use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::directory::DirectoryOrigin;
use crate::hdfs::HdfsOrigin;
use crate::objects::{Cloud, ObjectOrigin};
use crate::uri::Uri;
use crate::{Bucket, Credentials, Error, Origin};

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

/// The origin at `hdfs://host:port[/root]`, `hdfs://nameservice[/root]`, `s3://bucket[/root]`,
/// `gs://bucket[/root]`, `file:///dir` or a plain directory. Sends nothing, so a server can start
/// while HDFS is down. The origin's calls need a Tokio runtime.
pub fn connect(uri: &str, options: &Options) -> Result<Arc<dyn Origin>, Error> {
    connect_with(uri, options, &Credentials::default())
}

/// As [`connect`], with a keytab or leave to ask a cloud's metadata service.
pub fn connect_with(
    uri: &str,
    options: &Options,
    credentials: &Credentials,
) -> Result<Arc<dyn Origin>, Error> {
    let directory = match Uri::split(uri) {
        None => uri,
        Some(parts) if parts.scheme == "hdfs" => {
            let refuse = |error| Error::misconfigured(format!("origin {uri}: {error}"));
            return Ok(Arc::new(HdfsOrigin::new(&parts, options, credentials).map_err(refuse)?));
        }
        Some(parts) if Cloud::of(&parts.scheme).is_some() => {
            let bucket = Bucket::open(uri, options.deadline, credentials);
            let bucket = bucket.map_err(|error| Error::misconfigured(format!("origin {error}")))?;
            return Ok(Arc::new(ObjectOrigin(Arc::new(bucket))));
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
                "origin {uri}: {}:// is not supported; use hdfs://, s3://, gs://, file:// or a directory",
                parts.scheme
            )));
        }
    };
    Ok(Arc::new(DirectoryOrigin::new(directory, options.deadline)?))
}
