//! The flags that every client command shares.

use std::time::Duration;

use anyhow::Result;
use ringcache_access::CredentialArgs;
use ringcache_client::{Client, Options, Servers};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ClientArgs {
    /// HOST:PORT or unix:PATH; of several, the first that answers is used
    #[arg(long, value_name = "ADDR[,ADDR…]", env = "RINGCACHE_SERVER")]
    #[arg(default_value = ringcache_protocol::DEFAULT_ADDRESS)]
    server: Servers,
    /// Whose permissions the origin checks [default: the token's user, or the current one]
    #[arg(long, value_name = "NAME", env = "HADOOP_USER_NAME")]
    user: Option<String>,
    /// Give up on a request that makes no progress for this long [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub proof: CredentialArgs,
}

impl ClientArgs {
    pub fn user(&self) -> String {
        let named = self.user.clone().or_else(|| self.proof.credentials().user());
        named.unwrap_or_else(|| Options::default().user)
    }

    pub async fn connect(&self) -> Result<Client> {
        self.connect_patiently(Options::default().reconnect_window).await
    }

    /// Its calls wait this long for a server that has gone away.
    pub async fn connect_patiently(&self, reconnect_window: Duration) -> Result<Client> {
        let mut options = Options::default();
        options.reconnect_window = reconnect_window;
        (options.user, options.credentials) = (self.user(), self.proof.credentials());
        options.progress_timeout = self.timeout.unwrap_or(options.progress_timeout);
        Ok(Client::connect_with(self.server.clone(), options).await?)
    }

    /// Connects and runs `command`, which may block on standard output: the socket has a thread of
    /// its own, so a slow pipe does not make the server cut this client off.
    pub fn run<T>(&self, command: impl AsyncFnOnce(Client) -> Result<T>) -> Result<T> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        runtime.block_on(async { command(self.connect().await?).await })
    }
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
