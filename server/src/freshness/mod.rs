//! Answering opens without the NameNode, while a tailer proves that nothing has changed.
//!
//! An answer is used only if all of these hold:
//! - The tailer had confirmed a watch on its path before the question was asked.
//! - No event has touched that path, or a directory above it, since the question was asked.
//! - Every change acknowledged before `now - max_staleness`, by this process's clock, was heard.
//! - It is younger than `permission_ttl`.
//!
//! | Module | Job |
//! |---|---|
//! | `args` | The flags |
//! | `question`, `table` | What is asked, and the answers that are kept |
//! | `tracker`, `watched` | When one origin's answers may be used; what it has registered |
//! | `follow` | Listening to the tailers |
//! | `reap`, `preload` | Freeing and loading pages as files change |

mod args;
mod follow;
mod preload;
mod question;
mod reap;
mod table;
mod tracker;
mod watched;

use std::sync::Arc;

use ringcache_origin::Origin;
use ringcache_protocol::vitals::TailerLag;

pub use self::args::FreshnessArgs;
pub(crate) use self::args::FreshnessSettings;
pub(crate) use self::question::{About, Answer, Outcome, Question};
use self::tracker::Tracker;
use crate::service::Service;

/// A tracker for each HDFS origin, or none without a tailer.
#[derive(Default)]
pub(crate) struct Freshness(Vec<Arc<Tracker>>);

impl Freshness {
    pub fn new(settings: Option<&FreshnessSettings>, origins: &[Arc<dyn Origin>]) -> Self {
        let Some(settings) = settings else { return Self::default() };
        let hdfs: Vec<_> = origins.iter().filter(|it| it.uri().starts_with("hdfs://")).collect();
        let track =
            |origin: &&Arc<dyn Origin>| Tracker::new((*origin).clone(), settings, hdfs.len());
        Self(hdfs.iter().map(track).map(Arc::new).collect())
    }

    /// Zero without a tailer.
    pub fn max_staleness(&self) -> std::time::Duration {
        self.0.first().map(|tracker| tracker.settings.max_staleness).unwrap_or_default()
    }

    pub fn tracker(&self, origin: &dyn Origin) -> Option<&Arc<Tracker>> {
        self.0.iter().find(|tracker| tracker.origin.uri() == origin.uri())
    }

    pub fn lags(&self) -> Vec<TailerLag> {
        self.0.iter().map(|tracker| tracker.lag()).collect()
    }

    pub fn render_metrics(&self) {
        self.0.iter().for_each(|tracker| tracker.render_metrics());
    }
}

/// Listens to the tailers until it is dropped.
pub(crate) async fn follow(service: Arc<Service>) {
    let follow = |tracker: &Arc<Tracker>| follow::run(tracker.clone(), service.clone());
    let followers: tokio::task::JoinSet<_> = service.freshness.0.iter().map(follow).collect();
    followers.join_all().await;
}

/// `path` and all that precedes each of its slashes, longest first.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    [path].into_iter().chain(path.rmatch_indices('/').map(|(slash, _)| &path[..slash]))
}
