//! Picks the tables, and how many partitions of each, that save most reading for their room.

mod audit;
mod choose;
mod merge;
mod queries;
mod write;

pub use audit::AuditLog;
pub use queries::QueryCounts;
use serde::{Deserialize, Serialize};

use crate::demand::PartitionKey;
use crate::partition::{Keep, Newest};
use crate::rules::{RuleKind, RuleSet};
use crate::shadow::Shadow;

/// Partitions that nobody read, among or above those that were, that a recount allows for.
const MAX_UNREAD_PARTITIONS: u32 = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub capacity_bytes: u64,
    /// Of all bytes read, had the advice been in force. Every first read counts as a miss.
    pub predicted_hit_rate: f64,
    /// The chosen tables, best first, and then the others, most read first.
    pub tables: Vec<TableAdvice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableAdvice {
    pub location: String,
    pub verdict: Verdict,
    /// `None` means the whole table.
    pub partitions: Option<u32>,
    /// Set when only a part of what is worth caching fits.
    pub quota_bytes: Option<u64>,
    pub cached_bytes: u64,
    pub read_bytes: u64,
    pub predicted_hit_bytes: u64,
    /// Changes as a share of changes and reads together. The table's worth is marked down by it.
    pub change_share: f64,
    pub queries: Option<u64>,
    #[serde(skip)]
    recount: Option<(PartitionKey, Box<str>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Cache,
    NoRoom,
    NotReread,
    Denied,
    FewQueries,
    FewReads,
    /// Its path cannot be written in a rule.
    Unnameable,
}

impl Verdict {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Cache => "cache",
            Self::NoRoom => "no room",
            Self::NotReread => "not read again",
            Self::Denied => "denied",
            Self::FewQueries => "few queries",
            Self::FewReads => "few reads",
            Self::Unnameable => "no rule can name it",
        }
    }
}

impl Advice {
    /// `operator` is the rule set whose deny list the advice keeps to.
    pub fn from_shadow(shadow: &Shadow, capacity_bytes: u64, operator: &RuleSet) -> Self {
        let mut candidates = choose::candidates(&shadow.demand, |_| 1.0);
        choose::rule_out_denied(&mut candidates, operator);
        choose::choose(candidates, shadow.read_bytes(), capacity_bytes)
    }

    pub fn chosen(&self) -> impl Iterator<Item = &TableAdvice> {
        self.tables.iter().filter(|table| table.verdict == Verdict::Cache)
    }

    /// The advisor counts the partitions that were read, but a rule counts all that exist. This
    /// raises each count to reach the same partitions. `list` gets a table and one of its readers.
    pub fn recount(&mut self, mut list: impl FnMut(&str, &str, Keep) -> Option<Newest>) {
        for table in &mut self.tables {
            let (Some(count), Some((oldest, reader))) = (&mut table.partitions, &table.recount)
            else {
                continue;
            };
            let keep = Keep { partitions: *count + MAX_UNREAD_PARTITIONS, depth: None };
            let Some(newest) = list(&table.location, reader, keep) else { continue };
            let reached =
                newest.kept().iter().take_while(|name| PartitionKey::new(name) >= *oldest).count();
            if reached >= keep.partitions as usize {
                table.partitions = None;
            } else {
                *count = (*count).max(reached as u32);
            }
        }
    }
}

fn is_denied(operator: &RuleSet, location: &str) -> bool {
    operator.rule_for(location).is_some_and(|rule| rule.kind == RuleKind::Deny)
}
