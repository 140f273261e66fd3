//! The rule set that applies now.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use ringcache_engine::Store;
use ringcache_engine::log::Pinned;
use tokio::sync::Notify;

use super::compiled::CompiledRules;
use super::names::Names;
use super::on_disk::OnDisk;
use crate::config::Config;

pub(crate) struct ActiveRules {
    pub names: Names,
    /// How long a table's listing, and a client's copy of the rules, are kept.
    pub refresh: Duration,
    pub(super) store: Arc<Store>,
    pub(super) source: Option<String>,
    pub(super) sweep_due: AtomicBool,
    pub(super) activated: Notify,
    /// How many rules name what does not exist, and the first of them.
    pub(super) missing: Mutex<(u64, Vec<String>)>,
    compiled: ArcSwap<CompiledRules>,
    /// Held while a set is compiled and activated, so that `names` stay the same.
    pub(super) compiling: Mutex<()>,
    problem: Mutex<Option<String>>,
    generation: AtomicU64,
    tag: AtomicU64,
    on_disk: Mutex<OnDisk>,
}

impl ActiveRules {
    pub(super) fn new(
        config: &Config,
        store: Arc<Store>,
        names: Names,
        first: CompiledRules,
    ) -> Self {
        let first = Arc::new(first);
        let active = Self {
            names,
            refresh: config.rules_refresh,
            store,
            source: config.rules.as_ref().map(ToString::to_string),
            sweep_due: AtomicBool::new(false),
            activated: Notify::new(),
            missing: Mutex::default(),
            compiled: ArcSwap::new(first.clone()),
            compiling: Mutex::new(()),
            problem: Mutex::new(None),
            generation: AtomicU64::new(0),
            // Random, so that a client's tag from before a restart does not match.
            tag: AtomicU64::new(fastrand::u64(1..u64::MAX / 2)),
            on_disk: Mutex::default(),
        };
        active.activate(first);
        active
    }

    /// It writes nothing that cores share. Clone the `Arc` to keep it for long.
    pub fn current(&self) -> Guard<Arc<CompiledRules>> {
        self.compiled.load()
    }

    /// How many rule sets have been active.
    pub fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    /// Changes whenever the prefixes that clients go by may have.
    pub(super) fn tag(&self) -> u64 {
        self.tag.load(Relaxed)
    }

    pub fn sweep_soon(&self) {
        self.sweep_due.store(true, Relaxed);
    }

    pub(super) fn activate(&self, compiled: Arc<CompiledRules>) {
        if self.source.is_some() {
            tracing::info!("active rules: {}", compiled.rules.summary());
        }
        let (pins, names) = (compiled.clone(), self.names.clone());
        let pinned: Pinned = Arc::new(move |label| pins.is_pinned(label, &names));
        self.store.set_pinned(compiled.pins.then_some(pinned));
        self.compiled.store(compiled);
        self.generation.fetch_add(1, Release);
        self.activated.notify_one();
        self.note_change();
    }

    /// The rules, or a table's newest partitions, are no longer what they were.
    pub(super) fn note_change(&self) {
        self.tag.fetch_add(1, Relaxed);
        self.sweep_soon();
    }

    /// Why the active set may not be the source's.
    pub(super) fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    pub(super) fn set_problem(&self, cause: Option<String>) {
        let Some(source) = &self.source else { return };
        let problem = cause.map(|cause| format!("{source}: {cause}"));
        let before = std::mem::replace(&mut *self.problem.lock(), problem.clone());
        match problem {
            _ if problem == before => {}
            Some(problem) => {
                let summary = self.current().rules.summary();
                tracing::warn!("{problem}. The last good rules stay active ({summary})");
            }
            None => tracing::info!("the rules in {source} are good again"),
        }
    }

    /// Brings the totals up to date. Under new rules that takes a while, so call it away from the cores.
    pub fn on_disk(&self) -> parking_lot::MutexGuard<'_, OnDisk> {
        let (mut on_disk, generation) = (self.on_disk.lock(), self.generation());
        on_disk.update(&self.store, &self.names, &self.current().rules, generation);
        on_disk
    }
}
