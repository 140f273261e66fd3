use std::sync::Arc;

use crate::directory::DirectoryOrigin;
use crate::hdfs::HdfsOrigin;
use crate::objects::{Cloud, ObjectOrigin};
use crate::uri::Uri;
use crate::{Bucket, Error, Options, Origin};

/// The origin at `hdfs://host:port[/root]`, `hdfs://nameservice[/root]`, `s3://bucket[/root]`,
/// `gs://bucket[/root]`, `file:///dir` or a plain directory. Sends nothing, so a server can start
/// while HDFS is down. The origin's calls need a Tokio runtime.
pub fn connect(uri: &str, options: &Options) -> Result<Arc<dyn Origin>, Error> {
    let directory = match Uri::split(uri) {
        None => uri,
        Some(parts) if parts.scheme == "hdfs" => {
            let refuse = |error| Error::misconfigured(format!("origin {uri}: {error}"));
            return Ok(Arc::new(HdfsOrigin::new(&parts, options).map_err(refuse)?));
        }
        Some(parts) if Cloud::of(&parts.scheme).is_some() => {
            let bucket = Bucket::open(uri, options.deadline, &options.credentials);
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
