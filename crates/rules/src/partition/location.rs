use super::MAX_DEPTH;
use super::order::{Level, Style, is_hidden, starts_with_year};

/// Where a folder lies: both parts are slices of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    pub table: &'a str,
    /// Relative to the table; empty outside any partition.
    pub partition: &'a str,
}

pub fn folder_of(path: &str) -> &str {
    path.rfind('/').map_or(path, |slash| &path[..slash.max(1)])
}

impl<'a> Location<'a> {
    /// The table is the folder inside `DATABASE.db`, or else the one above the first folder that
    /// is named like a partition or is hidden, or else `folder` itself.
    pub fn guess(folder: &'a str) -> Self {
        let root = folder.find("://").filter(|_| !folder.starts_with('/')).map_or(0, |at| at + 3);
        let mut end = folder[root..].find('/').map_or(folder.len(), |slash| root + slash);
        let mut in_database = false;
        for name in folder[end..].split('/').skip(1) {
            let dated = starts_with_year(name) && !name.contains(char::is_alphabetic);
            if !in_database && (name.contains('=') || dated || is_hidden(name)) {
                break;
            }
            end += 1 + name.len();
            if std::mem::replace(&mut in_database, name.ends_with(".db")) {
                break;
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
            if is_hidden(name) || !level.may_follow(above) {
                break;
            }
            if level.style != Style::Word {
                end = walked + name.len();
            }
            (above, walked) = (Some(level), walked + name.len() + 1);
        }
        Self { table, partition: &rest[..end] }
    }
}
