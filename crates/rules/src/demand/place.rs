use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::table::PartitionKey;
use crate::partition::{Location, tells_time};

/// Stands for the tables whose locations are too long to keep.
const OTHER: &str = "(other)";
const MAX_LOCATION_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct TableId(pub(super) u64);

impl TableId {
    pub(super) fn of(location: &str) -> Self {
        Self(xxh3_64(location.as_bytes()))
    }
}

/// A [`Location`], prepared once for many look-ups.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub table: TableId,
    pub(super) location: Box<str>,
    pub(super) partition: Option<PartitionKey>,
    pub(super) tells_time: bool,
}

impl Place {
    pub(crate) fn new(Location { table, partition }: Location<'_>) -> Self {
        let (table, partition) =
            if table.len() > MAX_LOCATION_BYTES { (OTHER, "") } else { (table, partition) };
        let tells_time = tells_time(partition);
        let partition = (!partition.is_empty()).then(|| PartitionKey::new(partition));
        Self { table: TableId::of(table), location: table.into(), partition, tells_time }
    }
}
