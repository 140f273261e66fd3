//! The flags of `ringcache serve`. A configuration file is turned into flags too, so the two
//! cannot drift apart.

use std::fs::File;
use std::io::{self, Read};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, Command, FromArgMatches, ValueEnum};
use ringcache_engine::DiskConfig;
use toml::{Spanned, Value};

use crate::Error;

const MAX_CONFIG_BYTES: u64 = 1 << 20;

#[derive(Args, Clone, Debug, Default)]
#[non_exhaustive]
pub struct ServeArgs {
    /// A TOML file with any of these flags as its keys. A flag wins over the file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// What to cache: hdfs://…, s3://…, gs://… or a directory. Plain paths lie under the first
    #[arg(long, value_name = "URI", num_args = 1..)]
    pub origin: Vec<String>,
    /// A directory on a cache disk, and the most to keep in it
    #[arg(long, value_name = "DIR:SIZE", num_args = 1.., value_parser = parse_cache)]
    pub cache: Vec<DiskConfig>,
    /// Where to serve the binary protocol [default: 127.0.0.1:7460]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub listen: Option<SocketAddr>,
    /// Serve it on this Unix socket as well
    #[arg(long, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// Where to serve the status page, /ready and /metrics [default: 127.0.0.1:7461]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub http: Option<SocketAddr>,
    /// Listen beyond loopback without --credentials. Other hosts then read only HDFS without
    /// Kerberos, as any user
    #[arg(long)]
    pub allow_remote: bool,
    /// Memory for buffers and hot pages [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// Pinned threads that serve reads [default: one for each processor]
    #[arg(long, value_name = "N")]
    pub cores: Option<usize>,
    /// The unit of caching, 128KiB to 2MiB. Changing it empties the cache [default: 1MiB]
    #[arg(long, value_name = "SIZE")]
    pub page_size: Option<ByteSize>,
    /// The most to write to all cache disks in a day [default: no limit]
    #[arg(long, value_name = "SIZE")]
    pub write_budget: Option<ByteSize>,
    /// This node's name. It is kept with the volumes [default: the one kept, or a random one]
    #[arg(long, value_name = "ID")]
    pub node_id: Option<String>,
    /// How to reach the disks [default: auto]
    #[arg(long, ignore_case = true)]
    pub io: Option<Io>,
    /// After this long, a disk read is answered from the origin [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub disk_deadline: Option<Duration>,
    /// After this long, a call to an origin fails [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub origin_deadline: Option<Duration>,
    /// Clients at once [default: 8 for each MiB of --memory, from 1024 to 4096]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    pub max_connections: Option<u32>,
    /// How logs are written to standard error [default: text]
    #[arg(long, ignore_case = true)]
    pub log_format: Option<LogFormat>,
    #[command(flatten)]
    pub upstream: crate::UpstreamArgs,
    #[command(flatten)]
    pub policy: crate::PolicyArgs,
    #[command(flatten)]
    pub freshness: crate::FreshnessArgs,
    #[command(flatten)]
    pub cluster: crate::ClusterArgs,
    #[command(flatten)]
    pub access: ringcache_auth::AccessArgs,
    #[command(flatten)]
    pub own_credentials: ringcache_auth::CredentialArgs,
    #[command(flatten)]
    pub s3: crate::S3Args,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Io {
    /// io_uring where the system allows it
    Auto,
    Uring,
    Pread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum LogFormat {
    Text,
    Json,
}

impl ServeArgs {
    /// Fills in what the flags leave open from `--config`.
    pub fn with_config_file(self) -> Result<Self, Error> {
        let Some(path) = &self.config else { return Ok(self) };
        let file = read_config(path).map_err(|cause| Error::Usage(format!("{path:?}: {cause}")))?;
        Ok(Self {
            config: None,
            origin: if self.origin.is_empty() { file.origin } else { self.origin },
            cache: if self.cache.is_empty() { file.cache } else { self.cache },
            listen: self.listen.or(file.listen),
            socket: self.socket.or(file.socket),
            http: self.http.or(file.http),
            allow_remote: self.allow_remote || file.allow_remote,
            memory: self.memory.or(file.memory),
            cores: self.cores.or(file.cores),
            page_size: self.page_size.or(file.page_size),
            write_budget: self.write_budget.or(file.write_budget),
            node_id: self.node_id.or(file.node_id),
            io: self.io.or(file.io),
            disk_deadline: self.disk_deadline.or(file.disk_deadline),
            origin_deadline: self.origin_deadline.or(file.origin_deadline),
            max_connections: self.max_connections.or(file.max_connections),
            log_format: self.log_format.or(file.log_format),
            upstream: self.upstream.or(file.upstream),
            policy: self.policy.or(file.policy),
            freshness: self.freshness.or(file.freshness),
            cluster: self.cluster.or(file.cluster),
            access: self.access.or(file.access),
            own_credentials: self.own_credentials.or(file.own_credentials),
            s3: self.s3.or(file.s3),
        })
    }
}

fn read_config(path: &Path) -> Result<ServeArgs, String> {
    let text =
        File::open(path).and_then(|file| io::read_to_string(file.take(MAX_CONFIG_BYTES + 1)));
    match text.map_err(|error| format!("cannot read it as UTF-8 text: {error}"))? {
        text if text.len() as u64 > MAX_CONFIG_BYTES => Err("it is larger than 1 MiB".into()),
        text => parse_config(&text),
    }
}

fn parse_config(text: &str) -> Result<ServeArgs, String> {
    let table: std::collections::BTreeMap<Spanned<String>, Value> =
        toml::from_str(text).map_err(|error| error.to_string())?;
    let command = ServeArgs::augment_args(Command::new("serve").no_binary_name(true));
    let known: Vec<_> = command
        .get_arguments()
        .filter_map(|it| it.get_long())
        .filter(|it| *it != "config")
        .collect();
    let parse = |flags: &[String]| {
        let matches = command.clone().try_get_matches_from(flags);
        matches.and_then(|matches| ServeArgs::from_arg_matches(&matches))
    };
    let mut flags = Vec::new();
    for (key, value) in table {
        let line = text[..key.span().start].matches('\n').count() + 1;
        let name = key.get_ref().to_lowercase().replace('_', "-");
        if !known.contains(&name.as_str()) {
            let (key, known) = (key.get_ref(), known.join(", "));
            return Err(format!("line {line}: unknown key {key:?}. The keys are {known}"));
        }
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        flags.extend(values.into_iter().filter_map(|value| match value {
            Value::Boolean(on) => on.then(|| format!("--{name}")),
            Value::String(text) => Some(format!("--{name}={}", text.trim())),
            other => Some(format!("--{name}={other}")),
        }));
        if let Err(error) = parse(&flags) {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            return Err(format!("line {line}: {cause}"));
        }
    }
    parse(&flags).map_err(|error| error.to_string())
}

fn parse_cache(text: &str) -> Result<DiskConfig, String> {
    let parts = text.rsplit_once(':').filter(|(directory, _)| !directory.is_empty());
    let (directory, size) = parts.ok_or("write it as DIR:SIZE, such as /mnt/nvme/cache:500GB")?;
    Ok(DiskConfig { directory: directory.into(), bytes: size.trim().parse::<ByteSize>()?.0 })
}

/// Where to listen, from `HOST:PORT`.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().map_err(|error| format!("{error}; write HOST:PORT"))?;
    // Clients default to 127.0.0.1, so that is what "localhost" should mean.
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("the name has no address".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean =
            "origin = [\"/data\"]\ncache = [\"/c:d:1GiB\"]\npage-size = \"2MiB\"\ncores = 2\n";
        let messy = "\u{feff}# ours\r\nOrigin=' /data '\r\n\r\ncache=\"/c:d: 1 gib\"\r\n\
                     PAGE_SIZE = 2097152\r\ncores = \"2\"\r\nallow_remote = false";
        let clean = parse_config(clean).unwrap();
        assert_eq!(clean.cache, [DiskConfig { directory: "/c:d".into(), bytes: 1 << 30 }]);
        assert_eq!(format!("{:?}", parse_config(messy).unwrap()), format!("{clean:?}"));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("cores = 1\nmemroy = \"1GiB\"", "line 2: unknown key \"memroy\""),
            ("\n\nmemory = \"lots\"", "line 3: invalid value 'lots' for '--memory"),
            ("page_size = 1\npage-size = 2", "cannot be used multiple times"),
            ("memory = 1GiB", "line 1"),
        ] {
            let error = parse_config(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
