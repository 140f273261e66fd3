//! Applies a changed configuration file to a running node, and brings back disks that were away.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_engine::DiskSet;
use ringcache_protocol::status::Reloaded;
use tokio::task::spawn_blocking;

use super::checkpoint::Checkpoints;
use crate::config::{self, Config, Keys, ServeArgs};
use crate::membership::settle_node_id;
use crate::service::Service;

/// All others need a restart.
const LIVE_KEYS: [&str; 2] = ["cache", "max-connections"];
const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(crate) struct Reconfigurer {
    pub service: Arc<Service>,
    pub disks: Arc<DiskSet>,
    pub checkpoints: Arc<Checkpoints>,
    pub max_connections: Arc<AtomicUsize>,
    pub running: Mutex<Running>,
}

pub(crate) struct Running {
    pub config: Config,
    /// The command line, and what its file said of the settings that are in force.
    pub source: Option<(ServeArgs, Keys)>,
}

impl Reconfigurer {
    /// After an error nothing has changed.
    pub async fn reload(self: Arc<Self>) -> Result<Reloaded, String> {
        let outcome = spawn_blocking(move || self.apply()).await.map_err(|it| it.to_string())?;
        match &outcome {
            Ok(Reloaded { applied, needs_restart }) => {
                tracing::info!(
                    "reloaded: {applied:?} applied; {needs_restart:?} would need a restart"
                )
            }
            Err(error) => tracing::error!("not reloaded: {error}"),
        }
        outcome
    }

    /// Never returns.
    pub async fn retry_disks(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RETRY_PAUSE).await;
            let this = self.clone();
            let _ = spawn_blocking(move || {
                this.disks.retry().then(|| this.follow_disks(&this.running.lock().config))
            })
            .await;
        }
    }

    fn apply(&self) -> Result<Reloaded, String> {
        let mut running = self.running.lock();
        let Running { config, source } = &mut *running;
        let from_file = source.as_mut().filter(|(args, _)| args.flags.config.is_some());
        let (args, keys) = from_file.ok_or("this node was started without --config")?;
        let (mut new, mut new_keys) = args.load_with_keys().map_err(|it| it.to_string())?;
        config::check(&new).map_err(|it| it.to_string())?;
        self.disks.set(&new.cache).map_err(|it| it.to_string())?;

        new.keep_memory(config.memory_bytes());
        self.max_connections.store(new.max_connections(), Relaxed);
        config.cache = new.cache;
        self.follow_disks(config);
        let names = BTreeSet::from_iter(keys.keys().chain(new_keys.keys()));
        let changed = names.into_iter().filter(|name| keys.get(*name) != new_keys.get(*name));
        let (applied, needs_restart): (Vec<_>, _) =
            changed.cloned().partition(|name| LIVE_KEYS.contains(&name.as_str()));
        for name in &applied {
            keys.remove(name);
            keys.extend(new_keys.remove_entry(name));
        }
        Ok(Reloaded { applied, needs_restart })
    }

    /// The small files go where the volumes are.
    fn follow_disks(&self, config: &Config) {
        let Service { node_id, store, rules, .. } = &*self.service;
        let mut config = config.clone();
        config.node_id = Some(node_id.clone());
        settle_node_id(&config, &store.stats());
        self.checkpoints.set_disks(&config.cache);
        rules.set_disks(&config.cache);
    }
}
