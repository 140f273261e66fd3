//! A rule set as two lists of prefixes, for clients that know nothing of tables.
//!
//! It errs towards "allow": the server judges again, so that costs only a hop.

use std::borrow::Borrow;

use super::{Prefix, Rule, RuleKind, RuleSet};
use crate::partition::Newest;

/// Partitions are spelt out until the lists are this large.
const MAX_PARTITION_BYTES: usize = 2 << 20;

/// The longest prefix decides, and no prefix is in both lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlainRules {
    pub cache_unlisted: bool,
    pub allow: Vec<Prefix>,
    pub deny: Vec<Prefix>,
}

impl RuleSet {
    /// `listed` gives a table's newest partitions, if they are known.
    pub fn to_plain<N: Borrow<Newest>>(&self, listed: impl Fn(&Rule) -> Option<N>) -> PlainRules {
        let mut plain = PlainRules::default();
        if !self.mode().caches() {
            return plain;
        }
        plain.cache_unlisted = self.caches_unlisted();
        let mut room = MAX_PARTITION_BYTES;
        for rule in self.rules() {
            let mut allowed = rule.kind != RuleKind::Deny;
            if let RuleKind::Table { keep: Some(_), .. } = rule.kind
                && let Some(newest) = listed(rule)
            {
                // Denying the old lets a partition that arrives later reach the server at once.
                let newest: &Newest = newest.borrow();
                let exceptions = match newest.older() {
                    Some(older) => [older, &[]],
                    None => [newest.kept(), newest.metadata()],
                };
                let folders = exceptions.into_iter().flatten();
                let bytes = folders.clone().map(|name| name.len() + rule.prefix.as_str().len());
                // No prefix covers the files beside the partitions, and nothing else.
                let can_be_spelt = newest.older().is_some() || !newest.has_loose_files();
                if let Some(left) = room.checked_sub(bytes.sum()).filter(|_| can_be_spelt) {
                    room = left;
                    allowed = newest.older().is_some();
                    let exceptions = folders.map(|name| rule.prefix.join(name));
                    let undecided = exceptions.filter(|prefix| {
                        self.rule_for(prefix.as_str()).is_some_and(|found| found.id == rule.id)
                    });
                    if allowed { &mut plain.deny } else { &mut plain.allow }.extend(undecided);
                }
            }
            if allowed { &mut plain.allow } else { &mut plain.deny }.push(rule.prefix.clone());
        }
        plain
    }
}
