//! Picks the tables, and how many partitions of each, that save most reading for their room.

mod advice;
mod audit;
mod choose;
mod merge;
mod queries;
mod write;

pub use advice::{Advice, TableAdvice, Verdict};
pub use audit::AuditLog;
pub use queries::QueryCounts;

use crate::demand::PartitionKey;
use crate::partition::{Keep, Newest};
use crate::rules::RuleSet;
use crate::shadow::Shadow;

/// Partitions that nobody read, among or above those that were, that a recount allows for.
const MAX_UNREAD_PARTITIONS: u32 = 400;

impl Advice {
    /// `operator` is the rule set whose deny list the advice keeps to.
    pub fn from_shadow(shadow: &Shadow, capacity_bytes: u64, operator: &RuleSet) -> Self {
        let mut candidates = choose::candidates(&shadow.demand, |_| 1.0);
        choose::rule_out_denied(&mut candidates, operator);
        choose::choose(candidates, shadow.read_bytes(), capacity_bytes)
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
