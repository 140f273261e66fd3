use std::path::PathBuf;

use ringcache_origin::{Credentials, ErrorKind};

use crate::Error;

#[derive(clap::Args, Clone, Debug)]
pub struct KerberosConfig {
    /// The Kerberos key for HDFS [default: the tickets that kinit left]
    #[arg(long, value_name = "FILE")]
    pub keytab: Option<PathBuf>,
    /// Whom to log in as; _HOST is this machine's name [default: the keytab's first]
    #[arg(long, value_name = "NAME")]
    pub principal: Option<String>,
}

impl KerberosConfig {
    pub fn credentials(&self) -> Credentials {
        let mut credentials = Credentials::default();
        (credentials.keytab, credentials.principal) = (self.keytab.clone(), self.principal.clone());
        credentials
    }

    /// For the start of a process: a wrong key stops it, and a KDC that is down does not.
    /// `needed` is whether any origin uses Kerberos.
    pub fn log_in(&self, needed: bool) -> Result<(), Error> {
        if !needed {
            let unused = "--keytab and --principal are for an hdfs:// origin whose settings, in \
                          HADOOP_CONF_DIR, have hadoop.security.authentication set to kerberos";
            let given = self.keytab.is_some() || self.principal.is_some();
            return if given { Err(Error::Usage(unused.into())) } else { Ok(()) };
        }
        match self.credentials().log_in() {
            Ok(principal) => tracing::info!("logged in to Kerberos as {principal}"),
            Err(error) if error.kind == ErrorKind::Unavailable => tracing::warn!("{error}"),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
