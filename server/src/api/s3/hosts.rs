//! The names that this port goes by. A request names its bucket in the path, or in front of one
//! of them. Any other `Host` could be either style, or a web page that has rebound its own name.

use std::net::IpAddr;
use std::sync::Arc;

use hyper::header::HOST;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use s3s::host::{S3Host, VirtualHost};
use s3s::{S3Result, s3_error};

/// The longest first, so that `s3.example` is not taken for a bucket of `example`.
#[derive(Clone)]
pub(super) struct Hosts(Arc<[String]>);

/// What a request is about, if that is one object. The request carries it as an extension.
#[derive(Clone)]
pub(super) struct ObjectName {
    pub bucket: String,
    pub key: String,
}

impl Hosts {
    pub fn new(domains: &[String]) -> Self {
        let own = ["localhost".to_owned()].into_iter().chain(whoami::hostname().ok());
        let mut domains: Vec<_> = own.chain(domains.iter().cloned()).collect();
        domains.sort_by_key(|domain| std::cmp::Reverse(domain.len()));
        Self(domains.into())
    }

    pub fn object_in(&self, request: &Parts) -> S3Result<Option<ObjectName>> {
        let host = request.headers.get(HOST).map(|host| String::from_utf8_lossy(host.as_bytes()));
        let bucket = host.as_deref().map(|host| self.bucket_in(host)).transpose()?.flatten();
        let path = percent_decode_str(request.uri.path()).decode_utf8().unwrap_or_default();
        let path = path.strip_prefix('/').unwrap_or_default();
        let named = bucket.map(|bucket| (bucket, path)).or_else(|| path.split_once('/'));
        let named = named.filter(|(_, key)| !key.is_empty());
        Ok(named.map(|(bucket, key)| ObjectName { bucket: bucket.into(), key: key.into() }))
    }

    fn bucket_in<'a>(&self, host: &'a str) -> S3Result<Option<&'a str>> {
        let name = match host.rsplit_once(':') {
            Some((name, port)) if port.parse::<u16>().is_ok() => name,
            _ => host,
        };
        let name = name.strip_suffix('.').unwrap_or(name);
        if name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
            return Ok(None);
        }
        let found = self.0.iter().find_map(|domain| {
            let (front, end) = name.split_at_checked(name.len().checked_sub(domain.len())?)?;
            let bucket = front.strip_suffix('.');
            (end.eq_ignore_ascii_case(domain) && (front.is_empty() || bucket.is_some()))
                .then_some(bucket)
        });
        found.ok_or_else(|| {
            s3_error!(
                InvalidRequest,
                "this server does not go by the name {name:?}: use its address, or give it the \
                 endpoint's name with --s3-domain"
            )
        })
    }
}

impl S3Host for Hosts {
    fn parse_host_header<'a>(&'a self, host: &'a str) -> S3Result<VirtualHost<'a>> {
        Ok(match self.bucket_in(host)? {
            Some(bucket) => VirtualHost::new(&host[bucket.len() + 1..]).with_bucket(bucket),
            None => VirtualHost::new(host),
        })
    }
}
