use xxhash_rust::xxh3::xxh3_64;

use super::table::PartitionKey;
use crate::partition::Location;

/// Stands for the tables whose locations are too long to keep.
const OTHER: &str = "(other)";
const MAX_LOCATION_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableId(pub(super) u64);

/// A [`Location`], prepared once for many look-ups.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub table: TableId,
    pub(super) location: Box<str>,
    pub(super) partition: Option<PartitionKey>,
}

impl Place {
    pub(crate) fn new(Location { table, partition }: Location<'_>) -> Self {
        let (table, partition) =
            if table.len() > MAX_LOCATION_BYTES { (OTHER, "") } else { (table, partition) };
        let partition = (!partition.is_empty()).then(|| PartitionKey::new(partition));
        Self { table: TableId(xxh3_64(table.as_bytes())), location: table.into(), partition }
    }
}
