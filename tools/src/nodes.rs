//! What the commands that ask every node of a cluster have in common.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use ringcache_client::{Client, Servers, Status};
use ringcache_protocol::cluster::Member;
use serde::Serialize;

use crate::exit::complain;

const MAX_CACHED_ADDRESSES: usize = 8;

/// Who answered and who did not. A single server counts as a cluster of one.
pub struct Answers<T> {
    pub reached: Vec<(Member, T)>,
    pub unreachable: Vec<Unreachable>,
}

#[derive(Serialize)]
pub struct Unreachable {
    pub id: String,
    pub address: String,
    pub error: String,
}

/// Names each node that failed on standard error. It is an error only if all did.
pub async fn ask_all<T, F>(client: &Client, ask: impl Fn(Client) -> F) -> Result<Answers<T>>
where
    F: Future<Output = ringcache_client::Result<T>>,
{
    let (mut reached, mut failed) = (Vec::new(), Vec::new());
    for (member, outcome) in client.on_each_node(ask).await {
        match outcome {
            Ok(answer) => reached.push((member, answer)),
            Err(error) => failed.push((member, error)),
        }
    }
    if let (true, Some((_, error))) = (reached.is_empty(), failed.first()) {
        return Err(error.clone().into());
    }
    let unreachable = failed.into_iter().map(|(Member { id, address, .. }, error)| {
        complain(&anyhow!("could not reach node {id} at {address}: {error}"));
        Unreachable { id, address, error: error.to_string() }
    });
    Ok(Answers { reached, unreachable: unreachable.collect() })
}

/// Says so if some of these nodes did not show their tables.
pub fn hidden_tables(nodes: &[Status]) -> Option<String> {
    let hiding = nodes.iter().filter(|node| node.redacted).count();
    (hiding > 0).then(|| match hiding == nodes.len() {
        true => "only admins see tables".into(),
        false => format!("{hiding} of {} nodes hide theirs: give an admin's token", nodes.len()),
    })
}

/// The servers last found under a `zk://` address, so that commands outlast ZooKeeper.
pub struct CachedServers(PathBuf);

impl CachedServers {
    pub fn under(servers: &Servers) -> Option<Self> {
        let address = Some(servers.to_string()).filter(|text| text.starts_with("zk://"))?;
        let cache = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
        let cache =
            cache.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
        let name = format!("servers-{:016x}", xxhash_rust::xxh3::xxh3_64(address.as_bytes()));
        Some(Self(cache.join("ringcache").join(name)))
    }

    pub fn servers(&self) -> Option<Servers> {
        fs::read_to_string(&self.0).ok()?.parse().ok()
    }

    pub fn keep(&self, client: &Client) {
        let Some(ring) = client.ring() else { return };
        let up = ring.view().members.iter().filter(|member| member.up);
        let addresses: Vec<_> =
            up.map(|it| it.address.as_str()).take(MAX_CACHED_ADDRESSES).collect();
        let text = addresses.join(",");
        if fs::read_to_string(&self.0).ok().as_ref() != Some(&text) {
            // A command must not fail for want of a home directory.
            let _ = self.0.parent().map(fs::create_dir_all);
            let _ = fs::write(&self.0, text);
        }
    }
}
