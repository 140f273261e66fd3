//! Where each page is. It needs no I/O and no real bytes, so a trace can run through it.

mod catalog;
mod checkpoint;
mod filing;
mod front;
mod model;
mod tier;

pub(crate) use catalog::{Catalog, DiskLog, Located, Sampler};
pub use filing::Evicted;
pub use model::{Model, Tally};
pub(crate) use tier::{Queue, Resident};
