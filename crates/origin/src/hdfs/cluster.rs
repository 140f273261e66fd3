//! Which NameNodes a URI's authority stands for.

use std::collections::BTreeSet;
use std::net::ToSocketAddrs;

use super::settings::Settings;
use crate::Error;
use crate::uri::Uri;

const DEFAULT_PORT: u16 = 8020;

pub(super) struct Cluster {
    /// In lower case: a nameservice, or `host:port`.
    pub authority: String,
    /// Each is `host:port`.
    pub name_nodes: Vec<String>,
    /// The addresses to call, in the order to try them.
    pub members: Vec<String>,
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
            Some(name) => (name.to_ascii_lowercase(), name_nodes_of(name, settings)?),
            None => (address.clone(), vec![address]),
        };
        let members = match nameservice {
            Some(name) => failover_order(name, &name_nodes, settings),
            None => name_nodes.clone(),
        };
        let mut cluster = Self { authority, name_nodes, members, is_default: false };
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

fn failover_order(nameservice: &str, name_nodes: &[String], settings: &Settings) -> Vec<String> {
    let flag = |name: &str| settings.flag(&format!("dfs.client.failover.{name}"));
    let mut members = Vec::new();
    if flag(&format!("resolve-needed.{nameservice}")) == Some(true) {
        let found = name_nodes.iter().flat_map(|name| name.to_socket_addrs().into_iter().flatten());
        members.extend(found.map(|address| address.to_string()).collect::<BTreeSet<_>>());
    }
    // The names come last, and are looked up at each use: their addresses may all be replaced.
    let resolved = members.len();
    let names: Vec<_> = name_nodes.iter().filter(|it| !members.contains(it)).cloned().collect();
    members.extend(names);
    if flag(&format!("random.order.{nameservice}")).or(flag("random.order")) == Some(true) {
        let (addresses, names) = members.split_at_mut(resolved);
        [addresses, names].into_iter().for_each(fastrand::shuffle);
    }
    members
}

fn name_nodes_of(nameservice: &str, settings: &Settings) -> Result<Vec<String>, Error> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn members(switches: &[&str]) -> Vec<String> {
        let property = |(key, value)| format!(r#"<property name="dfs.{key}" value="{value}"/>"#);
        let switches = switches.iter().map(|it| (format!("client.failover.{it}"), "TRUE"));
        let fixed = [
            ("ha.namenodes.lake", "a,b"),
            ("namenode.rpc-address.lake.a", "localhost:1"),
            ("namenode.rpc-address.lake.b", "127.0.0.2:2"),
        ];
        let fixed = fixed.into_iter().map(|(key, value)| (key.to_owned(), value));
        let body: String = fixed.chain(switches).map(property).collect();
        let directory = tempfile::tempdir().unwrap();
        let text = format!("<configuration>{body}</configuration>");
        std::fs::write(directory.path().join("hdfs-site.xml"), text).unwrap();
        Cluster::resolve("lake", &Settings::load(Some(directory.path())).unwrap()).unwrap().members
    }

    #[test]
    fn a_name_stands_for_all_its_addresses_only_if_that_is_asked_for() {
        assert_eq!(members(&["resolve-needed.other"]), ["localhost:1", "127.0.0.2:2"]);
        let resolved = members(&["resolve-needed.lake"]);
        assert_eq!(resolved[..2], ["127.0.0.1:1", "127.0.0.2:2"]);
        assert_eq!(resolved.last().unwrap(), "localhost:1");
    }

    #[test]
    fn any_member_may_come_first_in_a_random_order() {
        fastrand::seed(1);
        let firsts =
            |switch| (0..20).map(|_| members(&[switch]).remove(0)).collect::<BTreeSet<_>>();
        assert_eq!(firsts("random.order").len(), 2);
        assert_eq!(firsts("random.order.lake").len(), 2);
        assert_eq!(firsts("random.order.other").len(), 1);
    }
}
