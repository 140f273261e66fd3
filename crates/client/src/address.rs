//! Where servers are, and how to get a socket to one.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, io};

use ringcache_protocol::cluster::Registration;
use socket2::{SockRef, Socket};
use tokio::net::{TcpSocket, UnixStream};

use crate::zookeeper::Location;
use crate::{Error, Result};

/// A comma-separated list of `HOST:PORT`, `unix:PATH` or a path with a slash in it.
/// A client uses the first that answers, and if that is a member of a cluster, the whole cluster.
/// `zk://HOST:PORT[,HOST:PORT…][/PATH]` stands for the members that are registered there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Servers(pub(crate) Vec<Address>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Tcp(String),
    Unix(PathBuf),
    /// Never in a list with others.
    ZooKeeper(Location),
}

impl FromStr for Servers {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        if list.trim().to_ascii_lowercase().starts_with("zk://") {
            let location = Location::parse(list.trim(), Registration::DEFAULT_PATH);
            let refusal = Error::Address { address: list.into(), reason: Location::FORM };
            return Ok(Self(vec![Address::ZooKeeper(location.ok_or(refusal)?)]));
        }
        let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
        let addresses = items.map(Address::parse).collect::<Result<Vec<_>>>()?;
        if addresses.is_empty() {
            return Err(Error::Address { address: list.into(), reason: "it names none" });
        }
        Ok(Self(addresses))
    }
}

impl Address {
    fn parse(text: &str) -> Result<Self> {
        let refuse = |reason| Err(Error::Address { address: text.into(), reason });
        if let Some(path) = text.strip_prefix("unix:") {
            return Ok(Self::Unix(path.into()));
        }
        match text.split_once("://") {
            Some(("zk", _)) => refuse("give either ZooKeeper or a list of servers"),
            Some(_) => refuse("write HOST:PORT, without a scheme"),
            None if text.contains('/') => Ok(Self::Unix(text.into())),
            None => match text.rsplit_once(':') {
                Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
                    Ok(Self::Tcp(text.into()))
                }
                _ => refuse("write HOST:PORT, as in 127.0.0.1:7460, or unix:PATH"),
            },
        }
    }

    /// Returns a connected socket that does not block.
    pub(crate) async fn dial(&self) -> io::Result<Socket> {
        match self {
            Self::ZooKeeper(_) => Err(io::Error::other("only cache nodes register in ZooKeeper")),
            Self::Unix(path) => Ok(UnixStream::connect(path).await?.into_std()?.into()),
            Self::Tcp(name) => {
                let mut outcome = Err(io::Error::other("the name has no address"));
                for address in tokio::net::lookup_host(name).await? {
                    outcome = dial_tcp(address).await;
                    if outcome.is_ok() {
                        break;
                    }
                }
                outcome
            }
        }
    }
}

async fn dial_tcp(address: SocketAddr) -> io::Result<Socket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    SockRef::from(&socket).set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    if address.ip().is_loopback() {
        // BBR's pacing only burns CPU on loopback. A refusal costs nothing but that.
        let _ = SockRef::from(&socket).set_tcp_congestion(b"reno");
    }
    Ok(socket.connect(address).await?.into_std()?.into())
}

impl fmt::Display for Servers {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(Address::to_string).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(name) => out.write_str(name),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
            Self::ZooKeeper(location) => location.fmt(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_mix_kinds_and_carry_spaces() {
        let servers: Servers = " a:1, [::1]:2 ,unix:s,./s,".parse().unwrap();
        let shown: Vec<_> = servers.0.iter().map(Address::to_string).collect();
        assert_eq!(shown, ["a:1", "[::1]:2", "unix:s", "unix:./s"]);
    }

    #[test]
    fn refusals_name_the_cause() {
        for (text, cause) in [
            ("a:1,zk://a:2181/cache", "ZooKeeper"),
            ("zk:///cache", "zk://HOST:PORT"),
            ("http://a:7460", "without a scheme"),
            ("a", "HOST:PORT"),
            ("a:70000", "HOST:PORT"),
            (" ,", "names none"),
        ] {
            let error = text.parse::<Servers>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
