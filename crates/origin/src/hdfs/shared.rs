use std::time::Duration;

use super::datanode::DataNodes;
use super::metadata::Metadata;
use crate::hedge::Hedger;

/// What an origin and its readers have in common.
pub(super) struct Shared {
    pub metadata: Metadata,
    pub data_nodes: DataNodes,
    pub hedger: Hedger,
    pub deadline: Duration,
}
