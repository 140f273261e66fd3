use super::cluster::MemberSource;
use super::rule_source::RulesSource;
use super::settings::Config;
use super::values::is_plain_name;
use crate::Error;

const MAX_ORIGINS: usize = 64;
const MAX_NODE_ID_BYTES: usize = 256;

/// Refuses what a node cannot run with, or not safely. It touches no file and sends nothing.
pub fn check(config: &Config) -> Result<(), Error> {
    check_basics(config).map_err(Error::Usage)?;
    config.engine().validate()?;
    [check_ports, check_distinct_ports, check_s3, check_tailers, check_cluster]
        .into_iter()
        .try_for_each(|check| check(config))
        .map_err(Error::Usage)
}

fn check_basics(Config { origin, cache, node_id, .. }: &Config) -> Result<(), String> {
    require(!origin.is_empty(), "give an --origin: hdfs://…, s3://…, gs://… or a directory")?;
    require(origin.len() <= MAX_ORIGINS, format!("give at most {MAX_ORIGINS} origins"))?;
    require(!cache.is_empty(), "give a --cache DIR:SIZE, such as /mnt/nvme/cache:500GB")?;
    require(
        node_id.as_ref().is_none_or(|id| (1..=MAX_NODE_ID_BYTES).contains(&id.len())),
        format!("--node-id must be 1 to {MAX_NODE_ID_BYTES} bytes long"),
    )
}

fn check_ports(config: &Config) -> Result<(), String> {
    [("--listen", config.listen), ("--http", config.http)].into_iter().try_for_each(|(flag, at)| {
        require(
            config.access.protects(at) || config.allow_remote,
            format!(
                "{flag} {at} reaches beyond loopback, where anyone who can connect may read HDFS \
                 as any user. Give --credentials, or --allow-remote if you trust that network"
            ),
        )
    })
}

fn check_distinct_ports(config: &Config) -> Result<(), String> {
    let always = [("--listen", config.listen), ("--http", config.http)];
    let ports = Vec::from_iter(always.into_iter().chain(config.s3.map(|at| ("--s3", at))));
    for (number, (flag, at)) in ports.iter().enumerate().filter(|(_, (_, at))| at.port() != 0) {
        for (other_flag, other) in &ports[..number] {
            let is_any = at.ip().is_unspecified() || other.ip().is_unspecified();
            let meet = at.ip() == other.ip() || (is_any && at.is_ipv4() == other.is_ipv4());
            let message = format!("{other_flag} and {flag} both take port {}", at.port());
            require(!meet || at.port() != other.port(), message)?;
        }
    }
    Ok(())
}

fn check_s3(Config { s3, s3_user, s3_domain, access, .. }: &Config) -> Result<(), String> {
    let Some(address) = s3 else {
        require(s3_domain.is_empty(), "--s3-domain needs --s3 ADDR")?;
        return require(s3_user.is_none(), "--s3-user needs --s3 ADDR");
    };
    if let Some(user) = s3_user {
        require(!user.trim().is_empty(), "--s3-user names nobody")?;
        require(
            access.credentials.is_none(),
            "with --credentials, each access key names its user: leave out --s3-user",
        )?;
    }
    require(
        access.credentials.is_some() || address.ip().to_canonical().is_loopback(),
        format!(
            "--s3 {address} reaches beyond loopback, where requests must be signed: give \
             --credentials FILE, and add keys to it with `ringcache token USER --s3`"
        ),
    )
}

fn check_tailers(config: &Config) -> Result<(), String> {
    let is_hdfs = |uri: &String| uri.to_ascii_lowercase().starts_with("hdfs:/");
    require(
        config.tailer.is_empty() || config.origin.iter().any(is_hdfs),
        "--tailer needs an hdfs:// origin: only HDFS has an edit log",
    )?;
    config.tailers().map(drop)
}

fn check_cluster(config: &Config) -> Result<(), String> {
    config.cluster.check(config.page_size)?;
    if let (Some(id), Some(_)) = (&config.node_id, config.cluster.source()?) {
        check_member_id(id)?;
    }
    require(
        config.access.credentials.is_none()
            || config.own_credentials.token_file.is_some()
            || !matches!(config.cluster.source()?, Some(MemberSource::List(_))),
        "with --credentials, a --cluster list needs --token-file: each node asks the others, and \
         itself, who they are",
    )?;
    let uses_zookeeper = matches!(config.cluster.source()?, Some(MemberSource::ZooKeeper(_)))
        || matches!(config.rules, Some(RulesSource::ZooKeeper(_)));
    let has_secret = config.own_credentials.zookeeper.zk_secret_file.is_some();
    require(
        !uses_zookeeper || config.access.credentials.is_none() || has_secret,
        "with --credentials, zk:// needs --zk-secret-file: otherwise anyone who can reach \
         ZooKeeper could change the rules, or join the ring and be sent clients' tokens",
    )
}

pub(crate) fn check_member_id(id: &str) -> Result<(), String> {
    require(
        is_plain_name(id),
        format!("in a cluster, a --node-id is made of letters, digits and . _ -, unlike {id:?}"),
    )
}

fn require(holds: bool, message: impl Into<String>) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| message.into())
}
