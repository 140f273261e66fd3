use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    /// The longest that one call may take, retries included.
    pub deadline: Duration,
    /// Where `core-site.xml` and `hdfs-site.xml` are.
    pub hadoop_conf_dir: Option<PathBuf>,
    pub credentials: Credentials,
}

impl Default for Options {
    fn default() -> Self {
        let conf_dir = std::env::var_os("HADOOP_CONF_DIR").filter(|dir| !dir.is_empty());
        Self {
            deadline: Duration::from_secs(30),
            hadoop_conf_dir: conf_dir.map(PathBuf::from),
            credentials: Credentials::default(),
        }
    }
}

/// How this process proves itself to origins. Object stores' keys come from the environment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Credentials {
    /// For HDFS with Kerberos. Without one, the tickets that `kinit` left are used.
    pub keytab: Option<PathBuf>,
    /// By default the keytab's first. `_HOST` stands for this machine's name.
    pub principal: Option<String>,
    /// Lets an object store with no keys ask the cloud's metadata service for some.
    pub cloud_metadata: bool,
}
