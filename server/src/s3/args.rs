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
}

#[derive(Clone, Debug)]
pub(crate) struct S3Settings {
    pub address: SocketAddr,
    pub unsigned_user: String,
}

impl S3Args {
    pub(crate) fn or(self, other: Self) -> Self {
        Self { s3: self.s3.or(other.s3), s3_user: self.s3_user.or(other.s3_user) }
    }

    pub(crate) fn settle(self, has_credentials: bool) -> Result<Option<S3Settings>, String> {
        match (self.s3, self.s3_user.as_deref()) {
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
            (Some(address), user) => {
                Ok(Some(S3Settings { address, unsigned_user: user.unwrap_or("nobody").into() }))
            }
        }
    }
}
