//! Changing the origins under the rules. What a rule means depends on them, so the set is compiled anew.

use std::sync::Arc;

use ringcache_origin::Origin;
use tokio::runtime::Handle;

use super::active::ActiveRules;
use super::compiled::CompiledRules;
use super::last_good::LastGood;
use super::names::Names;

/// Fails if the rules could not hold with these origins. Otherwise they stay as they are until the
/// result is called, which applies the change, or dropped. Blocks.
pub(super) fn prepare<'a>(
    active: &'a ActiveRules,
    last_good: Option<&'a LastGood>,
    origins: &[Arc<dyn Origin>],
    runtime: &Handle,
) -> Result<impl FnOnce() + use<'a>, String> {
    let (alone, names) = (active.compiling.lock(), Names::new(origins.to_vec()));
    let current = active.current();
    // The source may hold a set that was refused for want of these origins, and denies part of them.
    let text = last_good.and_then(|it| runtime.block_on(it.source.read()).ok());
    let waiting = text.and_then(|text| CompiledRules::parse(&text[..], &names).ok());
    let is_sources = waiting.is_some();
    let compiled = match waiting.filter(|it| it.operators != current.operators) {
        Some(waiting) => waiting,
        None => {
            let mut same = CompiledRules::parse(&current.packed[..], &names)
                .map_err(|error| format!("the rules do not fit these origins: {error}"))?;
            same.operators = current.operators.clone();
            same
        }
    };
    Ok(move || {
        if let Some(last_good) = last_good.filter(|_| is_sources) {
            *last_good.unsaved.lock() = Some(compiled.operators.clone());
            active.set_problem(None);
        }
        active.names.replace(&names);
        active.activate(Arc::new(compiled));
        drop(alone);
    })
}
