//! Which files the rules want loaded as soon as they are in place.

use std::sync::atomic::Ordering::Acquire;

use ringcache_rules::rules::Judgement;

use super::Policy;

/// With more rules than this that preload, the whole of each origin is watched.
const MAX_LISTED: usize = 4096;

impl Policy {
    /// Changes whenever another rule set has come into force.
    pub fn generation(&self) -> u64 {
        self.loads.load(Acquire)
    }

    /// Directories that hold every file that [`preloads`](Self::preloads) could name.
    pub fn preloaded_uris(&self) -> Vec<String> {
        let in_force = self.in_force();
        let rules = in_force.rules.rules().iter().filter(|rule| rule.preload);
        if rules.clone().count() > MAX_LISTED {
            return self.names.origins().iter().map(|origin| origin.uri().into()).collect();
        }
        let trees = rules.flat_map(|rule| self.in_origins(&self.label_uri(rule.prefix.as_str())));
        trees.map(|(origin, top)| format!("{}{}", origin.uri(), top.as_prefix())).collect()
    }

    /// The part of `uri` below the rule that asks for it, if one does.
    pub fn preloads<'a>(&self, uri: &'a str) -> Option<&'a str> {
        let name = self.names.name_of(uri);
        match self.in_force().rules.judge(name) {
            Judgement::Cache(Some(rule)) | Judgement::IfNewest(rule, _) if rule.preload => {
                Some(rule.below(name))
            }
            _ => None,
        }
    }
}
