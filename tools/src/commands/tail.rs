use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use ringcache_auth::{AccessArgs, Authenticator, OriginAuth};
use ringcache_origin::ErrorKind;
use ringcache_server::config::{KerberosConfig, LogFormat, parse_address};
use ringcache_server::daemon::{announce_and_wait, prepare_process, serve_metrics};
use ringcache_tailer::{Limits, Tailer};
use tokio::net::TcpListener;

use crate::exit::usage;

const MAX_ORIGINS: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// Whose edit log to follow: hdfs://…. Plain paths lie under the first
    #[arg(long, value_name = "URI", num_args = 1.., required = true)]
    origin: Vec<String>,
    /// Where watchers connect
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    #[arg(default_value = ringcache_protocol::DEFAULT_TAILER_ADDRESS)]
    listen: SocketAddr,
    /// Serve /metrics here
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    http: Option<SocketAddr>,
    /// Listen beyond loopback without --credentials. Other hosts then see every name, unless HDFS
    /// uses Kerberos
    #[arg(long)]
    allow_remote: bool,
    /// An HDFS superuser; with Kerberos, the principal stands in [default: the current user]
    #[arg(long, value_name = "NAME", env = "HADOOP_USER_NAME")]
    user: Option<String>,
    /// The pause between reads of a quiet log, 1ms to 500ms [default: 50ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    poll_interval: Option<Duration>,
    /// Memory for recent events [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    backlog: Option<ByteSize>,
    /// How many transactions a watcher may be behind before it must resync [default: 1000000]
    #[arg(long, value_name = "N")]
    catch_up: Option<u64>,
    /// How logs are written to standard error [default: text]
    #[arg(long, ignore_case = true)]
    pub log_format: Option<LogFormat>,
    #[command(flatten)]
    kerberos: KerberosConfig,
    #[command(flatten)]
    access: AccessArgs,
}

pub fn run(args: Args) -> Result<()> {
    let limits = args.limits()?;
    let user = args.user.unwrap_or(ringcache_client::Options::default().user);
    let credentials = args.kerberos.credentials();
    let options = ringcache_origin::Options { credentials, ..Default::default() };
    let log = |uri: &String| ringcache_origin::edit_log(uri, &user, &options);
    let logs = args.origin.iter().map(log);
    let logs = logs.collect::<Result<Vec<_>, _>>().map_err(usage)?;
    for log in logs.iter().filter(|log| log.uses_kerberos()) {
        args.access.may_front_kerberos(log.file_system()).map_err(usage)?;
    }
    args.kerberos.log_in(logs.iter().any(|log| log.uses_kerberos()))?;
    prepare_process();
    let auth = logs.iter().map(|log| OriginAuth::of(log.file_system(), log.uses_kerberos()));
    let authenticator =
        Arc::new(Authenticator::open(&args.access, &auth.collect::<Vec<_>>()).map_err(usage)?);
    tokio::runtime::Runtime::new()?.block_on(async {
        let listener = bind("--listen", args.listen).await?;
        let mut addresses = format!("listening on {}", listener.local_addr()?);
        if let Some(address) = args.http {
            let http = bind("--http", address).await?;
            addresses += &format!("\nhttp on {}", http.local_addr()?);
            tokio::spawn(serve_metrics(http, authenticator.clone()));
        }
        let tailer = Tailer::start(logs, limits).await.map_err(|error| match error.kind {
            ErrorKind::Misconfigured => usage(error),
            _ => error.into(),
        })?;
        tokio::select! {
            () = tailer.serve(listener, authenticator.clone()) => {}
            waited = announce_and_wait(&addresses, || {}) => waited?,
        }
        authenticator.finish();
        Ok(())
    })
}

impl Args {
    fn limits(&self) -> Result<Limits> {
        let mut limits = Limits::default();
        limits.poll_interval = self.poll_interval.unwrap_or(limits.poll_interval);
        limits.backlog_bytes = self.backlog.map_or(limits.backlog_bytes, |size| size.0 as usize);
        limits.catch_up_transactions = self.catch_up.unwrap_or(limits.catch_up_transactions);
        if !(1..=500).contains(&limits.poll_interval.as_millis()) {
            return Err(usage("--poll-interval must be 1ms to 500ms"));
        }
        if self.origin.len() > MAX_ORIGINS {
            return Err(usage(format!("give at most {MAX_ORIGINS} origins")));
        }
        let mut addresses = [self.listen].into_iter().chain(self.http);
        match addresses.find(|address| !self.access.protects(*address)) {
            Some(address) if !self.allow_remote => Err(usage(format!(
                "{address} reaches beyond loopback, where anyone who can connect may see every \
                 name under the origins. Give --credentials, or --allow-remote if you trust that network"
            ))),
            _ => Ok(limits),
        }
    }
}

async fn bind(flag: &str, address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({flag})"))
}
