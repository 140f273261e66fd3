use std::time::Duration;

use super::data::Library;
use super::direct::DataNodes;
use super::metadata::Metadata;
use super::stripes::Stripes;

/// What an origin and its readers have in common.
pub(super) struct Shared {
    pub metadata: Metadata,
    pub library: Library,
    pub data_nodes: DataNodes,
    pub stripes: Stripes,
    pub deadline: Duration,
}
