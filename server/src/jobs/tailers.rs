//! Runs `invalidate` for each origin whose metadata is cached, as origins come and go.

use std::sync::Arc;

use ringcache_client::Servers;
use tokio::task::{AbortHandle, JoinSet};

use super::invalidate;
use crate::config::Config;
use crate::metadata::OriginCache;
use crate::service::Service;

/// Never returns.
pub(crate) async fn run(service: Arc<Service>, tailers: Servers, config: Config) {
    let (mut tasks, mut followed) = (JoinSet::new(), Vec::<(Arc<OriginCache>, AbortHandle)>::new());
    loop {
        let wanted: Vec<_> = service.metadata.origins.iter().collect();
        let is_gone = |(cache, _): &mut _| !wanted.iter().any(|it| Arc::ptr_eq(it, cache));
        for (cache, task) in followed.extract_if(.., is_gone) {
            task.abort();
            cache.retire();
        }
        for cache in wanted {
            if !followed.iter().any(|(known, _)| Arc::ptr_eq(known, &cache)) {
                let job = invalidate::run(service.clone(), cache.clone(), tailers.clone(), &config);
                followed.push((cache, tasks.spawn(job)));
            }
        }
        while tasks.try_join_next().is_some() {}
        service.metadata.origins.changed().await;
    }
}
