//! What is kept where. No I/O and no real bytes are needed, so a trace can run through it.

mod admission;
mod bar;
mod budget;
mod catalog;
mod history;
mod miniature;
mod model;
mod passes;
mod tier;
mod tuner;

pub use admission::{Keep, Miss, Refusals};
pub use catalog::{Catalog, Disk, Located};
pub(crate) use history::History;
pub use miniature::Race;
pub use model::{Model, Tally};
pub use tier::{Queue, Resident};
