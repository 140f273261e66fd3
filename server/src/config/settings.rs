use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, ValueEnum, value_parser};
use humantime::parse_duration;
use ringcache_auth::{AccessArgs, CredentialArgs};
use ringcache_client::Servers;
use ringcache_engine::{DiskConfig, IoMode};
use ringcache_origin::{Options, Origin};

use super::cluster::ClusterConfig;
use super::host::memory_limit;
use super::kerberos::KerberosConfig;
use super::processors::has_own_processors;
use super::rule_source::RulesSource;
use super::values::{parse_address, parse_cache, parse_domain, time_within};

const GIB: u64 = 1 << 30;
const FETCHES_PER_CORE: usize = 128;
const MIN_METADATA_BYTES: u64 = 16 << 20;

/// What a reload applies. All other keys need a restart.
pub(crate) const LIVE_KEYS: [&str; 7] = [
    "cache",
    "max-connections",
    "max-fetches",
    "max-handles",
    "origin",
    "origin-deadline",
    "write-budget",
];

#[derive(Args, Clone, Debug)]
pub struct Config {
    /// A TOML file with any of these flags as its keys. A flag wins over the file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// What to cache: hdfs://…, s3://…, gs://… or a directory. Plain paths lie under the first
    #[arg(long, value_name = "URI", num_args = 1..)]
    pub origin: Vec<String>,
    /// A directory on a cache disk, and the most to keep in it
    #[arg(long, value_name = "DIR:SIZE", num_args = 1.., value_parser = parse_cache)]
    pub cache: Vec<DiskConfig>,
    /// Where to serve the binary protocol
    #[arg(long, value_name = "ADDR", value_parser = parse_address, default_value = "127.0.0.1:7460")]
    pub listen: SocketAddr,
    /// Serve it on this Unix socket as well
    #[arg(long, value_name = "PATH")]
    pub socket: Option<PathBuf>,
    /// Where to serve the status page, /ready and /metrics
    #[arg(long, value_name = "ADDR", value_parser = parse_address, default_value = "127.0.0.1:7461")]
    pub http: SocketAddr,
    /// Listen beyond loopback without --credentials. Other hosts then read only HDFS without
    /// Kerberos, as any user
    #[arg(long)]
    pub allow_remote: bool,
    /// Memory for buffers and hot pages [default: 2% of the disks, from 1GiB to an eighth of the
    /// host's or the container's memory, and at most half of it]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// A directory in tmpfs through which clients on this host read, or "off"
    #[arg(long, value_name = "DIR", default_value = "/dev/shm")]
    pub shared_memory: PathBuf,
    /// Keep --memory there too, and let clients that act for everyone map all of it
    #[arg(long)]
    pub share_arena: bool,
    /// Threads that serve reads [default: one for each processor that the node may use]
    #[arg(long, value_name = "N")]
    pub cores: Option<usize>,
    /// Pin each of them to a processor: auto does so in a cpuset partition, or on isolated processors
    #[arg(long, ignore_case = true, default_value = "auto")]
    pin: Pin,
    /// The unit of caching, 128KiB to 2MiB. Changing it empties the cache
    #[arg(long, value_name = "SIZE", default_value = "1MiB")]
    pub page_size: ByteSize,
    /// The most to write to all cache disks in a day [default: no limit]
    #[arg(long, value_name = "SIZE")]
    pub write_budget: Option<ByteSize>,
    /// This node's name. It is kept with the volumes [default: the one kept, or a random one]
    #[arg(long, value_name = "ID")]
    pub node_id: Option<String>,
    /// How to reach the disks
    #[arg(long, ignore_case = true, default_value = "auto")]
    pub io: Io,
    /// After this long, a disk read is answered from the origin
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "2s")]
    pub disk_deadline: Duration,
    /// After this long, a call to an origin fails
    #[arg(long, value_name = "TIME", value_parser = time_within("1ms", "1h"), default_value = "30s")]
    pub origin_deadline: Duration,
    /// Clients at once [default: 8 for each MiB of --memory, from 1024 to 4096, and 1 more for
    /// each MiB past 1GiB]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 20))]
    max_connections: Option<u32>,
    /// Open files at once [default: 128 for each MiB of --memory, from 20480 to 32768, and 32 more
    /// for each MiB past 1GiB]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 24))]
    max_handles: Option<u32>,
    /// Pages arriving from each origin at once. They never take more than a quarter of --memory
    /// [default: 128 for each core, and at least 256]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 20))]
    max_fetches: Option<u32>,
    /// How logs are written to standard error
    #[arg(long, ignore_case = true, default_value = "text")]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub kerberos: KerberosConfig,
    /// Let S3 and GCS credentials come from the cloud's metadata service
    #[arg(long)]
    cloud_metadata: bool,
    /// A bucket that nodes share, tried before the origin: s3://BUCKET/PREFIX or gs://…
    #[arg(long, value_name = "URI")]
    pub l2: Option<String>,
    /// After this long, a read from --l2 is answered from the origin, 1ms to 10m
    #[arg(long, value_name = "TIME", value_parser = time_within("1ms", "10m"), default_value = "2s")]
    pub l2_deadline: Duration,

    /// What to cache: a rule set that is reloaded when it changes [default: everything]
    #[arg(long, value_name = "FILE|zk://…")]
    pub rules: Option<RulesSource>,
    /// How long a table's listing, and a client's copy of the rules, are kept
    #[arg(long, value_name = "TIME", value_parser = time_within("1s", "45days"), default_value = "30s")]
    pub rules_refresh: Duration,
    /// How far back the shadow cache and the advisor look
    #[arg(long, value_name = "TIME", value_parser = time_within("1s", "45days"), default_value = "24h")]
    pub shadow_window: Duration,
    /// Append every read to this CSV file, for `replay` and `warm --trace`
    #[arg(long, value_name = "FILE")]
    pub record_trace: Option<PathBuf>,

    /// Tailers to hear of changes from, so that opens need not ask the NameNode
    #[arg(long, value_name = "ADDR[,ADDR…]", value_delimiter = ',')]
    pub tailer: Vec<String>,
    // A healthy tailer's proof is up to a second old before the next one comes.
    /// Ask the NameNode again when no tailer has proved itself current for this long
    #[arg(long, value_name = "TIME", value_parser = time_within("2s", "24h"), default_value = "5s")]
    pub max_staleness: Duration,
    /// How long metadata is cached, as changes to groups make no event
    #[arg(long, value_name = "TIME", value_parser = time_within("2s", "24h"), default_value = "5m")]
    pub permission_ttl: Duration,
    /// Who reads the files that rules preload [default: the server's own user]
    #[arg(long, value_name = "NAME")]
    pub preload_user: Option<String>,

    #[command(flatten)]
    pub(crate) cluster: ClusterConfig,
    #[command(flatten)]
    pub access: AccessArgs,
    #[command(flatten)]
    pub own_credentials: CredentialArgs,

    /// Serve the S3 API here, read-only. The first origin's top-level directories are the buckets
    #[arg(long, value_name = "ADDR", value_parser = parse_address, help_heading = "S3")]
    pub s3: Option<SocketAddr>,
    /// Whom S3 requests act as while there is no --credentials file [default: nobody]
    #[arg(long, value_name = "NAME", help_heading = "S3")]
    pub s3_user: Option<String>,
    /// A host name by which clients reach the S3 port, beside localhost, this host's own and any
    /// address. BUCKET.NAME is then a virtual-hosted bucket. Repeat it for more
    #[arg(long, value_name = "NAME", value_parser = parse_domain, help_heading = "S3")]
    pub s3_domain: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Io {
    /// io_uring where the system allows it
    Auto,
    Uring,
    Pread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Pin {
    Auto,
    Always,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

// Connections, handles, requests and fetches, all at their limits, outgrow the heap's allowance.
// A node that can spare it keeps the difference out of the arena, and a small one takes fewer.
impl Config {
    pub fn engine(&self) -> ringcache_engine::Config {
        let mut engine = ringcache_engine::Config::new(self.cache.clone());
        let memory = self.memory_bytes();
        let heap =
            (memory.saturating_sub(128 << 20) / 4).min(64 << 20) + (self.further_mib() << 16);
        engine.memory_bytes = memory - heap - self.further_metadata_bytes();
        engine.page_bytes = self.page_size.0 as usize;
        engine.write_budget_bytes_per_day = self.write_budget.map(|size| size.0);
        engine.cores = self.cores.unwrap_or(engine.cores);
        engine.pin = match self.pin {
            Pin::Auto => has_own_processors(engine.cores),
            chosen => chosen == Pin::Always,
        };
        engine.disk_deadline = self.disk_deadline;
        engine.io = match self.io {
            Io::Auto => None,
            Io::Uring => Some(IoMode::Uring),
            Io::Pread => Some(IoMode::Pread),
        };
        engine
    }

    pub fn memory_bytes(&self) -> u64 {
        self.memory.map_or_else(|| default_memory(&self.cache, memory_limit()), |size| size.0)
    }

    pub fn max_connections(&self) -> usize {
        let for_memory = (self.memory_bytes() / (128 << 10)).clamp(1024, 4096) + self.further_mib();
        self.max_connections.map_or(for_memory, u64::from) as usize
    }

    /// Connections that are let in with no token.
    pub(crate) fn max_guests(&self) -> usize {
        self.max_connections().div_ceil(2)
    }

    pub(crate) fn max_handles(&self) -> usize {
        let for_memory =
            (self.memory_bytes() / (8 << 10)).clamp(20_480, 32_768) + 32 * self.further_mib();
        self.max_handles.map_or(for_memory, u64::from) as usize
    }

    pub(crate) fn max_fetches(&self) -> usize {
        let for_cores = || FETCHES_PER_CORE * self.engine().cores.max(2);
        self.max_fetches.map_or_else(for_cores, |fetches| fetches as usize)
    }

    /// For what tailers vouch for.
    pub(crate) fn metadata_bytes(&self) -> usize {
        (MIN_METADATA_BYTES + self.further_metadata_bytes()) as usize
    }

    /// The same, with what follows from the host and the disks fixed for as long as a node runs.
    pub(crate) fn settled(&self) -> Self {
        let (memory, cores) = (Some(ByteSize(self.memory_bytes())), Some(self.engine().cores));
        Self { memory, cores, ..self.clone() }
    }

    /// The same, with the other's values for [`LIVE_KEYS`].
    pub(crate) fn with_live_keys_of(&self, other: &Self) -> Self {
        Self {
            cache: other.cache.clone(),
            max_connections: other.max_connections,
            max_fetches: other.max_fetches,
            max_handles: other.max_handles,
            origin: other.origin.clone(),
            origin_deadline: other.origin_deadline,
            write_budget: other.write_budget,
            ..self.clone()
        }
    }

    /// `fetches` is as many as each origin has room for.
    pub(crate) fn log_limits(&self, fetches: usize) {
        tracing::info!(
            "this node takes {} of memory, {} connections, {} open files and {fetches} fetches \
             from each origin",
            ByteSize(self.memory_bytes()),
            self.max_connections(),
            self.max_handles(),
        );
    }

    /// It comes out of the arena.
    fn further_metadata_bytes(&self) -> u64 {
        if self.tailer.is_empty() { 0 } else { (self.further_mib() << 20) / 64 }
    }

    /// Of `--memory`, past the first GiB.
    fn further_mib(&self) -> u64 {
        self.memory_bytes().saturating_sub(GIB) >> 20
    }

    /// What this node shows to origins and to the L2 bucket.
    pub fn origin_credentials(&self) -> ringcache_origin::Credentials {
        let mut credentials = self.kerberos.credentials();
        credentials.cloud_metadata = self.cloud_metadata;
        credentials
    }

    /// The origin at `uri`, as this node reaches it. Sends nothing.
    pub fn connect(&self, uri: &str) -> Result<Arc<dyn Origin>, ringcache_origin::Error> {
        let (deadline, credentials) = (self.origin_deadline, self.origin_credentials());
        ringcache_origin::connect(uri, &Options { deadline, credentials, ..Default::default() })
    }

    /// `--rules`, as a server reads it.
    pub fn rule_source(&self) -> Option<RulesSource> {
        let mut source = self.rules.clone()?.with_credentials(&self.own_credentials.credentials());
        if let RulesSource::ZooKeeper(node) = &mut source {
            node.guard(self.access.credentials.is_some());
        }
        Some(source)
    }

    pub(crate) fn tailers(&self) -> Result<Option<Servers>, String> {
        let servers = (!self.tailer.is_empty()).then(|| self.tailer.join(",").parse());
        servers.transpose().map_err(|error| format!("--tailer: {error}"))
    }
}

/// A node shares its host with the engines that read from it.
fn default_memory(disks: &[DiskConfig], limit: Option<u64>) -> u64 {
    let wanted = disks.iter().map(|disk| disk.bytes / 50).fold(0, u64::saturating_add);
    limit.map_or(GIB, |limit| wanted.min(limit / 8).max(GIB).min(limit / 2))
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;

    fn config(flags: &str) -> Config {
        let command = Config::augment_args(clap::Command::new("serve").no_binary_name(true));
        Config::from_arg_matches(&command.get_matches_from(flags.split(' '))).unwrap()
    }

    #[test]
    fn limits_grow_with_memory_and_cores_and_each_has_a_flag() {
        let limits = |flags: &str| {
            let it = config(flags);
            [it.max_connections(), it.max_handles(), it.max_fetches(), it.metadata_bytes() >> 20]
        };
        assert_eq!(limits("--memory 1GiB --cores 1 --tailer h:1"), [4096, 32_768, 256, 16]);
        assert_eq!(limits("--memory 32GiB --cores 64 --tailer h:1"), [35_840, 1 << 20, 8192, 512]);
        let flags = "--memory 32GiB --max-connections 1 --max-handles 2 --max-fetches 3";
        assert_eq!(limits(flags), [1, 2, 3, 16]);
        let arena = |flags: &str| config(flags).engine().memory_bytes >> 20;
        assert_eq!(arena("--memory 32GiB") - arena("--memory 32GiB --tailer h:1"), 512 - 16);
    }

    #[test]
    fn memory_follows_the_disks_within_the_hosts_means() {
        let memory = |disk_gib: u64, limit_mib: u64| {
            let disk = DiskConfig { directory: "/c".into(), bytes: disk_gib * GIB };
            default_memory(&[disk], Some(limit_mib << 20)) >> 20
        };
        let hosts = [(10, 64 << 10), (200, 64 << 10), (16_000, 256 << 10), (200, 512)];
        assert_eq!(hosts.map(|(disk, limit)| memory(disk, limit)), [1024, 4096, 32 << 10, 256]);
    }
}
