//! A connection that is replaced when it is lost.

use std::time::Duration;

use parking_lot::Mutex;
use ringcache_protocol::cluster::FEATURE_CLUSTER;
use ringcache_protocol::{Reply, Request, Welcome};
use tokio::time::Instant;

use crate::address::Address;
use crate::connection::{Connection, establish};
use crate::discover::discover;
use crate::error::NotConnected;
use crate::{Error, Options, Result, Servers};

/// How many connections one request may lose before its caller hears of it.
const MAX_LOSSES: u32 = 3;
pub(crate) const REDIAL_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Link {
    servers: Servers,
    options: Options,
    current: Mutex<(Connection, Welcome)>,
    /// Held while dialling. Keeps the last failure for those who waited through it.
    redial: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

impl Link {
    pub async fn new(servers: Servers, mut options: Options) -> Result<Self> {
        let (connection, welcome) = first_to_answer(&servers, &options).await?;
        if !options.direct && welcome.features & FEATURE_CLUSTER != 0 {
            options.first_origin = options.first_origin.or(welcome.info.origins.first().cloned());
        }
        let current = Mutex::new((connection, welcome));
        Ok(Self { servers, options, current, redial: Default::default() })
    }

    /// In a cluster, they demand the first server's origin of every other.
    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn welcome(&self) -> Welcome {
        self.current.lock().1.clone()
    }

    pub async fn connection(&self) -> Result<Connection> {
        match self.alive() {
            Some(connection) => Ok(connection),
            // Boxed to keep the future of every ordinary call small.
            None => Box::pin(self.reconnect()).await,
        }
    }

    pub async fn call(&self, request: &Request) -> Result<Reply> {
        retry(|| async { self.connection().await?.call(request.clone()).await }).await
    }

    fn alive(&self) -> Option<Connection> {
        Some(self.current.lock().0.clone()).filter(Connection::is_alive)
    }

    async fn reconnect(&self) -> Result<Connection> {
        let began = Instant::now();
        let mut last_failure = self.redial.lock().await;
        if let Some(connection) = self.alive() {
            return Ok(connection);
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at > began) {
            return Err(error.clone());
        }
        loop {
            match first_to_answer(&self.servers, &self.options).await {
                Ok((connection, welcome)) => {
                    *self.current.lock() = (connection.clone(), welcome);
                    return Ok(connection);
                }
                Err(error) if began.elapsed() >= self.options.reconnect_window => {
                    *last_failure = Some((Instant::now(), error.clone()));
                    return Err(error);
                }
                Err(_) => tokio::time::sleep(REDIAL_PAUSE).await,
            }
        }
    }
}

async fn first_to_answer(servers: &Servers, options: &Options) -> Result<(Connection, Welcome)> {
    let timeout = options.connect_timeout;
    let (mut attempts, mut is_untrusted) = (Vec::new(), false);
    let addresses = match &servers.0[..] {
        [Address::ZooKeeper(location)] => &discover(location, options)
            .await
            .map_err(|reason| Error::Unreachable { attempts: format!("{location}: {reason}") })?,
        listed => listed,
    };
    for address in addresses {
        match tokio::time::timeout(timeout, establish(address, options)).await {
            Ok(Ok(established)) => return Ok(established),
            Ok(Err(reason)) => {
                is_untrusted |= matches!(reason, NotConnected::Untrusted(_));
                attempts.push(format!("{address}: {reason}"));
            }
            Err(_) => attempts.push(format!("{address}: silent for {timeout:?}")),
        }
    }
    let attempts = attempts.join("; ");
    Err(if is_untrusted { Error::Untrusted { attempts } } else { Error::Unreachable { attempts } })
}

/// Repeats an attempt that lost its connection. Every request is safe to send twice.
pub(crate) async fn retry<T, F>(mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut losses = 0;
    loop {
        match attempt().await {
            Err(Error::Disconnected { .. }) if losses + 1 < MAX_LOSSES => losses += 1,
            outcome => return outcome,
        }
    }
}
