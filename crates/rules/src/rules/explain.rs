//! Rules and decisions in words.

use std::fmt;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{Decision, Mode, Rule, RuleKind, RuleSet};
use crate::partition::{Newest, Standing};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// `None` if that depends on a listing that was not at hand.
    pub cached: Option<bool>,
    pub reason: String,
    /// The deciding rule.
    pub rule: Option<String>,
}

impl RuleSet {
    /// `newest` is the listing of the table that [`RuleSet::decide`] names for this path, if any.
    pub fn explain(&self, path: &str, newest: Option<&Newest>) -> Explanation {
        if !self.mode().caches() {
            let reason = format!("the mode is {:?}", self.mode().name());
            return Explanation { cached: Some(false), reason, rule: None };
        }
        let rule = self.rule_for(path);
        let (cached, reason) = match (self.decide(path), rule) {
            (Decision::Pass, Some(_)) => {
                (Some(false), "the longest matching prefix is denied".into())
            }
            (Decision::Pass, None) => (Some(false), "no allowed prefix or table covers it".into()),
            (Decision::Cache(None), _) => {
                (Some(true), "nothing denies it, and there is no list of what to allow".into())
            }
            (Decision::Cache(_), _) => {
                (Some(true), "the longest matching prefix is allowed".into())
            }
            (Decision::IfNewest(rule, keep), _) => match newest {
                None => {
                    (None, format!("only the table's newest {} partitions are", keep.partitions))
                }
                Some(newest) => {
                    // The path may be a partition's own folder.
                    let standing = match (
                        newest.standing(rule.below(path)),
                        newest.standing_of_folder(rule.below(path)),
                    ) {
                        (Standing::Unpartitioned, of_folder) if of_folder != Standing::Hidden => {
                            of_folder
                        }
                        (of_file, _) => of_file,
                    };
                    (Some(standing.is_cached()), partition_reason(standing, newest))
                }
            },
        };
        Explanation { cached, reason, rule: rule.map(|rule| self.describe(rule)) }
    }

    /// One line: where the rule is written, what it covers and its limits.
    pub fn describe(&self, rule: &Rule) -> String {
        let place = match rule.line {
            0 => "advised".to_owned(),
            line => format!("line {line}"),
        };
        let mut text = match &rule.kind {
            RuleKind::Deny => return format!("{place}: deny {}", rule.prefix),
            RuleKind::Allow => format!("{place}: allow {}", rule.prefix),
            RuleKind::Table { name, .. } => format!("{place}: table {name} at {}", rule.prefix),
        };
        if let RuleKind::Table { keep: Some(keep), .. } = rule.kind {
            text += &format!(", newest {} partitions", keep.partitions);
            text.extend(keep.depth.map(|depth| format!(" at depth {depth}")));
        }
        if let Some(quota) = rule.quota {
            text += &format!(", quota {}", ByteSize(quota.bytes));
            if quota.owner != rule.id {
                text += &format!(" shared with {}", self.rule(quota.owner).prefix);
            }
        }
        text.extend(rule.ttl.map(|ttl| format!(", ttl {}", humantime::format_duration(ttl))));
        text.extend(rule.pin.then_some(", pinned"));
        text.extend(rule.preload.then_some(", preloaded"));
        text.extend(rule.replicate.then_some(", replicated"));
        text
    }

    /// What the set as a whole does.
    pub fn summary(&self) -> String {
        let count = |wanted: fn(&RuleKind) -> bool| {
            self.rules().iter().filter(|rule| wanted(&rule.kind)).count()
        };
        let effect = match (self.mode(), self.caches_unlisted()) {
            (Mode::Off, _) => "nothing is cached or observed",
            (Mode::Observe, _) => "nothing is cached, and reads are observed",
            (Mode::Auto, _) => "the advisor adds tables that are not denied",
            (Mode::On, true) => "everything that is not denied is cached",
            (Mode::On, false) => "everything else is passed through",
        };
        format!(
            "mode {}, {} allowed, {} denied, {} tables: {effect}",
            self.mode().name(),
            count(|kind| *kind == RuleKind::Allow),
            count(|kind| *kind == RuleKind::Deny),
            count(|kind| matches!(kind, RuleKind::Table { .. })),
        )
    }
}

fn partition_reason(standing: Standing, newest: &Newest) -> String {
    let kept = newest.kept().len();
    match (standing, newest.kept().last()) {
        (Standing::Kept { rank }, _) => {
            format!("its partition is number {rank} of the newest {kept}")
        }
        (Standing::Unlisted, _) => "its partition is new since the table was listed".into(),
        (Standing::Older, Some(oldest)) => {
            format!("its partition is older than the newest {kept}, which go back to {oldest}")
        }
        (Standing::Older, None) => "none of the table's partitions are to be cached".into(),
        (Standing::Hidden, _) => "it is in a hidden or temporary folder of the table".into(),
        (Standing::Unpartitioned, _) => "it is in the table, but in no partition".into(),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decision = match self.cached {
            Some(true) => "cached",
            Some(false) => "not cached",
            None => "perhaps cached",
        };
        write!(formatter, "{decision}: {}", self.reason)?;
        self.rule.iter().try_for_each(|rule| write!(formatter, "\n{rule}"))
    }
}
