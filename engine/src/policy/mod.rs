//! What is kept where. No I/O and no real bytes are needed, so a trace can run through it.

mod admission;
mod catalog;
mod model;
mod passes;
mod tier;

pub use admission::{Keep, Miss};
pub use catalog::{Catalog, Disk, Located};
pub use model::{Model, Tally};
pub use tier::{Queue, Resident};
