//! Runs the whole engine on fake disks and a virtual clock. One seed gives one trace.
//!
//! | Module | Job |
//! |---|---|
//! | `plan` | What a seed decides at the outset: the sizes, the climate and the rates |
//! | `medium`, `disk` | A disk's sectors and volatile cache; its delays, errors and lies |
//! | `files`, `promises` | The model: the right bytes, and the pages that were purged |
//! | `client` | Random requests, each checked against the model |
//! | `boot`, `audit` | One life of the process; the checks at its start and end |
//! | `tables` | The purge tables between boots |
//! | `world` | What outlives a boot |
//!
//! A failed check panics, as a bug in the engine does, and [`run`] returns the first such message.

mod audit;
mod boot;
mod client;
mod disk;
mod files;
mod medium;
mod plan;
mod promises;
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
    let outcome = panic::catch_unwind(|| world::World::new(seed, verbose).live());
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
