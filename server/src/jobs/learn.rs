//! Renews the policy's forecast, where that takes too long for a serving core.

use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::Store;

const PAUSE: Duration = Duration::from_millis(200);

pub(crate) async fn run(store: Arc<Store>) {
    loop {
        tokio::time::sleep(PAUSE).await;
        store.learn();
    }
}
