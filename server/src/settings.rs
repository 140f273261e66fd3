use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::{Config, IoMode};
use ringcache_origin::{Options, Origin};

use crate::args::Io;
use crate::{Error, RulesSource, ServeArgs};

const MAX_ORIGINS: usize = 64;
const MAX_NODE_ID_BYTES: usize = 256;
const MAX_ORIGIN_DEADLINE: Duration = Duration::from_secs(3600);

/// Flags and configuration file together, checked, with the defaults filled in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    pub engine: Config,
    pub origins: Vec<String>,
    pub origin_deadline: Duration,
    pub upstream: crate::UpstreamArgs,
    pub listen: SocketAddr,
    pub socket: Option<PathBuf>,
    pub http: SocketAddr,
    pub node_id: Option<String>,
    pub max_connections: usize,
    pub max_handles: usize,
    pub policy: crate::PolicyArgs,
    pub access: crate::AccessSettings,
    pub(crate) freshness: Option<crate::freshness::FreshnessSettings>,
    pub(crate) cluster: Option<crate::cluster::ClusterSettings>,
    pub(crate) s3: Option<crate::s3::S3Settings>,
}

impl TryFrom<ServeArgs> for Settings {
    type Error = Error;

    fn try_from(args: ServeArgs) -> Result<Self, Error> {
        let args = args.with_config_file()?;
        require(
            !args.origin.is_empty(),
            "give an --origin: hdfs://…, s3://…, gs://… or a directory",
        )?;
        require(args.origin.len() <= MAX_ORIGINS, format!("give at most {MAX_ORIGINS} origins"))?;
        require(!args.cache.is_empty(), "give a --cache DIR:SIZE, such as /mnt/nvme/cache:500GB")?;
        require(
            args.node_id.as_ref().is_none_or(|id| (1..=MAX_NODE_ID_BYTES).contains(&id.len())),
            format!("--node-id must be 1 to {MAX_NODE_ID_BYTES} bytes long"),
        )?;

        let mut engine = Config::new(args.cache);
        engine.memory_bytes = args.memory.map_or(engine.memory_bytes, |size| size.0);
        engine.page_bytes = args.page_size.map_or(engine.page_bytes, |size| size.0 as usize);
        engine.write_budget_bytes_per_day = args.write_budget.map(|size| size.0);
        engine.cores = args.cores.unwrap_or(engine.cores);
        engine.disk_deadline = args.disk_deadline.unwrap_or(engine.disk_deadline);
        engine.io = match args.io.unwrap_or(Io::Auto) {
            Io::Auto => None,
            Io::Uring => Some(IoMode::Uring),
            Io::Pread => Some(IoMode::Pread),
        };
        engine.validate()?;
        let shares = crate::heap::Shares::of(engine.memory_bytes);
        engine.memory_bytes = shares.engine_bytes;

        let origin_deadline = args.origin_deadline.unwrap_or(Duration::from_secs(30));
        require(
            !origin_deadline.is_zero() && origin_deadline <= MAX_ORIGIN_DEADLINE,
            "--origin-deadline must be above zero and at most an hour",
        )?;
        let listen = args.listen.unwrap_or((Ipv4Addr::LOCALHOST, 7460).into());
        let http = args.http.unwrap_or((Ipv4Addr::LOCALHOST, 7461).into());
        for (flag, address) in [("--listen", listen), ("--http", http)] {
            require(
                args.access.protects(address) || args.allow_remote,
                format!(
                    "{flag} {address} reaches beyond loopback, where anyone who can connect may \
                     read HDFS as any user. Give --credentials, or --allow-remote if you trust that network"
                ),
            )?;
        }
        let s3 = args.s3.settle(args.access.credentials.is_some()).map_err(Error::Usage)?;
        let own = args.own_credentials.credentials();
        let freshness = args.freshness.settle(&args.origin, &own).map_err(Error::Usage)?;
        let mut policy = args.policy;
        policy.rules = policy.rules.map(|source| source.with_credentials(&own));
        let cluster = args.cluster.settle(engine.page_bytes).map_err(Error::Usage)?;
        let mut uses_zookeeper = cluster.as_ref().is_some_and(|it| it.uses_zookeeper());
        if let Some(RulesSource::ZooKeeper(node)) = &mut policy.rules {
            node.guard(args.access.credentials.is_some());
            uses_zookeeper = true;
        }
        require(
            !uses_zookeeper
                || args.access.credentials.is_none()
                || own.zookeeper_secret_file.is_some(),
            "with --credentials, zk:// needs --zk-secret-file: otherwise anyone who can reach \
             ZooKeeper could change the rules, or join the ring and be sent clients' tokens",
        )?;
        Ok(Self {
            cluster,
            engine,
            origins: args.origin,
            origin_deadline,
            upstream: args.upstream,
            listen,
            socket: args.socket,
            http,
            node_id: args.node_id,
            max_connections: args.max_connections.map_or(shares.connections, |it| it as usize),
            max_handles: shares.handles,
            policy,
            access: crate::AccessSettings { callers: args.access, own },
            freshness,
            s3,
        })
    }
}

impl Settings {
    /// The origin at `uri`, as a node with these settings reaches it. Sends nothing.
    pub fn connect(&self, uri: &str) -> Result<Arc<dyn Origin>, ringcache_origin::Error> {
        let options = Options { deadline: self.origin_deadline, ..Default::default() };
        ringcache_origin::connect_with(uri, &options, &self.upstream.credentials())
    }
}

fn require(holds: bool, message: impl Into<String>) -> Result<(), Error> {
    holds.then_some(()).ok_or_else(|| Error::Usage(message.into()))
}
