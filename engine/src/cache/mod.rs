//! Where each page is. It needs no I/O and no real bytes, so a trace can run through it.

mod catalog;
mod checkpoint;
mod model;
mod tier;

pub(crate) use catalog::{Catalog, DiskLog, Located};
pub use model::{Model, Tally};
pub(crate) use tier::{Queue, Resident};
