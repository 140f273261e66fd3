//! Runs the whole engine on fake disks and a virtual clock. One seed gives one trace.
//!
//! | Module | Job |
//! |---|---|
//! | `plan` | What a seed decides at the outset: the sizes, the fault level and the rates |
//! | `medium`, `disk`, `array` | A disk's sectors and volatile cache; its faults; the backend |
//! | `files`, `purges` | The model: the right bytes, and the pages that were purged |
//! | `client` | Random requests, each checked against the model |
//! | `operator` | Disks that come, go and grow under those requests |
//! | `boot`, `crash`, `audit` | One life of the process; its death; the checks around it |
//! | `tables` | The purge tables between boots |
//! | `world` | What outlives a boot |
//! | `lifecycle` | Boot after boot |
//!
//! A failed check panics, as a bug in the engine does, and [`run`] returns the first such message.

mod array;
mod audit;
mod boot;
mod client;
mod crash;
mod disk;
mod files;
mod lifecycle;
mod medium;
mod operator;
mod plan;
mod purges;
mod tables;
mod trace;
mod world;

use std::cell::RefCell;
use std::panic;
use std::sync::Once;

pub use trace::{Event, Outcome};

thread_local! {
    /// `Some` during a run. The runtime swallows the panics of its tasks, so a hook collects them.
    static PANICS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// `verbose` prints the trace to standard error.
pub fn run(seed: u64, verbose: bool) -> Result<Outcome, String> {
    collect_panics();
    PANICS.set(Some(Vec::new()));
    let outcome = panic::catch_unwind(|| lifecycle::run(world::World::new(seed, verbose)));
    match PANICS.take().into_iter().flatten().next() {
        Some(first) => Err(first),
        None => Ok(outcome.expect("a panic that the hook saw")),
    }
}

fn collect_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let ordinary = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let message = info.payload_as_str().unwrap_or("a panic");
            let place = info.location().map(ToString::to_string).unwrap_or_default();
            PANICS.with_borrow_mut(|panics| match panics {
                Some(panics) => panics.push(format!("{message} (at {place})")),
                None => ordinary(info),
            });
        }));
    });
}
