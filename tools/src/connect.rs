//! The flags that every client command shares.

use std::time::Duration;

use anyhow::Result;
use ringcache_auth::CredentialArgs;
use ringcache_client::{Client, Member, Options, Servers};

use crate::nodes::CachedServers;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ClientArgs {
    /// HOST:PORT, unix:PATH or zk://…; the first that answers is used, and with it its cluster
    #[arg(long, value_name = "ADDR[,ADDR…]", env = "RINGCACHE_SERVER")]
    #[arg(default_value = ringcache_protocol::DEFAULT_ADDRESS)]
    server: Servers,
    /// Whose permissions the origin checks [default: the token's user, or the current one]
    #[arg(long, value_name = "NAME", env = "HADOOP_USER_NAME")]
    user: Option<String>,
    /// Give up on a request that makes no progress for this long [default: 2m, or 6h for purge]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Use only the server that answers, even if it is in a cluster
    #[arg(long)]
    direct: bool,
    #[command(flatten)]
    pub proof: CredentialArgs,
}

/// Of a command that asks a server and prints one object.
#[derive(clap::Args)]
pub struct QueryArgs {
    /// Print a JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub client: ClientArgs,
}

impl ClientArgs {
    pub fn user(&self) -> String {
        let named = self.user.clone().or_else(|| self.proof.credentials().user());
        named.unwrap_or_else(|| Options::default().user)
    }

    pub fn with_default_timeout(self, timeout: Duration) -> Self {
        Self { timeout: self.timeout.or(Some(timeout)), ..self }
    }

    pub fn names_one_server(&self) -> bool {
        let servers = self.server.to_string();
        !servers.contains(',') && !servers.starts_with("zk://")
    }

    pub async fn connect_to(&self, member: &Member) -> Result<Client> {
        Ok(Client::connect_with(member.address.parse()?, self.options()).await?)
    }

    pub async fn connect(&self) -> Result<Client> {
        self.connect_with(self.options()).await
    }

    pub async fn connect_with(&self, options: Options) -> Result<Client> {
        let outcome = Client::connect_with(self.server.clone(), options.clone()).await;
        let Some(cached) = CachedServers::under(&self.server) else { return Ok(outcome?) };
        Ok(match (outcome, cached.servers()) {
            (Err(error), Some(servers)) => {
                Client::connect_with(servers, options).await.or(Err(error))?
            }
            (outcome, _) => outcome.inspect(|client| cached.keep(client))?,
        })
    }

    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.direct = self.direct;
        (options.user, options.credentials) = (self.user(), self.proof.credentials());
        options.progress_timeout = self.timeout.unwrap_or(options.progress_timeout);
        options
    }

    /// Connects and runs `command`, which may block on standard output: the socket has a thread of
    /// its own, so a slow pipe does not make the server cut this client off.
    pub fn run<T>(&self, command: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
        runtime()?.block_on(async { command(self.connect().await?).await })
    }
}

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}

/// Names the path in an error, unless the server already has.
pub fn about(path: &str) -> impl Fn(ringcache_client::Error) -> anyhow::Error {
    move |error| {
        if error.code().is_some() && error.to_string().contains(path) {
            error.into()
        } else {
            anyhow::Error::from(error).context(path.to_owned())
        }
    }
}
