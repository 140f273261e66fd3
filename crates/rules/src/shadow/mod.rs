//! What the hit rate would be at other sizes, if everything could be cached.
//!
//! The cache's policy is no stack algorithm, so one pass cannot give a whole curve. Each size has
//! a simulation of its own, over a sample of pages that makes it [`SIMULATED_PAGES`] large
//! (Waldspurger and others' mini-simulations). Only misses are estimated from the sample;
//! bytes read are exact, so a very hot page does no harm by being in the sample or out of it.
//!
//! Readers call [`Feed::read`]. One thread moves what they left into the [`Shadow`].

mod feed;
mod model;
mod play;
mod simulations;

pub use self::feed::{Feed, File, Served, Tap};
pub(crate) use self::model::MEMORY_DIVISOR;
pub use self::model::Model;
pub use self::simulations::{
    Config, Prediction, Report, SIMULATED_PAGES, Saved, Shadow, TableReport,
};
pub use crate::demand::{SIZES, Traffic, UNKNOWN_VERSION};
