//! A CSV of how often each table was queried, as an engine's query log gives it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::Read;

use super::write::name_of;
use crate::InputError;
use crate::input::{Column, Sheet};
use crate::rules::{Allow, Document, Limits, Prefix, RuleSet};

const MAX_TABLES: usize = 200_000;
const MAX_NAME_BYTES: usize = 1024;
const COLUMNS: [Column; 4] = [
    Column { names: &["table", "table_name", "tbl_name", "tbl", "name"], required: true },
    Column { names: &["queries", "query_count", "count", "num_queries", "cnt"], required: true },
    Column {
        names: &["database", "db", "db_name", "database_name", "schema", "table_schema"],
        required: false,
    },
    Column { names: &["location", "path"], required: false },
];

#[derive(Debug, Default)]
pub struct QueryCounts {
    /// By location where one is given, and otherwise by `database.table` or `table` in lower case.
    counts: HashMap<String, u64>,
    locations: Vec<Prefix>,
}

impl QueryCounts {
    /// Rows for the same table add up.
    pub fn parse(input: impl Read + Send) -> Result<Self, InputError> {
        let mut sheet = Sheet::open(input, &COLUMNS)?;
        let mut parsed = Self::default();
        while sheet.advance()? {
            let (table, count) = (sheet.text(0)?, sheet.number(1)?);
            let location = if table.contains('/') { table } else { sheet.optional_text(3)? };
            let key = if location.is_empty() {
                // A catalog in front, as in `hive.trips.fares`, does not show in a path.
                let name = table.replace(['`', '"'], "").to_lowercase();
                let mut parts = name.rsplit('.');
                let (table, database) = (parts.next().unwrap_or_default(), parts.next());
                match database.unwrap_or(&sheet.optional_text(2)?.to_lowercase()) {
                    "" => table.to_owned(),
                    database => format!("{database}.{table}"),
                }
            } else {
                // The audit log has paths without the NameNode's name.
                let path = location
                    .split_once("://")
                    .map_or(location, |(_, rest)| &rest[rest.find('/').unwrap_or(rest.len())..]);
                let prefix: Prefix = path.parse().map_err(|cause| sheet.refuse(cause))?;
                let key = prefix.to_string();
                parsed.locations.extend((!parsed.counts.contains_key(&key)).then_some(prefix));
                key
            };
            if key.len() > MAX_NAME_BYTES {
                return Err(sheet.refuse(format!("the name is over {MAX_NAME_BYTES} bytes")));
            }
            let total = parsed.counts.entry(key).or_default();
            *total = total.saturating_add(count);
            if parsed.counts.len() > MAX_TABLES {
                return Err(sheet.refuse(format!("there are over {MAX_TABLES} tables")));
            }
        }
        if parsed.counts.is_empty() {
            return Err(sheet.refuse("there are no tables below the header"));
        }
        Ok(parsed)
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = u64> {
        self.counts.values().copied()
    }

    /// A rule for each location that the file gives, to find a path's table by.
    pub(super) fn locations(&self) -> RuleSet {
        let allow =
            |prefix: &Prefix| Allow { prefix: prefix.clone(), limits: Limits::default(), line: 0 };
        let document =
            Document { allow: self.locations.iter().map(allow).collect(), ..Document::default() };
        RuleSet::new(&document, |_| None).expect("rules without settings cannot conflict")
    }

    pub(super) fn of(&self, location: &str) -> Option<u64> {
        Some(self.counts[&self.key_of(location)?])
    }

    /// The names that none of these tables has, the most queried first.
    pub(super) fn unmatched<'a>(&self, locations: impl Iterator<Item = &'a str>) -> Vec<&str> {
        let matched: HashSet<_> = locations.filter_map(|it| self.key_of(it)).collect();
        let mut rest: Vec<_> =
            self.counts.iter().filter(|(key, _)| !matched.contains(*key)).collect();
        rest.sort_by_key(|(key, count)| (Reverse(**count), *key));
        rest.into_iter().map(|(key, _)| key.as_str()).collect()
    }

    fn key_of(&self, location: &str) -> Option<String> {
        let lower = location.to_lowercase();
        let (database, table) = name_of(&lower);
        // Outside `DATABASE.db`, a table is in a folder named for its database, or in the default.
        let parent = lower.rsplit('/').nth(1).filter(|_| database.is_none());
        let databases = [database, parent, parent.map(|_| "default")];
        let qualified =
            databases.into_iter().flatten().map(|database| format!("{database}.{table}"));
        let mut keys = [location.to_owned()].into_iter().chain(qualified).chain([table.to_owned()]);
        keys.find(|key| self.counts.contains_key(key))
    }
}
