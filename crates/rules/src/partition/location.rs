use super::MAX_DEPTH;
use super::format::{ICEBERG_DATA, ICEBERG_METADATA, is_hidden, is_iceberg_hash};
use super::order::{Level, Style, starts_with_year};

/// Where a folder lies: both parts are slices of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    pub table: &'a str,
    /// Relative to the table, so Iceberg's start with `data/`. Empty outside any partition.
    pub partition: &'a str,
}

pub fn folder_of(path: &str) -> &str {
    path.rfind('/').map_or(path, |slash| &path[..slash.max(1)])
}

impl<'a> Location<'a> {
    /// The table is the folder inside `DATABASE.db`, or else the one above the first folder that
    /// is named like a partition or is hidden, or else `folder` itself. Iceberg's `data` and
    /// `metadata` stand for the folder above them.
    pub fn guess(folder: &'a str) -> Self {
        let root = folder.find("://").filter(|_| !folder.starts_with('/')).map_or(0, |at| at + 3);
        let top = folder[root..].find('/').map_or(folder.len(), |slash| root + slash);
        let (mut end, mut last, mut in_database) = (top, "", false);
        for name in folder[end..].split('/').skip(1) {
            let dated = starts_with_year(name) && !name.contains(char::is_alphabetic);
            let hashed = last == ICEBERG_DATA && is_iceberg_hash(name);
            if !in_database && (name.contains('=') || dated || hashed || is_hidden(name)) {
                break;
            }
            (end, last) = (end + 1 + name.len(), name);
            if in_database {
                return Self::within(folder, end);
            }
            in_database = name.ends_with(".db");
        }
        if last == ICEBERG_DATA || last == ICEBERG_METADATA && end == folder.len() {
            let above = &folder[..end - last.len() - 1];
            // Directly in a warehouse they are tables of Hive's default database.
            if above.len() > top && !above.ends_with("/warehouse") {
                end = above.len();
            }
        }
        Self::within(folder, end.max(1).min(folder.len()))
    }

    /// The table is the first `table_bytes` of `folder`.
    pub(crate) fn within(folder: &'a str, table_bytes: usize) -> Self {
        let (table, rest) = folder.split_at_checked(table_bytes).unwrap_or((folder, ""));
        let rest = rest.strip_prefix('/').unwrap_or(rest);
        let (mut above, mut walked, mut end) = (None, 0, 0);
        for name in rest.split('/').take(MAX_DEPTH as usize) {
            let level = Level::of(name);
            let hashed =
                rest[..walked].strip_suffix('/') == Some(ICEBERG_DATA) && is_iceberg_hash(name);
            if is_hidden(name) || hashed || !level.may_follow(above) {
                break;
            }
            if level.style != Style::Word {
                end = walked + name.len();
            }
            (above, walked) = (Some(level), walked + name.len() + 1);
        }
        Self { table, partition: &rest[..end] }
    }

    /// The rest of a path in the table.
    pub(crate) fn below(&self, path: &'a str) -> &'a str {
        path.get(self.table.len()..).unwrap_or_default().trim_start_matches('/')
    }
}
