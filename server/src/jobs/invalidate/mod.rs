//! Keeping one HDFS origin's metadata and pages in step with its edit log.

mod follower;
mod reaper;

use std::sync::Arc;

use ringcache_client::{Options, Servers, WatchOptions};
use tokio::sync::{Notify, mpsc};

use self::follower::Follower;
use self::reaper::Reaper;
use super::preload;
use crate::config::Config;
use crate::metadata::OriginCache;
use crate::service::Service;

/// Never returns.
pub(crate) fn run(
    service: Arc<Service>,
    cache: Arc<OriginCache>,
    tailers: Servers,
    config: &Config,
) -> impl Future<Output = ()> + use<> {
    let mut options = WatchOptions::default();
    options.origin = Some(cache.origin.uri().into());
    options.credentials = config.own_credentials.credentials();
    let user = config.preload_user.clone().unwrap_or(Options::default().user);
    async move {
        let (preloads, queue) = mpsc::channel(preload::MAX_QUEUED);
        let (reaper, heartbeat) = (Reaper::new(service.metadata.origins.len()), Notify::new());
        let follower = Follower::new(&cache, &service, &reaper, preloads, &heartbeat);
        tokio::join!(
            follower.listen(tailers, options),
            register(&cache, &service, &heartbeat),
            reaper.run(&cache, &service.store),
            preload::run(&cache, &service, &user, queue),
        );
    }
}

/// Registers what no open would: the rules that preload, and pages cached while no tailer was there.
async fn register(cache: &OriginCache, service: &Service, heartbeat: &Notify) {
    let mut done_for = None;
    loop {
        heartbeat.notified().await;
        let situation = Some((cache.is_current(), service.rules.active.generation()));
        if done_for == situation {
            continue;
        }
        done_for = situation;
        let (uris, folders) = (preload::directories(service), service.store.folders_on_disk());
        let mut wanted: Vec<_> = uris.iter().map(String::as_str).collect();
        wanted.extend(folders.iter().map(|folder| folder.path()));
        for uri in wanted {
            if let Some(Ok(directory)) = cache.origin.locate(uri)
                && directory.is_own_name()
                && !cache.watches.ensure(&directory).await
            {
                done_for = None;
                break;
            }
            tokio::task::consume_budget().await;
        }
    }
}
