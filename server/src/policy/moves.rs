//! Finding cached files that were moved under a deny, a TTL or a quota and not opened since. Their
//! pages get the new name, and the sweep does the rest.

use std::sync::Arc;

use ringcache_engine::FileId;
use ringcache_rules::rules::{Rule, RuleKind};

use super::Policy;
use super::limits::is_limiting;
use crate::walk::{Found, Walk};

/// Every `--rules-refresh`. Each node asks, so a large tree is given time and not more calls.
const LISTINGS_PER_ROUND: usize = 8;

/// Goes round the trees of some rules.
struct Search {
    covers: fn(&Rule) -> bool,
    next_rule: usize,
    walks: Vec<Walk>,
}

impl Policy {
    /// Never returns.
    pub(super) async fn follow_moves(self: &Arc<Self>) {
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
            tokio::time::sleep(self.refresh).await;
            let stats = self.store.stats();
            if stats.memory_tier_bytes == 0 && stats.disks.iter().all(|disk| disk.pages == 0) {
                continue;
            }
            for search in &mut searches {
                if let Some(problem) = self.search(search, &user).await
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

    /// One round. Returns the last listing's failure, if any failed.
    async fn search(&self, search: &mut Search, user: &str) -> Option<String> {
        let (in_force, mut problem) = (self.in_force(), None);
        let rules = in_force.rules.mode().caches().then(|| in_force.rules.rules())?;
        for _ in 0..LISTINGS_PER_ROUND {
            while search.walks.is_empty() {
                let Some(rule) = rules.get(search.next_rule) else {
                    search.next_rule = 0;
                    return problem;
                };
                search.next_rule += 1;
                if (search.covers)(rule) {
                    let trees = self.names.in_origins(&self.label_uri(rule.prefix.as_str()));
                    search.walks.extend(trees.into_iter().map(|(it, top)| Walk::new(it, top)));
                }
            }
            let walk = search.walks.last_mut()?;
            match walk.next(user).await {
                Some(Ok(files)) => {
                    for file in &files {
                        file.ids().for_each(|id| self.refile(id, walk.origin.uri(), file));
                        tokio::task::consume_budget().await;
                    }
                }
                Some(Err(error)) => problem = Some(error.message),
                None => drop(search.walks.pop()),
            }
        }
        problem
    }

    fn refile(&self, id: FileId, origin_uri: &str, file: &Found) {
        let pages = self.pages_in(file.length);
        let Some(label) = self.store.label_of(id, pages) else { return };
        let (in_force, uri) = (self.in_force(), format!("{origin_uri}{}", file.path));
        let was = in_force.rule_of_label(&label, &self.names);
        let is = in_force.rules.rule_for(&self.names.own_name(&uri));
        if is.is_some_and(is_limiting) && is.map(|rule| rule.id) != was.map(|rule| rule.id) {
            let moved = self.store.open(id, &self.names.own_uri(&uri));
            // Looking at their age moves the pages in memory too.
            self.store.expire(&moved, pages, 0);
            self.sweep_soon();
        }
    }
}
