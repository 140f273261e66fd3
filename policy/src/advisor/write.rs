//! Advice as a rule set.

use std::collections::BTreeMap;

use super::{Advice, TableAdvice};
use crate::rules::{Allow, Database, Document, Limits, Prefix, RuleKind, RuleSet, Table};

/// `/warehouse/trips.db/fares` is `("/warehouse", "trips.db", "fares")`.
fn split(location: &str) -> (&str, &str, &str) {
    let (above, table) = location.rsplit_once('/').unwrap_or_default();
    let (warehouse, database) = above.rsplit_once('/').unwrap_or_default();
    (if warehouse.is_empty() { "/" } else { warehouse }, database, table)
}

/// `database.table` where the path shows both.
pub(super) fn name_of(location: &str) -> (Option<&str>, &str) {
    let (_, database, table) = split(location);
    (database.strip_suffix(".db"), table)
}

impl Advice {
    /// A rule set of the chosen tables alone, with `operator`'s deny list.
    pub fn to_document(&self, operator: &RuleSet) -> Document {
        let denied = operator.rules().iter().filter(|rule| rule.kind == RuleKind::Deny);
        let deny = denied.map(|rule| (rule.prefix.clone(), 0)).collect();
        let mut document = Document { deny, ..Document::default() };
        let mut warehouses = BTreeMap::<_, usize>::new();
        for table in self.chosen().filter(|table| name_of(&table.location).0.is_some()) {
            *warehouses.entry(split(&table.location).0).or_default() += 1;
        }
        let commonest = warehouses.into_iter().max_by_key(|(_, tables)| *tables);
        document.warehouse = commonest.and_then(|(warehouse, _)| warehouse.parse().ok());
        self.chosen().for_each(|table| add(&mut document, table));
        if self.chosen().next().is_none() {
            // An empty rule set would cache everything.
            document.deny = vec![(Prefix::root(), 0)];
        }
        document
    }

    /// The advice, with its rule set under `rules`.
    pub fn to_json(&self, operator: &RuleSet) -> String {
        let mut report = serde_json::json!(self);
        report["rules"] = serde_json::json!(self.to_document(operator));
        report.to_string()
    }

    /// The operator's own rules, and the chosen tables that none of them covers.
    pub fn added_to(&self, document: &Document, operator: &RuleSet) -> Document {
        let mut document = document.clone();
        let uncovered = self.chosen().filter(|table| operator.rule_for(&table.location).is_none());
        uncovered.for_each(|table| add(&mut document, table));
        document
    }
}

fn add(document: &mut Document, table: &TableAdvice) {
    let Ok(prefix) = table.location.parse::<Prefix>() else { return };
    let limits = Limits { quota: table.quota_bytes, ..Limits::default() };
    let (warehouse, folder, name) = split(&table.location);
    let database = folder.strip_suffix(".db");
    if database.is_none() && table.partitions.is_none() {
        return document.allow.push(Allow { prefix, limits, line: 0 });
    }
    let plain = |name: &str| {
        name.len() < 256
            && !name.is_empty()
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    };
    let implied = database.is_some_and(plain)
        && plain(name)
        && document.warehouse.as_ref().is_some_and(|known| known.as_str() == warehouse);
    // With a location, names are only labels.
    let label = |name: &str, otherwise: &str| if plain(name) { name } else { otherwise }.to_owned();
    let database = label(database.unwrap_or(folder), "default");
    let entry = Table {
        name: label(name, "table"),
        location: (!implied).then_some(prefix),
        max_cached_partitions: table.partitions,
        limits,
        ..Table::default()
    };
    let advised = |known: &&mut Database| known.line == 0 && known.name == database;
    match document.databases.iter_mut().find(advised).and_then(|known| known.tables.as_mut()) {
        Some(tables) => tables.push(entry),
        None => document.databases.push(Database {
            name: database,
            tables: Some(vec![entry]),
            ..Database::default()
        }),
    }
}
