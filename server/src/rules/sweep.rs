//! Evicts what is denied, aged out, expired or over its quota. What is merely not allowed, or
//! is there while caching is off, stays until its room is needed, so a mistake is cheap to undo.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_engine::{Folder, Label};
use ringcache_rules::partition::Newest;
use ringcache_rules::rules::{Rule, RuleId, RuleKind};

use super::active::ActiveRules;
use super::compiled::CompiledRules;
use super::file_policy::expired_before;
use super::names::Names;
use super::partitions::Partitions;

/// A full quota gives up this part of itself to newer data.
const TURNOVER_DIVISOR: u64 = 10;

#[derive(Clone, Copy, Default)]
struct Verdict {
    unwanted: bool,
    cached_since: u32,
    quota: Option<RuleId>,
}

/// The engine holds a lock while it asks, so each folder is worked out only once.
struct Verdicts<'a> {
    names: &'a Names,
    partitions: &'a Partitions,
    compiled: &'a CompiledRules,
    now: u64,
    /// By address. The folder is held so that the address stays its own.
    folders: RefCell<HashMap<usize, (Arc<Folder>, Verdict)>>,
}

impl Verdicts<'_> {
    fn of(&self, label: &Label) -> Verdict {
        self.compiled
            .rule_of_file(label)
            .map_or_else(|| self.of_folder(label.folder()), |rule| self.under(rule))
    }

    fn of_folder(&self, folder: &Arc<Folder>) -> Verdict {
        let work_out = || {
            let (name, is_file) = &self.names.of_folder(folder.path());
            let standing = if *is_file { Newest::standing } else { Newest::standing_of_folder };
            let Some(rule) = self.compiled.rules.rule_for(name) else { return Verdict::default() };
            let newest = self.partitions.known(rule);
            let aged = newest.is_some_and(|it| !standing(&it, rule.below(name)).is_cached());
            let verdict = self.under(rule);
            Verdict { unwanted: verdict.unwanted || aged, ..verdict }
        };
        let mut folders = self.folders.borrow_mut();
        folders.entry(Arc::as_ptr(folder).addr()).or_insert_with(|| (folder.clone(), work_out())).1
    }

    fn under(&self, rule: &Rule) -> Verdict {
        Verdict {
            unwanted: rule.kind == RuleKind::Deny && self.compiled.rules.mode().caches(),
            cached_since: rule.ttl.map_or(0, |ttl| expired_before(self.now, ttl.as_secs())),
            quota: rule.quota.map(|quota| quota.owner),
        }
    }
}

/// One file's pages on the disks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stored {
    cached_at: u32,
    bytes: u64,
}

pub(super) fn sweep(active: &ActiveRules, partitions: &Partitions) {
    active.sweep_due.store(false, Relaxed);
    let compiled = active.current();
    if !compiled.evicts && compiled.quotas.is_empty() {
        return;
    }
    let now = active.store.now().as_secs();
    let verdicts = Verdicts {
        names: &active.names,
        partitions,
        compiled: &compiled,
        now,
        folders: RefCell::default(),
    };
    active.store.folders_on_disk().iter().for_each(|folder| _ = verdicts.of_folder(folder));
    let dead =
        |verdict: Verdict, cached_at: u32| verdict.unwanted || cached_at < verdict.cached_since;

    let mut by_quota = HashMap::<RuleId, HashMap<u64, Stored>>::new();
    if !compiled.quotas.is_empty() {
        compiled.quotas.values().for_each(|quota| quota.touched.store(false, Relaxed));
        active.store.visit_files(&mut |label, cached_at, bytes| {
            let verdict = verdicts.of(label);
            if let Some(owner) = verdict.quota.filter(|_| !dead(verdict, cached_at)) {
                let files = by_quota.entry(owner).or_default();
                let file = files.entry(label.path_hash()).or_insert(Stored { cached_at, bytes: 0 });
                *file =
                    Stored { cached_at: file.cached_at.min(cached_at), bytes: file.bytes + bytes };
            }
        });
    }
    let mut surplus = HashSet::new();
    for (owner, quota) in &compiled.quotas {
        let files = by_quota.remove(owner).unwrap_or_default();
        let used = shed(files, quota.bytes, quota.pressed.swap(false, Relaxed), &mut surplus);
        quota.used.store(used, Relaxed);
    }
    if compiled.evicts || !surplus.is_empty() {
        active.store.evict(&|label, cached_at| {
            dead(verdicts.of(label), cached_at) || surplus.contains(&label.path_hash())
        });
    }
}

/// Picks the oldest files until the rest fit, and returns the bytes of the rest.
fn shed(files: HashMap<u64, Stored>, quota: u64, pressed: bool, surplus: &mut HashSet<u64>) -> u64 {
    let mut files: Vec<_> = files.into_iter().map(|(hash, stored)| (stored, hash)).collect();
    files.sort_unstable();
    let mut used: u64 = files.iter().map(|(stored, _)| stored.bytes).sum();
    for (index, (stored, hash)) in files.iter().enumerate() {
        // The newest may be the one that asks for room, and would only push itself out.
        let makes_room = pressed && index + 1 < files.len();
        if used <= quota - if makes_room { quota / TURNOVER_DIVISOR } else { 0 } {
            break;
        }
        surplus.insert(*hash);
        used -= stored.bytes;
    }
    used
}
