//! Sums that take too long for a serving core: the policy's forecast, and the tables' bytes on disk.

use std::sync::Arc;
use std::time::Duration;

use crate::service::Service;

const PAUSE: Duration = Duration::from_millis(200);

pub(crate) async fn run(service: Arc<Service>) {
    loop {
        let own = service.clone();
        let work = move || {
            own.store.learn();
            drop(own.rules.active.on_disk());
        };
        let _ = service.background.run_blocking(work).await;
        tokio::time::sleep(PAUSE).await;
    }
}
