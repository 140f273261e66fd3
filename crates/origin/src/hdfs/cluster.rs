//! Which NameNodes a URI's authority stands for.

use super::settings::Settings;
use crate::Error;
use crate::uri::Uri;

const DEFAULT_PORT: u16 = 8020;

pub(super) struct Cluster {
    /// In lower case: a nameservice, or `host:port`.
    pub authority: String,
    /// Each is `host:port`.
    pub name_nodes: Vec<String>,
    /// Whether `hdfs:///path` means this cluster.
    is_default: bool,
}

impl Cluster {
    /// An empty authority means `fs.defaultFS`.
    pub fn resolve(authority: &str, settings: &Settings) -> Result<Self, Error> {
        let default = settings.get("fs.defaultFS").and_then(Uri::split);
        let default = default.filter(|uri| uri.scheme == "hdfs").map(|uri| uri.authority);
        let Some(authority) = Some(authority).filter(|text| !text.is_empty()).or(default) else {
            return Err(Error::misconfigured(
                "it names no NameNode, and fs.defaultFS names none: write hdfs://HOST:PORT/PATH",
            ));
        };
        let address = with_port(authority)?;
        let nameservice =
            settings.all().keys().filter_map(|key| key.strip_prefix("dfs.ha.namenodes."));
        let nameservice = nameservice
            .chain(settings.list("dfs.nameservices"))
            .find(|name| with_port(name).is_ok_and(|name| name == address));
        let (authority, name_nodes) = match nameservice {
            Some(name) => (name.to_ascii_lowercase(), members(name, settings)?),
            None => (address.clone(), vec![address]),
        };
        let mut cluster = Self { authority, name_nodes, is_default: false };
        cluster.is_default = default.is_some_and(|default| cluster.is_named(default));
        Ok(cluster)
    }

    /// Asks no DNS: `localhost` is the only other name that is known for an address.
    pub fn is_named(&self, authority: &str) -> bool {
        if authority.is_empty() {
            return self.is_default;
        }
        let comparable = |text: &str| {
            let address = with_port(text).ok()?;
            Some(match address.strip_prefix("localhost:") {
                Some(port) => format!("127.0.0.1:{port}"),
                None => address,
            })
        };
        let wanted = comparable(authority);
        self.name_nodes.iter().chain([&self.authority]).any(|name| comparable(name) == wanted)
    }
}

fn members(nameservice: &str, settings: &Settings) -> Result<Vec<String>, Error> {
    let prefix = format!("dfs.namenode.rpc-address.{nameservice}");
    let ids = settings.list(&format!("dfs.ha.namenodes.{nameservice}"));
    let keys: Vec<_> = ids.map(|id| format!("{prefix}.{id}")).collect();
    let address = |key: String| match settings.get(&key) {
        Some(address) => with_port(address),
        None => Err(Error::misconfigured(format!("{key} is not set in hdfs-site.xml"))),
    };
    if keys.is_empty() { vec![prefix] } else { keys }.into_iter().map(address).collect()
}

/// `host:port`, in lower case.
fn with_port(authority: &str) -> Result<String, Error> {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()),
        _ => (authority, Some(DEFAULT_PORT)),
    };
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(literal) => literal.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)),
    };
    match port {
        Some(port @ 1..) if is_host && !host.is_empty() => {
            Ok(format!("{}:{port}", host.to_ascii_lowercase()))
        }
        _ => Err(Error::misconfigured(format!("{authority:?} is not a nameservice or HOST:PORT"))),
    }
}
