use std::path::PathBuf;

use crate::Error;
use crate::kerberos::Login;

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

impl Credentials {
    /// Logs in to Kerberos, and gives the principal's full name. It blocks while it asks the KDC.
    /// The error is [`Unavailable`](crate::ErrorKind::Unavailable) if none answers.
    pub fn log_in(&self) -> Result<String, Error> {
        Login::new(self).log_in()
    }
}
