//! Makes `object_store`'s clients from the environment.
//!
//! Given no credentials, they ask the cloud's metadata service, and so would lend the machine's
//! role to whoever reads through the cache. That takes the operator's word.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as GcsKey};
use object_store::list::PaginatedListStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

use super::presigned::PresignedClient;
use crate::Credentials;

/// With pauses from 100 ms up, these ride out throttling, and report a dead store in seconds.
const MAX_RETRIES: usize = 4;
/// Under the home directory, where `gcloud auth application-default login` writes.
const GCLOUD_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

pub(super) trait Store: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Store for T {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cloud {
    S3,
    Gcs,
}

impl Cloud {
    pub fn of(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" => Some(Self::S3),
            "gs" => Some(Self::Gcs),
            _ => None,
        }
    }

    pub(super) fn scheme(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Gcs => "gs",
        }
    }

    /// The host and port of a store other than the cloud's own.
    pub(super) fn endpoint(self) -> Option<String> {
        let endpoint = match self {
            Self::S3 => s3_endpoint(),
            Self::Gcs => setting("GOOGLE_", GcsKey::BaseUrl),
        };
        let url = reqwest::Url::parse(&endpoint?).ok()?;
        Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
    }

    /// Call it after [`Self::store`], which checks the endpoint and sets up TLS.
    pub(super) fn presigned_client(self, bucket: &str) -> Result<Option<PresignedClient>, String> {
        let proxy = setting("AWS_", S3Key::Client(ClientConfigKey::ProxyUrl));
        (self == Self::S3).then(|| PresignedClient::new(s3_roots(bucket), proxy)).transpose()
    }

    pub(super) fn store(
        self,
        bucket: &str,
        deadline: Duration,
        credentials: &Credentials,
    ) -> Result<Arc<dyn Store>, String> {
        // It fails only if the process has a provider already.
        #[allow(deprecated, reason = "the other provider needs a long C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        match self {
            Self::S3 => s3(bucket, deadline, credentials),
            Self::Gcs => gcs(bucket, deadline, credentials),
        }
    }
}

fn s3_endpoint() -> Option<String> {
    setting("AWS_", S3Key::S3Endpoint).or(setting("AWS_", S3Key::Endpoint))
}

/// The bucket's address as `object_store` has it. On AWS, where a bucket's name is unique, also in
/// the other forms that its SDKs sign.
fn s3_roots(bucket: &str) -> Vec<String> {
    match s3_endpoint() {
        Some(endpoint) if is_true(setting("AWS_", S3Key::VirtualHostedStyleRequest)) => {
            vec![endpoint]
        }
        Some(endpoint) => vec![format!("{}/{bucket}", endpoint.trim_end_matches('/'))],
        None => {
            let region = setting("AWS_", S3Key::Region).or(setting("AWS_", S3Key::DefaultRegion));
            let regional = format!("s3.{}.amazonaws.com", region.as_deref().unwrap_or("us-east-1"));
            let forms =
                |host| [format!("https://{host}/{bucket}"), format!("https://{bucket}.{host}")];
            [&*regional, "s3.amazonaws.com"].into_iter().flat_map(forms).collect()
        }
    }
}

fn s3(
    bucket: &str,
    deadline: Duration,
    credentials: &Credentials,
) -> Result<Arc<dyn Store>, String> {
    let mut builder = environment("AWS_")
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    let value = |key| builder.get_config_value(&key);
    let has_credentials = value(S3Key::AccessKeyId).is_some()
        || value(S3Key::WebIdentityTokenFile).and(value(S3Key::RoleArn)).is_some()
        || is_true(value(S3Key::SkipSignature));
    if !has_credentials && !credentials.cloud_metadata {
        return Err(no_credentials("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "AWS"));
    }
    if is_plain_http(value(S3Key::S3Endpoint).or(value(S3Key::Endpoint)))? {
        builder = builder.with_allow_http(true);
    }
    let builder = builder
        .with_bucket_name(bucket)
        .with_retry(retries(deadline))
        .with_config(S3Key::Client(ClientConfigKey::Timeout), millis(deadline));
    Ok(Arc::new(builder.build().map_err(|error| error.to_string())?))
}

fn gcs(
    bucket: &str,
    deadline: Duration,
    credentials: &Credentials,
) -> Result<Arc<dyn Store>, String> {
    use GcsKey::{ApplicationCredentials, BearerToken, ServiceAccount, ServiceAccountKey};
    let mut builder = environment("GOOGLE_")
        .fold(GoogleCloudStorageBuilder::new(), |builder, (key, value)| {
            builder.with_config(key, value)
        });
    let value = |key| builder.get_config_value(&key);
    let sources = [ApplicationCredentials, ServiceAccount, ServiceAccountKey, BearerToken];
    let has_credentials = sources.into_iter().any(|key| value(key).is_some())
        || std::env::var_os("HOME")
            .is_some_and(|home| Path::new(&home).join(GCLOUD_LOGIN).exists())
        || is_true(value(GcsKey::SkipSignature));
    if !has_credentials && !credentials.cloud_metadata {
        return Err(no_credentials("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE"));
    }
    if is_plain_http(value(GcsKey::BaseUrl))? {
        builder = builder.with_config(GcsKey::Client(ClientConfigKey::AllowHttp), "true");
    }
    let builder = builder
        .with_bucket_name(bucket)
        .with_retry(retries(deadline))
        .with_config(GcsKey::Client(ClientConfigKey::Timeout), millis(deadline));
    Ok(Arc::new(builder.build().map_err(|error| error.to_string())?))
}

/// Unlike the builders' `from_env`, it drops the line end that a value from a file often has, and
/// takes an empty one as not set.
fn environment<Key: FromStr>(prefix: &str) -> impl Iterator<Item = (Key, String)> {
    std::env::vars_os().filter_map(move |(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with(prefix))?;
        let value = Some(value.to_str()?.trim()).filter(|value| !value.is_empty())?;
        Some((name.to_ascii_lowercase().parse().ok()?, value.into()))
    })
}

fn setting<Key: FromStr + PartialEq>(prefix: &str, wanted: Key) -> Option<String> {
    environment::<Key>(prefix).filter(|(key, _)| *key == wanted).last().map(|it| it.1)
}

fn no_credentials(variables: &str, cloud: &str) -> String {
    format!(
        "there are no credentials. Set {variables}, or {cloud}_SKIP_SIGNATURE=true for a public \
         bucket, or add --cloud-metadata to get them from the cloud's metadata service"
    )
}

/// As `object_store` reads a switch.
fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|it| matches!(&*it.to_ascii_lowercase(), "1" | "true" | "on" | "yes" | "y"))
}

/// `object_store` would panic on an endpoint that is no URL, at the first request.
fn is_plain_http(endpoint: Option<String>) -> Result<bool, String> {
    let Some(endpoint) = endpoint else { return Ok(false) };
    let url = reqwest::Url::parse(&endpoint).ok();
    match url.as_ref().map(|url| url.scheme()).filter(|_| !endpoint.contains(char::is_whitespace)) {
        Some("http") => Ok(true),
        Some("https") => Ok(false),
        _ => Err(format!("the endpoint {endpoint:?} is not a URL: write https://HOST[:PORT]")),
    }
}

fn retries(deadline: Duration) -> RetryConfig {
    RetryConfig { max_retries: MAX_RETRIES, retry_timeout: deadline, ..Default::default() }
}

fn millis(time: Duration) -> String {
    format!("{}ms", time.as_millis())
}
