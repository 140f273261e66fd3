//! Applies a changed configuration file to a running node, and brings back disks that were away.
//!
//! All that can refuse a change comes before the first step that makes one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use ringcache_auth::OriginAuth;
use ringcache_engine::DiskSet;
use ringcache_origin::Origin;
use ringcache_protocol::status::Reloaded;
use tokio::task::spawn_blocking;

use super::checkpoint::Checkpoints;
use crate::config::{self, Config, LIVE_KEYS, Source};
use crate::membership::settle_node_id;
use crate::service::Service;
use crate::upstream::{auth_of, describe};
use crate::{Error, startup};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

type OriginList = Vec<Arc<dyn Origin>>;

pub(crate) struct Reconfigurer {
    pub service: Arc<Service>,
    pub disks: Arc<DiskSet>,
    pub checkpoints: Arc<Checkpoints>,
    pub max_connections: Arc<AtomicUsize>,
    pub running: Mutex<Running>,
}

pub(crate) struct Running {
    /// The settings that are in force.
    pub config: Config,
    pub source: Option<Source>,
}

impl Reconfigurer {
    /// After an error nothing has changed.
    pub async fn reload(self: Arc<Self>) -> Result<Reloaded, String> {
        let background = self.service.background.0.clone();
        let apply = background.spawn_blocking(move || self.apply().map_err(|it| it.to_string()));
        let outcome = apply.await.map_err(|it| it.to_string())?;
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

    fn apply(&self) -> Result<Reloaded, Error> {
        let mut running = self.running.lock();
        let Running { config, source } = &mut *running;
        let no_file = || Error::Usage("this node was started without --config".into());
        let source = source.as_mut().ok_or_else(no_file)?;
        let (written, mut keys) = source.read_again()?;
        config::check(&written)?;
        let names = BTreeSet::from_iter(source.keys.keys().chain(keys.keys()).cloned());
        let mut changed: BTreeSet<_> =
            names.into_iter().filter(|name| source.keys.get(name) != keys.get(name)).collect();

        let (mut next, old_origins) =
            (config.with_live_keys_of(&written), self.service.origins.all());
        let connect = |config: &Config| -> Result<OriginList, Error> {
            Ok(config.origin.iter().map(|uri| config.connect(uri)).collect::<Result<_, _>>()?)
        };
        let (has_other_rules, background) = (changed.contains("rules"), &self.service.background);
        startup::check_for_restart(&written, &connect(&written)?, has_other_rules, background)?;
        // They may work only with a setting that waits for a restart, such as a keytab.
        let origins = connect(&next).ok().filter(|it| self.trusts_alike(config, &old_origins, it));
        let needs_restart = origins.is_none();
        let origins = match origins {
            Some(origins) if next.origin_deadline != config.origin_deadline => origins,
            Some(origins) => origins.into_iter().map(|it| same_or_new(&old_origins, it)).collect(),
            None => {
                next.origin.clone_from(&config.origin);
                next.origin_deadline = config.origin_deadline;
                old_origins.clone()
            }
        };
        let is_same = origins.len() == old_origins.len()
            && origins.iter().zip(&old_origins).all(|(new, old)| Arc::ptr_eq(new, old));
        let rules = (!is_same).then(|| self.service.rules.prepare_origins(&origins, background));
        let change_rules = rules.transpose().map_err(Error::Usage)?;
        self.disks.set(&next.cache)?;

        if self.service.authenticator().authenticates() {
            origins.iter().for_each(|origin| origin.refuse_links());
        }
        change_rules.into_iter().for_each(|change| change());
        let described = self.service.origins.describe();
        self.enforce(&next, &origins);
        if !is_same {
            self.service.rules.sweep();
        }
        // Hadoop's own files may have changed under the same URI.
        let has_changed = needs_restart || described != self.service.origins.describe();
        changed.extend(has_changed.then(|| "origin".into()));
        *config = next;

        let is_live = |name: &String| {
            LIVE_KEYS.contains(&name.as_str()) && !(needs_restart && name.starts_with("origin"))
        };
        let (applied, needs_restart): (Vec<_>, _) = changed.into_iter().partition(is_live);
        for name in &applied {
            source.keys.remove(name);
            source.keys.extend(keys.remove_entry(name));
        }
        Ok(Reloaded { applied, needs_restart })
    }

    /// Whether callers are known the same way in front of both. Rights are given as a connection
    /// begins, and one that got all of a trusting HDFS must not reach a bucket with them.
    fn trusts_alike(&self, config: &Config, old: &OriginList, new: &OriginList) -> bool {
        let trust = |origins: &OriginList| {
            let auth = || origins.iter().map(|origin| auth_of(&**origin));
            let goes_by_origins = !self.service.authenticator().authenticates();
            (
                auth().any(|it| it == OriginAuth::Kerberos),
                goes_by_origins && auth().all(|it| it == OriginAuth::Simple),
                auth().next().filter(|_| goes_by_origins && config.s3.is_some()),
            )
        };
        trust(old) == trust(new)
    }

    fn enforce(&self, config: &Config, origins: &OriginList) {
        let service = &*self.service;
        service.metadata.set_origins(config, origins);
        service.origins.set(origins, config);
        service.store.set_write_budget(config.engine().write_budget_bytes_per_day);
        self.max_connections.store(config.max_connections(), Relaxed);
        service.guests.set_limit(config.max_guests());
        service.handles.set_limit(config.max_handles());
        if let Some(membership) = &service.membership {
            membership.reconfigure(config, service.origins.describe());
        }
        self.follow_disks(config);
        config.log_limits(service.origins.fetches_each());
    }

    /// The small files go where the volumes are.
    fn follow_disks(&self, config: &Config) {
        let Service { node_id, store, rules, background, .. } = &*self.service;
        let mut config = config.clone();
        config.node_id = Some(node_id.clone());
        settle_node_id(&config, &store.stats());
        self.checkpoints.set_disks(&config.cache);
        rules.set_disks(&config.cache, background);
    }
}

/// One that has not changed keeps its connections and its cached metadata.
fn same_or_new(old: &OriginList, new: Arc<dyn Origin>) -> Arc<dyn Origin> {
    let identity = |origin: &Arc<dyn Origin>| (describe(&**origin), origin.uses_kerberos());
    old.iter().find(|old| identity(old) == identity(&new)).cloned().unwrap_or(new)
}
