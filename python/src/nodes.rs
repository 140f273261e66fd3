//! The cache's nodes, and whether they answer. During an outage no call waits for them: a task
//! finds out when they are back.

use std::sync::Arc;
use std::time::Duration;

use ringcache_client::{Client, Error, Options, Servers};
use tokio::sync::{Notify, OnceCell, watch};

use crate::warnings::Warnings;

const PROBE_PAUSE: Duration = Duration::from_millis(250);
/// A node that stalls reads may still answer probes, and each try costs its callers a timeout.
/// One that refuses the token would fill its audit log with probes.
const TIMEOUTS_TO_SHUN: u32 = 4;

pub struct Nodes {
    servers: Servers,
    options: Options,
    /// It dials again by itself, and remembers members that `servers` does not name.
    client: OnceCell<Client>,
    /// `None` until the first probe ends.
    state: watch::Sender<Option<Result<Client, Error>>>,
    wanted: Notify,
    warnings: Arc<Warnings>,
}

impl Nodes {
    pub fn new(servers: Servers, options: Options, warnings: Arc<Warnings>) -> Self {
        let (client, state, wanted) = Default::default();
        Self { servers, options, client, state, wanted, warnings }
    }

    /// Runs for ever, and probes only while there are callers.
    pub async fn watch(&self) {
        let mut changes = self.state.subscribe();
        loop {
            match self.probe().await {
                Ok(client) => drop(self.state.send_replace(Some(Ok(client)))),
                Err(error) => self.report_outage(&error),
            }
            let pause = match changes.wait_for(|it| matches!(it, Some(Err(_)))).await.as_deref() {
                Ok(Some(Err(Error::TimedOut { .. } | Error::Untrusted { .. }))) => {
                    self.options.progress_timeout * TIMEOUTS_TO_SHUN
                }
                _ => PROBE_PAUSE,
            };
            tokio::time::sleep(pause).await;
            self.wanted.notified().await;
        }
    }

    /// Or the cause of the outage.
    pub async fn client(&self) -> Result<Client, Error> {
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        state.expect("the sender is here").inspect_err(|_| self.wanted.notify_one())
    }

    pub async fn when_back(&self) -> Client {
        let mut changes = self.state.subscribe();
        loop {
            if let Ok(client) = self.client().await {
                return client;
            }
            changes.changed().await.expect("the sender is here");
        }
    }

    pub fn report_outage(&self, cause: &Error) {
        if !matches!(self.state.send_replace(Some(Err(cause.clone()))), Some(Err(_))) {
            self.warnings.add(format!("reading HDFS directly until a node answers: {cause}"));
        }
    }

    async fn probe(&self) -> Result<Client, Error> {
        let connect = || Client::connect_with(self.servers.clone(), self.options.clone());
        if let Some(known) = self.client.get()
            && let Err(error) = known.status_json().await
            && error.blames_server()
        {
            return Err(error);
        }
        self.client.get_or_try_init(connect).await.cloned()
    }
}
