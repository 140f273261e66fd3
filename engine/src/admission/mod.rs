//! Whether a missed page is kept, and where. It needs no I/O and no real bytes.

mod budget;
mod passes;
mod policy;
mod selector;
mod simulation;
mod threshold;

pub(crate) use passes::{Access, Passes};
pub(crate) use policy::Admission;
pub use policy::{Keep, Miss, Refusals};
pub(crate) use selector::PolicySelector;
pub use simulation::MiniSimulations;
