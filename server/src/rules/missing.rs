//! Rules for tables and folders that do not exist. A mistyped name would cache nothing, with no
//! sign of it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ringcache_origin::{EntryKind, Error, ErrorKind, Origin};
use ringcache_rules::rules::{Rule, RuleKind, RuleSet, below};
use tokio::time::{sleep, timeout};

use super::active::ActiveRules;
use super::names::Names;

const MAX_NAMED: usize = 100;
const DEADLINE: Duration = Duration::from_secs(10);
/// Every node of a cluster gets a new set at once, so only this many are looked up with no pause.
const UNPACED: usize = 64;
const FIRST_ROUND_PAUSE: Duration = Duration::from_millis(100);
const LATER_PAUSE: Duration = Duration::from_secs(1);

/// Keeps `active.missing` current. Never returns.
pub(super) async fn watch(active: &ActiveRules) {
    // No reader asked for these calls, so none is made to answer for them.
    let user = ringcache_client::Options::default().user;
    loop {
        let compiled = active.current().clone();
        let replaced = async {
            // What the advisor adds was read a moment ago.
            while Arc::ptr_eq(&active.current().operators, &compiled.operators) {
                active.activated.notified().await;
            }
        };
        *active.missing.lock() = Default::default();
        tokio::select! {
            () = replaced => {}
            () = go_round(active, &compiled.rules, &user) => {}
        }
    }
}

async fn go_round(active: &ActiveRules, rules: &RuleSet, user: &str) {
    let (mut missing, mut is_first) = (BTreeSet::new(), true);
    loop {
        for (number, entry) in entries(rules).enumerate() {
            if !is_first || number >= UNPACED {
                sleep(if is_first { FIRST_ROUND_PAUSE } else { LATER_PAUSE }).await;
            }
            let has_changed = match is_missing(&active.names, rules, &entry, user).await {
                Ok(true) => missing.insert(entry[0].id),
                Ok(false) => missing.remove(&entry[0].id),
                Err(_) => false,
            };
            if has_changed {
                let named = missing.iter().take(MAX_NAMED).map(|id| rules.rule(*id).subject());
                *active.missing.lock() = (missing.len() as u64, named.collect());
            }
        }
        if let Some(id) = missing.first().filter(|_| is_first) {
            let (count, example) = (missing.len(), rules.rule(*id).subject());
            tracing::warn!("{count} of the rules name what does not exist, such as {example:?}");
        }
        is_first = false;
        sleep(active.refresh).await;
    }
}

/// Tells `report` of each rule that names nothing at these origins, or that `user` cannot look up.
/// It ends at an origin that does not answer.
pub async fn find_missing(
    rules: &RuleSet,
    origins: Vec<Arc<dyn Origin>>,
    user: &str,
    mut report: impl FnMut(&Rule, Option<&Error>),
) {
    let names = Names::new(origins);
    for entry in entries(rules) {
        match is_missing(&names, rules, &entry, user).await {
            Ok(false) => {}
            Ok(true) => report(entry[0], None),
            Err(error) => {
                report(entry[0], Some(&error));
                if error.kind == ErrorKind::Unavailable {
                    return;
                }
            }
        }
    }
}

/// Denies are left out: they are often for folders that come and go.
fn entries(rules: &RuleSet) -> impl Iterator<Item = Vec<&Rule>> {
    rules.entries().filter(|entry| entry[0].kind != RuleKind::Deny && entry[0].line != 0)
}

/// Whether none of the `spellings` of a rule exists. What is for other nodes is not missed here.
pub(super) async fn is_missing(
    names: &Names,
    rules: &RuleSet,
    spellings: &[&Rule],
    user: &str,
) -> Result<bool, Error> {
    for prefix in spellings.iter().map(|rule| rule.prefix.as_str()) {
        let others = rules.other_origins();
        let is_here = match names.locate(prefix) {
            Some(_) => kind_of(names, prefix, user).await?.is_some(),
            None => names.reaches(prefix),
        };
        if is_here || others.iter().any(|(it, _)| below(it.as_str(), prefix).is_some()) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `None` if there is nothing by this name.
pub(super) async fn kind_of(
    names: &Names,
    name: &str,
    user: &str,
) -> Result<Option<EntryKind>, Error> {
    let Some((origin, path)) = names.locate(name) else { return Ok(None) };
    let late = |_| Error::new(ErrorKind::Unavailable, format!("{} does not answer", origin.uri()));
    match timeout(DEADLINE, origin.status(user, &path)).await.map_err(late)? {
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotDirectory) => {
            Ok(None)
        }
        entry => Ok(Some(entry?.kind)),
    }
}
