//! What would keep a node that starts from its cluster, or its clients from it.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use futures::future::join_all;
use ringcache_client::zookeeper::Session;
use tokio::net::lookup_host;
use tokio::time::timeout;

use crate::config::{Config, MemberSource};

const TIMEOUT: Duration = Duration::from_secs(10);

/// It registers nothing.
pub(crate) async fn obstacles(config: &Config) -> Vec<String> {
    match config.cluster.source() {
        Ok(Some(MemberSource::ZooKeeper(location))) => {
            let (own, credentials) =
                (config.cluster.address(config.listen), config.own_credentials.credentials());
            let (session, found) = tokio::join!(
                Session::connect(&location.hosts, TIMEOUT, &credentials),
                resolve(&own)
            );
            let session = session.err().map(|cause| format!("it cannot join {location}: {cause}"));
            let unknown = format!("clients would be sent to {own}, which has no address here");
            session.into_iter().chain(found.is_empty().then_some(unknown)).collect()
        }
        Ok(Some(MemberSource::List(addresses))) => {
            let found = join_all(addresses.iter().map(|address| resolve(address))).await;
            let is_listed = found.iter().flatten().any(|address| leads_to(*address, config.listen));
            let unlisted = format!("no address in --cluster leads to {}", config.listen);
            let unknown = addresses.iter().zip(&found).filter(|(_, found)| found.is_empty());
            let unknown = unknown.map(|(name, _)| format!("{name}, in --cluster, has no address"));
            unknown.chain((!is_listed).then_some(unlisted)).collect()
        }
        _ => Vec::new(),
    }
}

async fn resolve(address: &str) -> Vec<SocketAddr> {
    timeout(TIMEOUT, lookup_host(address)).await.into_iter().flatten().flatten().collect()
}

/// Only one of this host's own addresses can be bound.
fn leads_to(address: SocketAddr, listen: SocketAddr) -> bool {
    let is_own = || listen.ip().is_unspecified() && UdpSocket::bind((address.ip(), 0)).is_ok();
    address.port() == listen.port() && (address.ip() == listen.ip() || is_own())
}
