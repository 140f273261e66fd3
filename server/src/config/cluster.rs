use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Command, FromArgMatches, value_parser};
use ringcache_client::{Servers, zookeeper::Location};
use ringcache_protocol::cluster::Registration;

use super::values::is_plain_name;

/// Every node asks every listed one each second.
const MAX_LISTED: usize = 256;
const MAX_STRIPE_BYTES: u64 = 1 << 40;
const MAX_HOST_BYTES: usize = 255;

#[derive(Args, Clone, Debug, PartialEq)]
pub(crate) struct ClusterConfig {
    /// Join a cluster: its ZooKeeper path, or the addresses of all its nodes (up to 256), this one included
    #[arg(long, value_name = "zk://…|ADDR[,ADDR…]")]
    cluster: Vec<String>,
    /// Where clients reach this node [default: --listen, or the host's name if that is 0.0.0.0]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = host_and_port)]
    advertise: Option<(String, Option<u16>)>,
    /// The part of a file that lies on one node: whole pages, up to 1TiB
    #[arg(long, value_name = "SIZE", default_value = "128MiB")]
    pub stripe_size: ByteSize,
    /// Nodes that may hold a stripe, 1 to 16
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=16), default_value = "2")]
    pub replicas: u16,
    /// How long a node that has left ZooKeeper stays on the ring
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "10m")]
    pub grace_period: Duration,
}

#[derive(Clone, Debug)]
pub(crate) enum MemberSource {
    ZooKeeper(Location),
    List(Vec<String>),
}

impl ClusterConfig {
    /// `None` for a node that stands alone.
    pub fn source(&self) -> Result<Option<MemberSource>, String> {
        let source =
            (!self.cluster.is_empty()).then(|| MemberSource::parse(&self.cluster.join(",")));
        source.transpose().map_err(|why| format!("--cluster: {why}"))
    }

    pub fn address(&self, listening: SocketAddr) -> String {
        match &self.advertise {
            Some((host, port)) => format!("{host}:{}", port.unwrap_or(listening.port())),
            None if listening.ip().is_unspecified() => {
                format!("{}:{}", whoami::hostname().unwrap_or("localhost".into()), listening.port())
            }
            None => listening.to_string(),
        }
    }

    pub(super) fn check(&self, page: ByteSize) -> Result<(), String> {
        if self.cluster.is_empty() {
            let no_flags = Self::augment_args(Command::new("")).get_matches_from([""]);
            let is_default = Self::from_arg_matches(&no_flags).is_ok_and(|it| it == *self);
            let stray = "--advertise, --stripe-size, --replicas and --grace-period need --cluster";
            return is_default.then_some(()).ok_or(stray.into());
        }
        let bytes = self.stripe_size.0;
        let is_valid = (1..=MAX_STRIPE_BYTES).contains(&bytes) && bytes.is_multiple_of(page.0);
        let advice = format!("--stripe-size must be a whole number of {page} pages, up to 1TiB");
        is_valid.then_some(()).ok_or(advice)
    }
}

impl MemberSource {
    fn parse(text: &str) -> Result<Self, String> {
        if text.contains("://") {
            let location = Location::parse(text.trim(), Registration::DEFAULT_PATH);
            return location.map(Self::ZooKeeper).ok_or(Location::FORM.into());
        }
        let listed = text.split([',', ' ', '\t', '\r', '\n']).filter(|item| !item.is_empty());
        let mut addresses: Vec<_> = listed.map(str::to_ascii_lowercase).collect();
        addresses.sort();
        addresses.dedup();
        addresses.join(",").parse::<Servers>().map_err(|error| error.to_string())?;
        if addresses.len() > MAX_LISTED {
            return Err(format!("list at most {MAX_LISTED} nodes, or use zk://"));
        }
        match addresses.iter().find(|it| !matches!(host_and_port(it), Ok((_, Some(_))))) {
            Some(other) => Err(format!("{other:?} is not HOST:PORT")),
            None => Ok(Self::List(addresses)),
        }
    }
}

impl std::fmt::Display for MemberSource {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::ZooKeeper(location) => location.fmt(out),
            Self::List(addresses) => write!(out, "a list of {}", addresses.len()),
        }
    }
}

fn host_and_port(text: &str) -> Result<(String, Option<u16>), String> {
    let refusal = || format!("{text:?} is not HOST, HOST:PORT or [IPV6]:PORT");
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => {
            (host, Some(port.parse().ok().filter(|it| *it > 0).ok_or_else(refusal)?))
        }
        None => (text, None),
    };
    let valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inside) => inside.parse::<std::net::Ipv6Addr>().is_ok(),
        None => (1..=MAX_HOST_BYTES).contains(&host.len()) && is_plain_name(host),
    };
    valid.then(|| (host.into(), port)).ok_or_else(refusal)
}
