//! Advice as a rule set.

use std::collections::BTreeMap;

use super::{Advice, TableAdvice};
use crate::partition::Keep;
use crate::rules::{Allow, Database, Document, Limits, Prefix, Rule, RuleKind, RuleSet, Table};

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
    /// A rule set of the chosen tables. It keeps `operator`'s deny list, and each rule that is
    /// under a TTL, a quota, a pin or the like, chosen or not: later advice starts from this set.
    pub fn to_document(&self, operator: &RuleSet) -> Document {
        let denied = operator.rules().iter().filter(|rule| rule.kind == RuleKind::Deny);
        let deny = denied.map(|rule| (rule.prefix.clone(), 0)).collect();
        let mut document = Document {
            deny,
            other_origins: operator.other_origins().to_vec(),
            ..Document::default()
        };
        let mut warehouses = BTreeMap::<_, usize>::new();
        for table in self.chosen().filter(|table| name_of(&table.location).0.is_some()) {
            *warehouses.entry(split(&table.location).0).or_default() += 1;
        }
        let commonest = warehouses.into_iter().max_by_key(|(_, tables)| *tables);
        document.warehouse = commonest.and_then(|(warehouse, _)| warehouse.parse().ok());
        for rule in operator.rules().iter().filter(|rule| is_kept(operator, rule)) {
            let keep = match rule.kind {
                RuleKind::Table { keep, .. } => keep,
                _ => None,
            };
            add(&mut document, rule.prefix.clone(), keep, own_limits(operator, rule));
        }
        for table in self.chosen() {
            match operator.rule_for(&table.location).filter(|rule| is_kept(operator, rule)) {
                // Advice within these would narrow a pin, or take a table out of a shared quota.
                Some(rule) if rule.pin || rule.quota.is_some() => {}
                Some(rule) if rule.prefix.as_str() == table.location => {}
                _ => add_advised(&mut document, table),
            }
        }
        if document.allow.is_empty() && document.databases.is_empty() {
            // An empty rule set would cache everything.
            document.deny.retain(|(prefix, _)| *prefix != Prefix::root());
            document.deny.insert(0, (Prefix::root(), 0));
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
        uncovered.for_each(|table| add_advised(&mut document, table));
        document
    }
}

/// Whether `rule` has settings, inherits some, or switches them off.
fn is_kept(operator: &RuleSet, rule: &Rule) -> bool {
    let has_settings = |rule: &Rule| {
        rule.quota.is_some() || rule.ttl.is_some() || rule.pin || rule.preload || rule.replicate
    };
    rule.kind != RuleKind::Deny
        && (has_settings(rule) || above(operator, rule).is_some_and(has_settings))
}

/// What `rule` does not inherit.
fn own_limits(operator: &RuleSet, rule: &Rule) -> Limits {
    let above = above(operator, rule);
    let own = |of: fn(&Rule) -> bool| Some(of(rule)).filter(|&on| on != above.is_some_and(of));
    Limits {
        quota: rule.quota.filter(|quota| quota.owner == rule.id).map(|quota| quota.bytes),
        ttl: rule.ttl.filter(|&ttl| above.is_none_or(|above| above.ttl != Some(ttl))),
        pin: own(|rule| rule.pin),
        preload: own(|rule| rule.preload),
        replicate: own(|rule| rule.replicate),
    }
}

fn above<'a>(operator: &'a RuleSet, rule: &Rule) -> Option<&'a Rule> {
    let (parent, _) = rule.prefix.as_str().rsplit_once('/')?;
    let parent = operator.rule_for(if parent.is_empty() { "/" } else { parent });
    parent.filter(|parent| parent.id != rule.id)
}

fn add_advised(document: &mut Document, table: &TableAdvice) {
    let Ok(prefix) = table.location.parse() else { return };
    let keep = table.partitions.map(|partitions| Keep { partitions, depth: None });
    add(document, prefix, keep, Limits { quota: table.quota_bytes, ..Limits::default() });
}

fn add(document: &mut Document, prefix: Prefix, keep: Option<Keep>, limits: Limits) {
    let location = prefix.clone();
    let (warehouse, folder, name) = split(location.as_str());
    let database = folder.strip_suffix(".db");
    if database.is_none() && keep.is_none() {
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
        max_cached_partitions: keep.map(|keep| keep.partitions),
        partition_depth: keep.and_then(|keep| keep.depth),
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
