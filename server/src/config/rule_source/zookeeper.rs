//! A rule set is the data of one node, whose name is its config id.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use ringcache_client::Credentials;
use ringcache_client::zookeeper::{Location, Readers, Session, timed};
use zookeeper_client::{CreateMode, Error};

const DEFAULT_NODE: &str = "/ringcache/rules/default";
const SESSION_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(8);
/// ZooKeeper hangs up on a request of 1 MiB, unless it is configured otherwise.
const MAX_NODE_BYTES: usize = 1_000_000;
const MAX_IDS_SHOWN: usize = 50;

/// A rule set's text, plain or gzip, or why it could not be had.
pub(crate) type Fetched = Result<Vec<u8>, String>;

/// `zk://HOST:PORT[,HOST:PORT…][/PATH/ID]`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RulesNode {
    hosts: String,
    path: String,
    credentials: Credentials,
    if_open: IfOpen,
}

/// What a holder of the secret does with a set that anyone could have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum IfOpen {
    Read,
    Close,
    Refuse,
}

impl FromStr for RulesNode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "write zk://HOST:PORT[,HOST:PORT…]/PATH/ID";
        let Location { hosts, path } = Location::parse(text, DEFAULT_NODE).ok_or(form)?;
        Ok(Self { hosts, path, credentials: Credentials::default(), if_open: IfOpen::Read })
    }
}

impl fmt::Display for RulesNode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "zk://{}{}", self.hosts, self.path)
    }
}

impl RulesNode {
    /// With a ZooKeeper secret, only its holders can read or change what is written.
    pub fn with_credentials(self, credentials: &Credentials) -> Self {
        Self { credentials: credentials.clone(), ..self }
    }

    /// For a server, which leaves no set open.
    pub(crate) fn guard(&mut self, has_credentials: bool) {
        self.if_open = if has_credentials { IfOpen::Refuse } else { IfOpen::Close };
    }

    pub(super) async fn read(&self) -> Fetched {
        // A look, as `doctor` takes, changes nothing.
        let if_open = if self.if_open == IfOpen::Close { IfOpen::Read } else { self.if_open };
        self.fetch(&self.connect().await?, if_open).await?
    }

    /// Stores `text`, or `packed` if that is too large. Returns the node's new version.
    pub async fn write(&self, text: &[u8], packed: &[u8]) -> Result<i32, String> {
        let data = [text, packed].into_iter().find(|data| data.len() <= MAX_NODE_BYTES);
        let data = data.ok_or(format!(
            "the rules are over {MAX_NODE_BYTES} bytes even when compressed, which is all that a \
             ZooKeeper node holds; give the servers a file"
        ))?;
        let client = self.connect().await?;
        let write = async {
            if client.check_stat(&self.path).await?.is_none() {
                let mode = CreateMode::Persistent;
                match client.create_node(&self.path, data, mode, Readers::Holders).await {
                    Err(Error::NodeExists) => {}
                    created => return Ok(created?.version),
                }
            }
            client.protect(&self.path, Readers::Holders).await?;
            Ok(client.set_data(&self.path, data, None).await?.version)
        };
        timed(write).await
    }

    /// Never returns.
    pub(super) async fn watch(&self, deliver: impl Fn(Fetched)) {
        let mut pause = Duration::from_millis(250);
        loop {
            let began = std::time::Instant::now();
            let Err(cause) = self.follow(&deliver).await;
            deliver(Err(cause));
            pause = if began.elapsed() > SESSION_TIMEOUT { pause / 32 } else { pause * 2 };
            pause = pause.clamp(Duration::from_millis(250), LONGEST_RETRY);
            // Spread out, or every node would come back in the same instant.
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    /// A watch can be lost over a reconnect, so any change of state ends the session.
    async fn follow(&self, deliver: &impl Fn(Fetched)) -> Result<Infallible, String> {
        let client = self.connect().await?;
        let mut states = client.state_watcher();
        loop {
            let (_, watcher) = timed(client.check_and_watch_stat(&self.path)).await?;
            deliver(self.fetch(&client, self.if_open).await?);
            tokio::select! {
                _ = watcher.changed() => {}
                state = states.changed() => return Err(format!("the ZooKeeper session is {state:?}")),
            }
        }
    }

    /// The outer error is the connection's, and the inner one the node's.
    async fn fetch(&self, client: &Session, if_open: IfOpen) -> Result<Fetched, String> {
        timed(async {
            let (data, stat) = match client.get_data(&self.path).await {
                Err(Error::NoNode) => {
                    return Ok(Err(
                        "there is no such rule set; `ringcache rules push` makes one".into()
                    ));
                }
                found => found?,
            };
            if !data.is_empty() || stat.num_children == 0 {
                // At each read, since whoever may change the directory above can replace the set.
                if if_open != IfOpen::Read
                    && client.has_secret()
                    && client.is_open(&self.path, Readers::Holders).await?
                {
                    if if_open == IfOpen::Refuse {
                        return Ok(Err(
                            "the set is open to everyone, which --credentials forbids: \
                                       run `ringcache rules push` with --zk-secret-file"
                                .into(),
                        ));
                    }
                    client.protect(&self.path, Readers::Holders).await?;
                }
                return Ok(Ok(data));
            }
            let mut ids = client.list_children(&self.path).await?;
            ids.sort();
            ids.truncate(MAX_IDS_SHOWN);
            Ok(Err(format!("add a config id to the path, one of: {}", ids.join(", "))))
        })
        .await
    }

    async fn connect(&self) -> Result<Session, String> {
        Session::connect(&self.hosts, SESSION_TIMEOUT, &self.credentials).await
    }
}
