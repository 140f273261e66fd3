//! Finding cached files that were moved under a deny, a TTL or a quota and not opened since. Their
//! pages get the new name, and the sweep does the rest.

use std::sync::Arc;

use ringcache_rules::rules::{Rule, RuleKind};

use crate::rules::{Rules, is_limiting};
use crate::service::Service;
use crate::upstream::Walk;

/// Every `--rules-refresh`. Each node asks, so a large tree is given time and not more calls.
const LISTINGS_PER_ROUND: usize = 8;

/// Goes round the trees of some rules.
struct Search {
    covers: fn(&Rule) -> bool,
    next_rule: usize,
    walks: Vec<Walk>,
}

/// Never returns.
pub(crate) async fn run(service: Arc<Service>) {
    // Apart, so that a deny does not wait behind a TTL on a whole warehouse.
    let kinds: [fn(&Rule) -> bool; 2] = [
        |rule| rule.kind == RuleKind::Deny,
        |rule| rule.kind != RuleKind::Deny && is_limiting(rule),
    ];
    let mut searches = kinds.map(|covers| Search { covers, next_rule: 0, walks: Vec::new() });
    // No reader asked for these listings, so none is made to answer for them.
    let user = ringcache_client::Options::default().user;
    let mut has_warned = false;
    loop {
        tokio::time::sleep(service.rules.active.refresh).await;
        let stats = service.store.stats();
        if stats.memory_tier_bytes == 0 && stats.disks.iter().all(|disk| disk.pages == 0) {
            continue;
        }
        for search in &mut searches {
            if let Some(problem) = search.round(&service.rules, &user).await
                && !std::mem::replace(&mut has_warned, true)
            {
                tracing::warn!(
                    "{user:?} cannot look for files that were moved under a rule; their pages \
                         keep the old rule until they are opened or purged: {problem}"
                );
            }
        }
    }
}

impl Search {
    /// Returns the last listing's failure, if any failed.
    async fn round(&mut self, Rules { active, labeler, .. }: &Rules, user: &str) -> Option<String> {
        let (compiled, mut problem) = (active.current(), None);
        let rules = compiled.rules.mode().caches().then(|| compiled.rules.rules())?;
        for _ in 0..LISTINGS_PER_ROUND {
            while self.walks.is_empty() {
                let Some(rule) = rules.get(self.next_rule) else {
                    self.next_rule = 0;
                    return problem;
                };
                self.next_rule += 1;
                if (self.covers)(rule) {
                    let trees =
                        active.names.in_origins(&active.names.label_uri(rule.prefix.as_str()));
                    self.walks.extend(trees.into_iter().map(|(it, top)| Walk::new(it, top)));
                }
            }
            let walk = self.walks.last_mut()?;
            match walk.next(user).await {
                Some(Ok(files)) => {
                    for file in &files {
                        let uri = format!("{}{}", walk.origin.uri(), file.path);
                        file.ids().for_each(|id| labeler.relabel_if_limited(id, &uri));
                        tokio::task::consume_budget().await;
                    }
                }
                Some(Err(error)) => problem = Some(error.message),
                None => drop(self.walks.pop()),
            }
        }
        problem
    }
}
