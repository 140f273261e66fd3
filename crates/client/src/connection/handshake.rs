//! Dialling a server, and checking that it is the one that was meant.

use ringcache_protocol::{Code, Hello, Reply, Request, Welcome};

use super::calls::Connection;
use super::driver::Driver;
use super::transport::Transport;
use crate::address::Address;
use crate::error::NotConnected::{self, Unreachable, Untrusted};
use crate::{Error, Options};

pub(crate) async fn establish(
    address: &Address,
    options: &Options,
) -> Result<(Connection, Welcome), NotConnected> {
    let token = options.credentials.token().map_err(Untrusted)?.unwrap_or_default();
    let socket = Transport::dial(address, &options.credentials).await?;
    let (connection, queue, ended) = Connection::new();
    let driver = Driver::new(socket, address.to_string(), queue, options.progress_timeout);
    tokio::spawn(driver.run(ended));

    let hello = Hello::new(concat!("ringcache-client/", env!("CARGO_PKG_VERSION")));
    let features = ringcache_protocol::FEATURE_RULES
        | ringcache_protocol::FEATURE_WATCH
        | ringcache_protocol::why::FEATURE_WHY
        | ringcache_protocol::FEATURE_LEASES
        | ringcache_protocol::sharing::FEATURE_SHARED_MEMORY
        | ringcache_protocol::cluster::FEATURE_CLUSTER
        | if options.relays { ringcache_protocol::FEATURE_RELAY } else { 0 };
    let hello = Hello { features, credentials: token.into(), ..hello };
    let versions = hello.min_version..=hello.max_version;
    match connection.call(Request::Hello(hello)).await {
        Ok(Reply::Welcome(Welcome { node_id, .. }))
            if options.node_id.as_ref().is_some_and(|expected| *expected != node_id) =>
        {
            Err(Unreachable(format!("it is now node {node_id:?}")))
        }
        Ok(Reply::Welcome(ref welcome))
            if let Some((expected, found)) =
                options.first_origin.as_ref().zip(welcome.info.origins.first())
                && expected != found =>
        {
            Err(Unreachable(format!("it now has another origin: {found}, not {expected}")))
        }
        Ok(Reply::Welcome(welcome)) if versions.contains(&welcome.version) => {
            Ok((connection, welcome))
        }
        Ok(_) | Err(Error::Protocol(_)) => {
            Err(Unreachable("it does not speak this protocol".into()))
        }
        Err(Error::Disconnected { reason, .. }) => Err(Unreachable(reason)),
        Err(error) if error.code() == Some(Code::Unauthenticated) => {
            let file = options.credentials.token_file.as_ref();
            let shown = file.map(|file| format!(" (the token is from {file:?})"));
            Err(Untrusted(format!("{error}{}", shown.unwrap_or_default())))
        }
        Err(error) => Err(Unreachable(error.to_string())),
    }
}
