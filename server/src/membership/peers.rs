//! This node's calls to single other nodes.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_client::{Client, Credentials, Error, OpenOptions, Options, Result, VersionId};
use ringcache_protocol::cluster::Member;
use ringcache_protocol::{OriginInfo, Target};

/// A node is silent until a warm is done, so each must be quick even on a slow origin.
const WARM_BYTES: u64 = 16 << 20;

pub(crate) struct Peers {
    pub options: Options,
    by_address: Mutex<HashMap<String, Client>>,
}

impl Peers {
    pub fn new(credentials: Credentials) -> Self {
        let mut options = Options::default();
        (options.direct, options.reconnect_window) = (true, Duration::ZERO);
        options.credentials = credentials;
        Self { options, by_address: Mutex::default() }
    }

    pub fn keep_only(&self, members: &[Member]) {
        let is_up = |address: &String| members.iter().any(|it| it.up && it.address == *address);
        self.by_address.lock().retain(|address, _| is_up(address));
    }

    /// The node there, and its origins if it tells them.
    pub async fn member_at(&self, address: &str) -> Result<(Member, Vec<OriginInfo>)> {
        let after = self.options.failover_timeout;
        let asking = tokio::time::timeout(after, async {
            let client = self.at(address).await?;
            Ok((client.member().await?, client.server().info.origins))
        });
        asking.await.unwrap_or_else(|_| Err(Error::TimedOut { server: address.into(), after }))
    }

    /// Has a node load these ranges from the origin, which checks the target's user.
    pub async fn warm(
        &self,
        address: &str,
        target: &Target,
        version: VersionId,
        ranges: &[Range<u64>],
    ) -> Result<()> {
        let client = self.at(address).await?.as_user(&target.user);
        let file = client.open_with(&target.path, OpenOptions::default().version(version)).await?;
        for range in ranges {
            for offset in range.clone().step_by(WARM_BYTES as usize) {
                file.warm(offset, WARM_BYTES.min(range.end - offset)).await?;
            }
        }
        Ok(())
    }

    pub async fn at(&self, address: &str) -> Result<Client> {
        if let Some(client) = self.by_address.lock().get(address) {
            return Ok(client.clone());
        }
        let client = Client::connect_with(address.parse()?, self.options.clone()).await?;
        self.by_address.lock().insert(address.into(), client.clone());
        Ok(client)
    }
}

/// Neighbouring pages as one range.
pub(crate) fn runs(pages: impl Iterator<Item = u64>, page_bytes: u64) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for start in pages.map(|page| page * page_bytes) {
        match runs.last_mut() {
            Some(run) if run.end == start => run.end += page_bytes,
            _ => runs.push(start..start + page_bytes),
        }
    }
    runs
}
