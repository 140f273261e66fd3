//! The flags for what lies behind a node: how it proves itself to origins, and the L2 bucket.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ringcache_origin::{Credentials, ErrorKind};

use crate::Error;
use crate::l2::L2;

#[derive(clap::Args, Clone, Debug, Default)]
#[non_exhaustive]
pub struct UpstreamArgs {
    #[command(flatten)]
    pub kerberos: KerberosArgs,
    /// Let S3 and GCS credentials come from the cloud's metadata service
    #[arg(long)]
    pub cloud_metadata: bool,
    /// A bucket that nodes share, tried before the origin: s3://BUCKET/PREFIX or gs://…
    #[arg(long, value_name = "URI")]
    pub l2: Option<String>,
    /// After this long, a read from --l2 is answered from the origin, 1ms to 10m [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = deadline)]
    pub l2_deadline: Option<Duration>,
}

#[derive(clap::Args, Clone, Debug, Default)]
#[non_exhaustive]
pub struct KerberosArgs {
    /// The Kerberos key for HDFS [default: the tickets that kinit left]
    #[arg(long, value_name = "FILE")]
    pub keytab: Option<PathBuf>,
    /// Whom to log in as; _HOST is this machine's name [default: the keytab's first]
    #[arg(long, value_name = "NAME")]
    pub principal: Option<String>,
}

impl UpstreamArgs {
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            kerberos: KerberosArgs {
                keytab: self.kerberos.keytab.or(other.kerberos.keytab),
                principal: self.kerberos.principal.or(other.kerberos.principal),
            },
            cloud_metadata: self.cloud_metadata || other.cloud_metadata,
            l2: self.l2.or(other.l2),
            l2_deadline: self.l2_deadline.or(other.l2_deadline),
        }
    }

    pub fn credentials(&self) -> Credentials {
        let mut credentials = self.kerberos.credentials();
        credentials.cloud_metadata = self.cloud_metadata;
        credentials
    }

    /// Sends nothing.
    pub(crate) fn open_l2(&self) -> Result<Option<Arc<L2>>, Error> {
        let deadline = self.l2_deadline.unwrap_or(Duration::from_secs(2));
        let l2 = self.l2.as_ref().map(|uri| L2::open(uri, deadline, &self.credentials()));
        l2.transpose().map_err(|error| Error::Usage(format!("--l2 {error}")))
    }
}

impl KerberosArgs {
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

fn deadline(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(1)..=Duration::from_mins(10);
    allowed.contains(&time).then_some(time).ok_or("use 1ms to 10m".into())
}
