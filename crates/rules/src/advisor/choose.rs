//! A knapsack in which each table offers a series of sizes: its newest 1, 2, 3… partitions.
//! Greedy choice by worth per byte is within one offer of the best.

use super::{Advice, TableAdvice, Verdict};
use crate::demand::{Demand, PartitionKey, RANKS, Table};
use crate::rules::{Prefix, RuleKind, RuleSet};

/// An offer that does not fit is taken under a quota if at least this much of it does.
const MIN_PART: f64 = 0.25;
/// Older partitions are added only if they bring this share of their table's hits.
const MIN_STEP: f64 = 0.005;

pub(super) struct Candidate<'a> {
    pub table: &'a Table,
    pub advice: TableAdvice,
    /// Running totals by slot: room taken, and bytes that would hit.
    totals: Vec<(f64, f64)>,
    taken: Option<usize>,
}

struct Offer {
    candidate: usize,
    slot: usize,
    worth_per_byte: f64,
}

/// `unit_bytes` is the size of what `demand` counts in a table.
pub(super) fn candidates(
    demand: &Demand,
    mut unit_bytes: impl FnMut(&Table) -> f64,
) -> Vec<Candidate<'_>> {
    let (_, working_sets) = demand.working_sets();
    let mut tables: Vec<_> = demand.tables().filter(|(_, table)| table.read() > 0.0).collect();
    tables
        .sort_by(|(_, a), (_, b)| b.read().total_cmp(&a.read()).then(a.location.cmp(&b.location)));
    let candidate = |(id, table): (_, _)| {
        let room = working_sets.get(&id).unwrap_or(&[0.0; RANKS.len()]);
        Candidate::new(table, room, demand.resolution() as f64, unit_bytes(table))
    };
    tables.into_iter().map(candidate).collect()
}

pub(super) fn rule_out_denied(candidates: &mut [Candidate<'_>], operator: &RuleSet) {
    for Candidate { advice, .. } in candidates {
        if is_denied(operator, &advice.location) {
            advice.verdict = Verdict::Denied;
        }
    }
}

impl<'a> Candidate<'a> {
    fn new(table: &'a Table, room: &[f64], resolution: f64, unit_bytes: f64) -> Self {
        let slots = table.steps.iter().map(|step| step.slots.len()).max().unwrap_or(0);
        // What is too small to show in the sample is presumed to have been read once.
        let (mut taken, mut hits) = (0.0, -resolution);
        let mut totals = Vec::with_capacity(slots);
        for (slot, room) in room.iter().enumerate().take(slots) {
            let tallies = table.steps.iter().filter_map(|step| step.slots.get(slot));
            hits += tallies.map(|tally| tally.read - tally.first).sum::<f64>();
            taken += room;
            totals.push((taken.max(resolution).max(1.0) * unit_bytes, hits * unit_bytes));
        }
        let changed: f64 = table.steps.iter().fold(0.0, |sum, step| sum + step.changed);
        let nameable = table
            .location
            .parse()
            .is_ok_and(|as_rule: Prefix| *as_rule.as_str() == *table.location);
        let verdict = match totals.iter().any(|(_, hits)| *hits > 0.0) {
            _ if !nameable => Verdict::Unnameable,
            true => Verdict::NoRoom,
            false => Verdict::NotReread,
        };
        let advice = TableAdvice {
            location: table.location.to_string(),
            verdict,
            partitions: None,
            quota_bytes: None,
            cached_bytes: 0,
            read_bytes: (table.read() * unit_bytes) as u64,
            predicted_hit_bytes: 0,
            change_share: changed / (changed + table.read()),
            queries: None,
            recount: None,
        };
        Self { table, advice, totals, taken: None }
    }

    fn totals_taken(&self) -> (f64, f64) {
        self.taken.map_or((0.0, 0.0), |slot| self.totals[slot])
    }

    /// The best next size that needs at most `room` more, and its worth per byte.
    fn best_step(&self, room: f64) -> Option<(usize, f64)> {
        let (bytes, hits) = self.totals_taken();
        let steps = self.totals.iter().enumerate().skip(self.taken.map_or(0, |slot| slot + 1));
        steps
            .filter(|(_, more)| more.1 > hits * (1.0 + MIN_STEP) && more.0 - bytes <= room)
            .map(|(slot, more)| (slot, (more.1 - hits) / (more.0 - bytes).max(1.0)))
            .reduce(|best, next| if next.1 > best.1 { next } else { best })
            .map(|(slot, per_byte)| (slot, per_byte * (1.0 - self.advice.change_share)))
    }

    /// Takes as much of the step as `room` holds, and returns the bytes used.
    fn take(&mut self, slot: usize, room: f64) -> f64 {
        let ((bytes, hits), (all_bytes, all_hits)) = (self.totals_taken(), self.totals[slot]);
        let used = (all_bytes - bytes).min(room);
        let partly = used < all_bytes - bytes;
        let share = if partly { used / (all_bytes - bytes) } else { 1.0 };
        self.taken = Some(slot);
        let count = (RANKS[slot] as usize).min(self.table.partition_count());
        // With slot 0, only the metadata and what else is in no partition are read again.
        let limited = self.table.tells_time && slot + 1 < RANKS.len();
        let oldest = self.table.newest_first().take(count).last().filter(|_| limited);
        let advice = &mut self.advice;
        advice.verdict = Verdict::Cache;
        advice.partitions = limited.then_some(count as u32);
        advice.recount = oldest.map(|key: &PartitionKey| (*key, self.table.reader.clone()));
        advice.cached_bytes = (bytes + used) as u64;
        advice.quota_bytes = partly.then_some(advice.cached_bytes);
        advice.predicted_hit_bytes = (hits + (all_hits - hits) * share) as u64;
        used
    }
}

pub(super) fn choose(
    mut candidates: Vec<Candidate<'_>>,
    read_bytes: f64,
    capacity_bytes: u64,
) -> Advice {
    let mut room = capacity_bytes as f64;
    let offer = |candidate: usize, from: &Candidate<'_>, room| {
        let (slot, worth_per_byte) = from.best_step(room)?;
        Some(Offer { candidate, slot, worth_per_byte })
    };
    let open = candidates.iter().enumerate().filter(|(_, it)| it.advice.verdict == Verdict::NoRoom);
    let mut offers: std::collections::BinaryHeap<_> =
        open.filter_map(|(index, it)| offer(index, it, f64::MAX)).collect();
    let mut order = Vec::new();
    while let Some(best) = offers.pop().filter(|_| room >= 1.0) {
        let candidate = &mut candidates[best.candidate];
        let needs = candidate.totals[best.slot].0 - candidate.totals_taken().0;
        if needs > room {
            let smaller = offer(best.candidate, candidate, room);
            // Nothing is better than part of a table only when something else has been chosen.
            let worth_a_part =
                candidate.taken.is_none() && (room >= needs * MIN_PART || order.is_empty());
            if smaller.is_some() || !worth_a_part {
                offers.extend(smaller);
                continue;
            }
        }
        order.extend(candidate.taken.is_none().then_some(best.candidate));
        room -= candidate.take(best.slot, room);
        offers.extend(offer(best.candidate, candidate, f64::MAX));
    }
    let chosen = order.iter().map(|index| candidates[*index].advice.clone()).collect::<Vec<_>>();
    let hit_bytes = chosen.iter().fold(0.0, |sum, table| sum + table.predicted_hit_bytes as f64);
    let others = candidates.into_iter().filter(|it| it.taken.is_none()).map(|it| it.advice);
    Advice {
        capacity_bytes,
        predicted_hit_rate: (hit_bytes / read_bytes.max(1.0)).min(1.0),
        tables: chosen.into_iter().chain(others).collect(),
    }
}

impl Ord for Offer {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.worth_per_byte
            .total_cmp(&other.worth_per_byte)
            .then(other.candidate.cmp(&self.candidate))
    }
}

impl PartialOrd for Offer {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Offer {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Offer {}

fn is_denied(operator: &RuleSet, location: &str) -> bool {
    operator.rule_for(location).is_some_and(|rule| rule.kind == RuleKind::Deny)
}
