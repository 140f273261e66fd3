use std::net::SocketAddr;

use crate::parse_address;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "S3")]
#[non_exhaustive]
pub struct S3Args {
    /// Serve the S3 API here, read-only. The first origin's top-level directories are the buckets
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub s3: Option<SocketAddr>,
    /// Whom S3 requests act as while there is no --credentials file [default: nobody]
    #[arg(long, value_name = "NAME")]
    pub s3_user: Option<String>,
    /// A host name by which clients reach the S3 port, beside localhost, this host's own and any
    /// address. BUCKET.NAME is then a virtual-hosted bucket. Repeat it for more
    #[arg(long, value_name = "NAME", value_parser = parse_domain)]
    pub s3_domain: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct S3Settings {
    pub address: SocketAddr,
    pub unsigned_user: String,
    pub domains: Vec<String>,
}

fn parse_domain(text: &str) -> Result<String, String> {
    let name = text.trim().trim_end_matches('.');
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match name.split('.').all(is_label) {
        true => Ok(name.into()),
        false => {
            Err("give a host name alone, such as cache.example, with no scheme or port".into())
        }
    }
}

impl S3Args {
    pub(crate) fn or(self, other: Self) -> Self {
        let s3_domain = if self.s3_domain.is_empty() { other.s3_domain } else { self.s3_domain };
        Self { s3: self.s3.or(other.s3), s3_user: self.s3_user.or(other.s3_user), s3_domain }
    }

    pub(crate) fn settle(self, has_credentials: bool) -> Result<Option<S3Settings>, String> {
        match (self.s3, self.s3_user.as_deref()) {
            (None, _) if !self.s3_domain.is_empty() => Err("--s3-domain needs --s3 ADDR".into()),
            (None, None) => Ok(None),
            (None, Some(_)) => Err("--s3-user needs --s3 ADDR".into()),
            (_, Some(user)) if user.trim().is_empty() => Err("--s3-user names nobody".into()),
            (_, Some(_)) if has_credentials => {
                Err("with --credentials, each access key names its user: leave out --s3-user"
                    .into())
            }
            (Some(address), _)
                if !has_credentials && !address.ip().to_canonical().is_loopback() =>
            {
                Err(format!(
                    "--s3 {address} reaches beyond loopback, where requests must be signed: give \
                     --credentials FILE, and add keys to it with `ringcache token USER --s3`"
                ))
            }
            (Some(address), user) => Ok(Some(S3Settings {
                address,
                unsigned_user: user.unwrap_or("nobody").into(),
                domains: self.s3_domain,
            })),
        }
    }
}
