//! What is worth caching. No I/O beyond readers and writers, and no clock: time is an argument.
//!
//! - [`trace`] reads and writes recorded reads.

mod input;
pub mod trace;

pub use input::InputError;
