//! The names that table formats and writers give to their own files and folders.

pub(super) const DELTA_LOG: &str = "_delta_log";
pub(super) const HUDI_METADATA: &str = ".hoodie";
pub(super) const ICEBERG_DATA: &str = "data";
pub(super) const ICEBERG_METADATA: &str = "metadata";
/// The last is the log of Spark's streaming file sink.
const LOGS: [&str; 3] = [DELTA_LOG, HUDI_METADATA, "_spark_metadata"];
/// What only writers use of `.hoodie`.
const HUDI_SCRATCH: [&str; 3] = [".temp", ".heartbeat", ".locks"];

/// What a file, or the files of a folder, are to their table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Data,
    /// It belongs to the table, and to no partition.
    Metadata,
    /// Staging files, markers and checksums, which queries skip.
    Scratch,
}

impl Content {
    /// `folder` is relative to the table.
    pub fn of_folder(folder: &str) -> Self {
        let start = if folder == ICEBERG_METADATA { Self::Metadata } else { Self::Data };
        folder.split('/').fold(start, |content, name| match content {
            Self::Data if LOGS.contains(&name) => Self::Metadata,
            Self::Data if is_hidden(name) => Self::Scratch,
            Self::Metadata if HUDI_SCRATCH.contains(&name) => Self::Scratch,
            content => content,
        })
    }

    /// `path` is relative to the table.
    pub fn of_file(path: &str) -> Self {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        match Self::of_folder(folder) {
            // `hdfs dfs -put` renames it when it is whole.
            _ if name.ends_with("._COPYING_") => Self::Scratch,
            content if is_hudi_log(name) => content,
            Self::Data if name.starts_with(".hoodie_partition_metadata") => Self::Metadata,
            Self::Data if is_hidden(name) => Self::Scratch,
            // Delta's `_last_checkpoint` is read, but its `.N.json.UUID.tmp` is not.
            Self::Metadata if name.starts_with('.') => Self::Scratch,
            content => content,
        }
    }
}

/// A name that query engines skip in a listing. `_key=value` is a partition.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// The changes of a merge-on-read table: `.FILEID_INSTANT.log.VERSION[_WRITETOKEN][.cdc]`.
fn is_hudi_log(name: &str) -> bool {
    let parts = name.strip_prefix('.').and_then(|name| name.split_once(".log."));
    parts.is_some_and(|(slice, version)| {
        let version = version.strip_suffix(".cdc").unwrap_or(version);
        slice.contains('_')
            && version.starts_with(|first: char| first.is_ascii_digit())
            && version.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'_' | b'-'))
    })
}

/// The first of the folders over which Iceberg's layout for object stores scatters files.
pub(super) fn is_iceberg_hash(name: &str) -> bool {
    name.len() == 4 && name.bytes().all(|byte| matches!(byte, b'0' | b'1'))
}
