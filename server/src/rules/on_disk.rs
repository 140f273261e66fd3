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
            let before = self.bytes_by_table.remove(table).unwrap_or(0);
            let bytes = Some(before.saturating_add_signed(change)).filter(|bytes| *bytes > 0);
            self.bytes_by_table.extend(bytes.map(|bytes| (table.into(), bytes)));
        });
    }
}
