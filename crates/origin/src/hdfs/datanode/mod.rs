//! A client for the DataNodes' data transfer protocol. Bytes go from the socket straight into the page.
//!
//! | Module | Job |
//! |---|---|
//! | this one | Opening and reading a replica |
//! | `health`, `pool` | Which DataNodes to avoid; idle connections |
//! | `transfer` | One read operation |
//! | `handshake`, `connection`, `socket` | SASL, the protection that it agrees on, and TCP |

mod connection;
mod handshake;
mod health;
mod pool;
mod socket;
mod transfer;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use self::connection::Connection;
use self::handshake::Security;
use self::health::Health;
use self::pool::Pool;
use self::socket::Socket;
use self::transfer::Transfer;
use super::rpc::NameNodes;
use super::rpc::messages::{Block, DataNodeId, Token};
use super::settings::Settings;
use crate::{Error, KeyedLimit};

/// Pages at once. A DataNode that trickles holds no more of the cache's memory than this.
const MAX_READS_PER_NODE: usize = 64;

#[derive(Clone)]
pub(super) struct Replica {
    pub address: String,
    pub block: Block,
    port: u32,
    token: Token,
}

pub(super) struct ReplicaStream {
    pub replica: Replica,
    transfer: Transfer,
    /// Given back after the last byte.
    connection: Option<Connection>,
}

impl ReplicaStream {
    pub fn remaining(&self) -> u64 {
        self.transfer.remaining()
    }
}

pub(super) struct DataNodes {
    by_host_name: bool,
    /// How long one node may stay silent, leaving time to try another.
    timeout: Duration,
    security: Security,
    health: Health,
    turns: KeyedLimit<String>,
    pool: Pool,
}

impl DataNodes {
    pub fn new(
        settings: &Settings,
        deadline: Duration,
        name_nodes: Arc<NameNodes>,
    ) -> Result<Self, Error> {
        let configured = settings.get("dfs.client.socket-timeout").and_then(|it| it.parse().ok());
        let configured = configured.filter(|&millis| millis > 0).map(Duration::from_millis);
        Ok(Self {
            by_host_name: settings.flag("dfs.client.use.datanode.hostname") == Some(true),
            timeout: configured.unwrap_or(Duration::MAX).min(deadline / 3),
            security: Security::new(settings, name_nodes)?,
            health: Health::default(),
            turns: KeyedLimit::new(MAX_READS_PER_NODE),
            pool: Pool::default(),
        })
    }

    pub fn address_of(&self, node: &DataNodeId, port: u32) -> String {
        let host = if self.by_host_name { &node.host } else { &node.ip };
        if host.parse::<std::net::Ipv6Addr>().is_ok() {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        }
    }

    pub fn replica(&self, node: &DataNodeId, block: &Block, token: &Token) -> Replica {
        let address = self.address_of(node, node.port);
        Replica { address, port: node.port, block: block.clone(), token: token.clone() }
    }

    pub fn is_avoided(&self, address: &str) -> bool {
        self.health.is_avoided(address)
    }

    pub fn was_overtaken(&self, address: &str) {
        self.health.note_slow(address);
    }

    /// Waits until the DataNode has fewer reads than its limit.
    pub async fn turn(&self, address: &str) -> OwnedSemaphorePermit {
        self.turns.acquire(address.into()).await
    }

    pub async fn open(
        &self,
        user: &str,
        replica: &Replica,
        range: Range<u64>,
    ) -> io::Result<ReplicaStream> {
        let Replica { address, block, token, .. } = replica;
        let begin = async |mut connection: Connection| {
            let transfer =
                Transfer::begin(&mut connection, block, token, range.clone(), self.timeout);
            let transfer = transfer.await?;
            Ok(ReplicaStream { replica: replica.clone(), transfer, connection: Some(connection) })
        };
        if let Some(kept) = self.pool.take(address) {
            match begin(kept).await {
                // The DataNode may have just hung up.
                Err::<_, io::Error>(error) if error.kind() != io::ErrorKind::TimedOut => {}
                outcome => return self.health.note(address, outcome),
            }
        }
        let terms =
            self.security.terms(user, replica.port, replica.block.pool.as_str(), token).await?;
        let connect =
            async { self.security.shake_hands(Socket::connect(address).await?, terms).await };
        let opened = async { begin(timeout(self.timeout, Box::pin(connect)).await??).await };
        self.health.note(address, opened.await)
    }

    /// With nothing to fill, it waits until the next bytes are coming.
    pub async fn read(&self, stream: &mut ReplicaStream, into: &mut [u8]) -> io::Result<()> {
        let ReplicaStream { replica, transfer, connection } = stream;
        let link = connection.as_mut().expect("a stream with more to give");
        let read = transfer.read(link, into).await;
        read.or_else(|error| self.health.note(&replica.address, Err(error)))?;
        if let Some(idle) = connection.take_if(|_| transfer.remaining() == 0) {
            self.pool.keep(&replica.address, idle);
        }
        Ok(())
    }
}
