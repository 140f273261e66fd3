//! Evicts what is denied, aged out, expired or over its quota. What is merely not allowed, or
//! is there while caching is off, stays until its room is needed, so a mistake is cheap to undo.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringcache_engine::{CachedFile, FileId, Folder, Prefix, Store};
use ringcache_rules::partition::Newest;
use ringcache_rules::rules::{Rule, RuleId, RuleKind};

use super::active::ActiveRules;
use super::compiled::CompiledRules;
use super::file_policy::expired_before;
use super::limits::is_limiting;
use super::names::Names;
use super::partitions::Partitions;
use super::quota::Quota;

/// A full quota gives up this part of itself to newer data.
const TURNOVER_DIVISOR: u64 = 10;

#[derive(Clone, Copy, Default)]
struct Verdict {
    unwanted: bool,
    cached_since: u32,
    quota: Option<RuleId>,
}

impl Verdict {
    fn may_evict(&self) -> bool {
        self.unwanted || self.cached_since > 0
    }

    fn evicts(&self, file: &CachedFile) -> bool {
        self.unwanted || file.cached_at < self.cached_since
    }
}

struct Verdicts<'a> {
    names: &'a Names,
    partitions: &'a Partitions,
    compiled: &'a CompiledRules,
    now: u64,
}

impl Verdicts<'_> {
    fn of(&self, file: &CachedFile, of_its_folder: Verdict) -> Verdict {
        self.compiled.rule_of_file(&file.label).map_or(of_its_folder, |rule| self.under(rule))
    }

    fn of_folder(&self, folder: &Folder) -> Verdict {
        let (name, is_file) = &self.names.of_folder(folder.path());
        let standing = if *is_file { Newest::standing } else { Newest::standing_of_folder };
        let Some(rule) = self.compiled.rules.rule_for(name) else { return Verdict::default() };
        let newest = self.partitions.known(rule);
        let aged = newest.is_some_and(|it| !standing(&it, rule.below(name)).is_cached());
        let verdict = self.under(rule);
        Verdict { unwanted: verdict.unwanted || aged, ..verdict }
    }

    fn under(&self, rule: &Rule) -> Verdict {
        Verdict {
            unwanted: rule.kind == RuleKind::Deny && self.compiled.rules.mode().caches(),
            cached_since: rule.ttl.map_or(0, |ttl| expired_before(self.now, ttl.as_secs())),
            quota: rule.quota.map(|quota| quota.owner),
        }
    }
}

/// What counts against one quota.
#[derive(Default)]
struct Charged {
    bytes: u64,
    folders: Vec<(Arc<Folder>, Verdict)>,
    /// Those that have a rule of their own, in a folder that is not among these.
    files: Vec<CachedFile>,
}

/// Visits only what lies under a rule that evicts, and a quota's files only when it must shed some.
pub(super) fn sweep(active: &ActiveRules, partitions: &Partitions) {
    active.sweep_due.store(false, Relaxed);
    let (compiled, ActiveRules { store, names, .. }) = (active.current().clone(), active);
    if !compiled.evicts && compiled.quotas.is_empty() {
        return;
    }
    compiled.quotas.values().for_each(|quota| quota.touched.store(false, Relaxed));
    let verdicts = Verdicts { names, partitions, compiled: &compiled, now: store.now().as_secs() };
    let (folders, files) = under_limits(active, &compiled);
    let mut by_quota = HashMap::<RuleId, Charged>::new();
    let (dead, files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| verdicts.of(file, Verdict::default()).evicts(file));
    dead.iter().for_each(|file| _ = store.evict(file.id));
    for folder in folders {
        let verdict = verdicts.of_folder(&folder);
        if verdict.may_evict() {
            let dead =
                store.files_in(folder.clone()).filter(|it| verdicts.of(it, verdict).evicts(it));
            dead.for_each(|file| _ = store.evict(file.id));
        }
        if let Some(charged) = verdict.quota.map(|owner| by_quota.entry(owner).or_default()) {
            charged.bytes += folder.disk_bytes();
            charged.folders.push((folder, verdict));
        }
    }
    for file in files {
        let of_folder = verdicts.of_folder(file.label.folder());
        let own = verdicts.of(&file, of_folder).quota;
        if own != of_folder.quota {
            let bytes = store.disk_bytes_of(file.id);
            if let Some(charged) = of_folder.quota.and_then(|owner| by_quota.get_mut(&owner)) {
                charged.bytes = charged.bytes.saturating_sub(bytes);
            }
            if let Some(charged) = own.map(|owner| by_quota.entry(owner).or_default()) {
                charged.bytes += bytes;
                charged.files.push(file);
            }
        }
    }
    for (owner, quota) in &compiled.quotas {
        let Charged { bytes, folders, files } = by_quota.remove(owner).unwrap_or_default();
        let verdicts = &verdicts;
        let in_folders = folders.into_iter().flat_map(|(folder, verdict)| {
            store.files_in(folder).filter(move |it| verdicts.of(it, verdict).quota == Some(*owner))
        });
        let used = shed(store, quota, bytes, in_folders.chain(files));
        // Pages that were charged may still be on their way.
        if quota.used.swap(used, Relaxed) != used {
            quota.touched.store(true, Relaxed);
        }
    }
}

/// The folders under a rule that may evict, and the files that such a rule names.
fn under_limits(
    active: &ActiveRules,
    compiled: &CompiledRules,
) -> (Vec<Arc<Folder>>, Vec<CachedFile>) {
    let ActiveRules { store, names, .. } = active;
    let ages = |rule: &Rule| matches!(rule.kind, RuleKind::Table { keep: Some(_), .. });
    let rules = compiled.rules.rules().iter().filter(|rule| is_limiting(rule) || ages(rule));
    let aliases: Vec<_> = active.on_disk().aliases.keys().cloned().collect();
    let (mut folders, mut files) = (Vec::new(), Vec::new());
    for uri in rules.map(|rule| names.label_uri(rule.prefix.as_str())).chain(aliases) {
        folders.extend(store.folders_under(&Prefix::new(&uri)));
        files.extend(store.files_named(&store.label(&uri)));
    }
    folders.sort_unstable_by(|a, b| a.path().cmp(b.path()));
    folders.dedup_by(|a, b| Arc::ptr_eq(a, b));
    files.retain(|file| compiled.rule_of_file(&file.label).is_some());
    (folders, files)
}

/// Evicts the oldest files until the rest fit, and returns the bytes of the rest.
fn shed(store: &Store, quota: &Quota, used: u64, files: impl Iterator<Item = CachedFile>) -> u64 {
    let turnover = u64::from(quota.pressed.swap(false, Relaxed)) * (quota.bytes / TURNOVER_DIVISOR);
    let excess = used.saturating_sub(quota.bytes - turnover);
    if excess == 0 {
        return used;
    }
    // No more of them are held than cover the excess.
    let (mut oldest, mut held) = (BTreeMap::<(u32, FileId), u64>::new(), 0);
    for CachedFile { id, cached_at, .. } in files {
        if held >= excess && oldest.last_key_value().is_some_and(|it| *it.0 < (cached_at, id)) {
            continue;
        }
        let bytes = store.disk_bytes_of(id);
        if bytes > 0 && oldest.insert((cached_at, id), bytes).is_none() {
            held += bytes;
        }
        while let Some(newest) = oldest.last_entry().filter(|it| held - it.get() >= excess) {
            held -= newest.remove();
        }
    }
    oldest.into_iter().fold(used, |used, ((_, id), bytes)| {
        // The last may be the one that asks for room, and would only push itself out.
        let is_last_and_fits = bytes >= used && used <= quota.bytes;
        if is_last_and_fits { used } else { used.saturating_sub(store.evict(id).disk_bytes) }
    })
}
