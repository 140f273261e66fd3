//! Evicts what is denied, aged out, expired or over its quota. What is merely not allowed, or
//! is there while caching is off, stays until its room is needed, so a mistake is cheap to undo.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_engine::{Folder, Label};
use ringcache_rules::partition::Newest;
use ringcache_rules::rules::{Rule, RuleId, RuleKind};

use super::Policy;
use super::in_force::InForce;
use super::terms::expired_before;

/// A full quota gives up this part of itself to newer data.
const TURNOVER_DIVISOR: u64 = 10;

#[derive(Clone, Copy, Default)]
struct Fate {
    unwanted: bool,
    cached_since: u32,
    quota: Option<RuleId>,
}

/// The engine holds a lock while it asks, so each folder is worked out only once.
struct Fates<'a> {
    policy: &'a Policy,
    in_force: &'a InForce,
    now: u64,
    /// By address. The folder is held so that the address stays its own.
    folders: RefCell<HashMap<usize, (Arc<Folder>, Fate)>>,
}

impl Fates<'_> {
    fn of(&self, label: &Label) -> Fate {
        self.in_force
            .rule_of_file(label)
            .map_or_else(|| self.of_folder(label.folder()), |rule| self.under(rule))
    }

    fn of_folder(&self, folder: &Arc<Folder>) -> Fate {
        let work_out = || {
            let (name, is_file) = &self.policy.names.of_folder(folder.path());
            let standing = if *is_file { Newest::standing } else { Newest::standing_of_folder };
            let Some(rule) = self.in_force.rules.rule_for(name) else { return Fate::default() };
            let newest = self.policy.listings.known(rule);
            let aged = newest.is_some_and(|it| !standing(&it, rule.below(name)).is_cached());
            let fate = self.under(rule);
            Fate { unwanted: fate.unwanted || aged, ..fate }
        };
        let mut folders = self.folders.borrow_mut();
        folders.entry(Arc::as_ptr(folder).addr()).or_insert_with(|| (folder.clone(), work_out())).1
    }

    fn under(&self, rule: &Rule) -> Fate {
        Fate {
            unwanted: rule.kind == RuleKind::Deny && self.in_force.rules.mode().caches(),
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

impl Policy {
    pub(super) fn sweep(&self) {
        self.sweep_due.store(false, Relaxed);
        let in_force = self.in_force();
        if !in_force.evicts && in_force.quotas.is_empty() {
            return;
        }
        let now = self.store.now().as_secs();
        let fates = Fates { policy: self, in_force: &in_force, now, folders: RefCell::default() };
        self.store.folders_on_disk().iter().for_each(|folder| _ = fates.of_folder(folder));
        let dead = |fate: Fate, cached_at: u32| fate.unwanted || cached_at < fate.cached_since;

        let mut by_quota = HashMap::<RuleId, HashMap<u64, Stored>>::new();
        if !in_force.quotas.is_empty() {
            in_force.quotas.values().for_each(|quota| quota.touched.store(false, Relaxed));
            self.store.visit_files(&mut |label, cached_at, bytes| {
                let fate = fates.of(label);
                if let Some(owner) = fate.quota.filter(|_| !dead(fate, cached_at)) {
                    let files = by_quota.entry(owner).or_default();
                    let file =
                        files.entry(label.path_hash()).or_insert(Stored { cached_at, bytes: 0 });
                    *file = Stored {
                        cached_at: file.cached_at.min(cached_at),
                        bytes: file.bytes + bytes,
                    };
                }
            });
        }
        let mut surplus = HashSet::new();
        for (owner, quota) in &in_force.quotas {
            let files = by_quota.remove(owner).unwrap_or_default();
            let used = shed(files, quota.bytes, quota.pressed.swap(false, Relaxed), &mut surplus);
            quota.used.store(used, Relaxed);
        }
        if in_force.evicts || !surplus.is_empty() {
            self.store.evict(&|label, cached_at| {
                dead(fates.of(label), cached_at) || surplus.contains(&label.path_hash())
            });
        }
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
