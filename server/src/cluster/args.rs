use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use ringcache_client::{Servers, zookeeper::Location};
use ringcache_protocol::cluster::Registration;

/// Every node asks every listed one each second.
const MAX_LISTED: usize = 256;
const MAX_STRIPE_BYTES: u64 = 1 << 40;
const MAX_HOST_BYTES: usize = 255;

#[derive(clap::Args, Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClusterArgs {
    /// Join a cluster: its ZooKeeper path, or the addresses of all its nodes (up to 256), this one included
    #[arg(long, value_name = "zk://…|ADDR[,ADDR…]")]
    pub cluster: Vec<String>,
    /// Where clients reach this node [default: --listen, or the host's name if that is 0.0.0.0]
    #[arg(long, value_name = "HOST[:PORT]")]
    pub advertise: Option<String>,
    /// The part of a file that lies on one node: whole pages, up to 1TiB [default: 128MiB]
    #[arg(long, value_name = "SIZE")]
    pub stripe_size: Option<ByteSize>,
    /// Nodes that may hold a stripe, 1 to 16 [default: 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=16))]
    pub replicas: Option<u16>,
    /// How long a node that has left ZooKeeper keeps its place [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub grace_period: Option<Duration>,
}

#[derive(Clone, Debug)]
pub(crate) struct ClusterSettings {
    pub source: Source,
    advertise: Option<(String, Option<u16>)>,
    pub stripe_bytes: u64,
    pub replicas: u16,
    pub grace: Duration,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    ZooKeeper(Location),
    List(Vec<String>),
}

impl ClusterArgs {
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            cluster: if self.cluster.is_empty() { other.cluster } else { self.cluster },
            advertise: self.advertise.or(other.advertise),
            stripe_size: self.stripe_size.or(other.stripe_size),
            replicas: self.replicas.or(other.replicas),
            grace_period: self.grace_period.or(other.grace_period),
        }
    }

    /// `None` without `--cluster`.
    pub(crate) fn settle(self, page_bytes: usize) -> Result<Option<ClusterSettings>, String> {
        let Self { cluster, advertise, stripe_size, replicas, grace_period } = self;
        if cluster.is_empty() {
            let stray = stripe_size.is_some() || replicas.is_some() || grace_period.is_some();
            if stray || advertise.is_some() {
                return Err("--advertise, --stripe-size, --replicas and --grace-period need \
                            --cluster"
                    .into());
            }
            return Ok(None);
        }
        let stripe_bytes = stripe_size.map_or(128 << 20, |size| size.0);
        if !(1..=MAX_STRIPE_BYTES).contains(&stripe_bytes) || stripe_bytes % page_bytes as u64 > 0 {
            let page = ByteSize(page_bytes as u64);
            return Err(format!(
                "--stripe-size must be a whole number of {page} pages, up to 1TiB"
            ));
        }
        Ok(Some(ClusterSettings {
            source: Source::parse(&cluster.join(",")).map_err(|why| format!("--cluster: {why}"))?,
            advertise: advertise.as_deref().map(host_and_port).transpose()?,
            stripe_bytes,
            replicas: replicas.unwrap_or(2),
            grace: grace_period.unwrap_or(Duration::from_mins(10)),
        }))
    }
}

impl ClusterSettings {
    pub fn uses_zookeeper(&self) -> bool {
        matches!(self.source, Source::ZooKeeper(_))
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
}

impl Source {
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

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::ZooKeeper(location) => location.fmt(out),
            Self::List(addresses) => write!(out, "a list of {}", addresses.len()),
        }
    }
}

fn host_and_port(text: &str) -> Result<(String, Option<u16>), String> {
    let refusal = || format!("--advertise: {text:?} is not HOST, HOST:PORT or [IPV6]:PORT");
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => {
            (host, Some(port.parse().ok().filter(|it| *it > 0).ok_or_else(refusal)?))
        }
        None => (text, None),
    };
    let valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inside) => inside.parse::<std::net::Ipv6Addr>().is_ok(),
        None => (1..=MAX_HOST_BYTES).contains(&host.len()) && super::is_plain(host),
    };
    valid.then(|| (host.into(), port)).ok_or_else(refusal)
}
