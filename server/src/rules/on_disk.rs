//! Running totals of the disks' folders, so that a scrape or a purge need not visit them all.

use std::collections::HashMap;

use ringcache_engine::{Folder, Store};
use ringcache_rules::partition::folder_of;
use ringcache_rules::rules::RuleSet;

use super::names::Names;

#[derive(Default)]
pub(crate) struct OnDisk {
    /// Of the rules that say what a table is.
    generation: Option<u64>,
    pub bytes_by_table: HashMap<String, u64>,
    /// By the prefix of the rule that pins them.
    pub pinned_bytes: HashMap<String, u64>,
    /// Folders that are not filed under their own URI, and that URI. A volume may be from other
    /// origins, or from a release that filed pages under whatever name they were read by.
    pub aliases: HashMap<String, String>,
}

impl OnDisk {
    /// Visits the folders that have changed, and all of them under new rules.
    pub(super) fn update(
        &mut self,
        store: &Store,
        names: &Names,
        rules: &RuleSet,
        generation: u64,
    ) {
        let from_zero = self.generation != Some(generation);
        if from_zero {
            *self = Self { generation: Some(generation), ..Self::default() };
        }
        store.folder_changes(from_zero, &mut |folder: &Folder, change| {
            let own = names.own_uri(folder.path());
            if own != folder.path() {
                self.aliases.insert(folder.path().into(), own.into());
            }
            let (name, is_file) = &names.of_folder(folder.path());
            let table = rules.locate(if *is_file { folder_of(name) } else { name }).table;
            add(&mut self.bytes_by_table, table, change);
            if let Some(rule) = rules.rule_for(name).filter(|rule| rule.pin) {
                add(&mut self.pinned_bytes, rule.prefix.as_str(), change);
            }
        });
    }
}

fn add(totals: &mut HashMap<String, u64>, key: &str, change: i64) {
    let bytes = totals.remove(key).unwrap_or(0).saturating_add_signed(change);
    totals.extend((bytes > 0).then(|| (key.into(), bytes)));
}
