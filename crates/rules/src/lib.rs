//! What is worth caching. No I/O beyond readers and writers, and no clock: time is an argument.
//!
//! - [`rules`] parses a rule set and judges paths by it.
//! - [`partition`] finds the table and partition of a path, and a table's newest partitions.
//! - [`shadow`] predicts hit rates at other cache sizes from a sample of the reads.
//! - [`advisor`] writes a rule set from the shadow cache or from an HDFS audit log.
//! - [`trace`] reads and writes recorded reads, [`lake`] makes some up, and [`replay`] plays them.

pub mod advisor;
mod demand;
mod input;
pub mod lake;
pub mod partition;
pub mod replay;
pub mod rules;
pub mod shadow;
pub mod trace;

pub use demand::{Groups, SharedGroups};
pub use input::{InputError, List};
