//! Tables and partitions, from the names of folders alone.

mod format;
mod location;
mod newest;
mod order;

pub use format::Content;
pub use location::{Location, folder_of};
pub use newest::{Folder, Keep, Newest, Standing, SurveyError};
pub(crate) use order::{sort_key, tells_time};

/// Levels of partition folders in one table.
pub const MAX_DEPTH: u32 = 16;
pub const MAX_KEPT_PARTITIONS: u32 = 1_000_000;
