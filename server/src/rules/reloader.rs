//! Loading rule sets, sweeping, and following the advisor. All of it happens on one thread, so
//! nothing races, and the memory that a large rule set needs while it loads is used again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ringcache_rules::InputError;
use ringcache_rules::rules::{Document, Mode};
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_128;

use super::active::ActiveRules;
use super::compiled::CompiledRules;
use super::last_good::LastGood;
use super::missing;
use super::names::Names;
use super::partitions::Partitions;
use super::sweep::sweep;
use super::usage::Usage;
use crate::Error;
use crate::config::{Fetched, RulesSource};

const TICK: Duration = Duration::from_millis(250);
const TRIM: Duration = Duration::from_secs(10);
/// A sweep may visit millions of files, so it is followed by a rest this many times as long.
const REST_FACTOR: u32 = 200;
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(60);
/// In mode `auto`: every 15 minutes with the default window.
const ADVICE_PER_WINDOW: u32 = 96;

/// The set to start with, and why it is not the source's if it is not.
pub(super) fn first_rules(
    last_good: &LastGood,
    names: &Names,
    runtime: &Handle,
) -> Result<(CompiledRules, Option<String>), Error> {
    let source = &last_good.source;
    let parse =
        |text: Vec<u8>| CompiledRules::parse(&text[..], names).map_err(|error| error.to_string());
    let cause = match runtime.block_on(source.read()).and_then(parse) {
        Ok(compiled) => {
            *last_good.unsaved.lock() = Some(compiled.packed.clone());
            return Ok((compiled, None));
        }
        Err(cause) => cause,
    };
    let compiled = match (last_good.copies().find_map(|text| parse(text).ok()), source) {
        (Some(saved), _) => saved,
        (None, RulesSource::File(_)) => return Err(Error::Usage(format!("{source}: {cause}"))),
        // An outage must not stop reads, and the missing set may deny what must not be kept.
        (None, RulesSource::ZooKeeper(_)) => {
            CompiledRules::built_in(r#"{"mode": "observe"}"#, names)
        }
    };
    Ok((compiled, Some(cause)))
}

pub(crate) struct Reloader {
    pub(super) active: Arc<ActiveRules>,
    pub(super) partitions: Arc<Partitions>,
    pub(super) usage: Arc<Usage>,
    pub(super) last_good: LastGood,
}

impl Reloader {
    /// Runs until it is dropped, and its thread ends with it.
    pub async fn run(self: Arc<Self>) {
        self.save_rules(&Handle::current());
        let (latest, (wake, woken)) = (Arc::new(Mutex::new(None)), mpsc::sync_channel(1));
        let (reloader, inbox, runtime) = (self.clone(), latest.clone(), Handle::current());
        let thread = std::thread::Builder::new().name("rules".into());
        if let Err(error) = thread.spawn(move || reloader.work(&woken, &inbox, &runtime)) {
            self.active.set_problem(Some(format!("no thread to reload the rules on: {error}")));
        }
        let deliver = |fetched| {
            *latest.lock() = Some(fetched);
            let _ = wake.try_send(());
        };
        tokio::join!(self.last_good.source.watch(deliver), missing::watch(&self.active));
    }

    fn work(
        self: Arc<Self>,
        woken: &mpsc::Receiver<()>,
        inbox: &Mutex<Option<Fetched>>,
        runtime: &Handle,
    ) {
        let began = Instant::now();
        let (mut swept, mut rested, mut advised, mut trimmed) = (began, began, began, began);
        let (mut last_text, mut next_link_check) = (None, began);
        while woken.recv_timeout(TICK) != Err(RecvTimeoutError::Disconnected) {
            let _alone = self.active.compiling.lock();
            let fetched = inbox.lock().take();
            if let Some(fetched) = fetched {
                let digest = fetched.as_deref().ok().map(xxh3_128);
                if digest.is_none() || digest != last_text {
                    let load = |text: Vec<u8>| self.load(&text).map_err(|error| error.to_string());
                    self.active.set_problem(fetched.and_then(load).err());
                    self.save_rules(runtime);
                }
                last_text = digest;
            }
            if Instant::now() > next_link_check {
                let checked = Instant::now();
                if let Err(error) = self.follow_links() {
                    self.active.set_problem(Some(error.to_string()));
                }
                next_link_check = checked + checked.elapsed() * REST_FACTOR;
            }
            let compiled = self.active.current();
            if compiled.rules.mode() == Mode::Auto
                && advised.elapsed() > self.usage.config.window / ADVICE_PER_WINDOW
            {
                if let Err(error) = self.follow_advice(&compiled) {
                    tracing::warn!("the advice cannot be applied: {error}");
                }
                advised = Instant::now();
            }
            if Instant::now() > rested && self.needs_sweep(&compiled, swept.elapsed()) {
                swept = Instant::now();
                sweep(&self.active, &self.partitions);
                rested = swept + swept.elapsed() * REST_FACTOR;
            }
            if trimmed.elapsed() > TRIM {
                self.partitions.trim();
                trimmed = Instant::now();
            }
        }
    }

    fn needs_sweep(&self, compiled: &CompiledRules, since_last: Duration) -> bool {
        let period = compiled.shortest_ttl.map_or(LONGEST_BETWEEN_SWEEPS, |ttl| ttl / 4);
        self.active.sweep_due.load(Relaxed)
            || since_last > period.min(LONGEST_BETWEEN_SWEEPS)
            || compiled.quotas.values().any(|quota| quota.touched.load(Relaxed))
    }

    fn load(&self, text: &[u8]) -> Result<(), InputError> {
        let document = Document::parse(text)?;
        if *document.pack() != *self.active.current().operators {
            let compiled = CompiledRules::new(&document, &self.active.names)?;
            drop(document);
            self.activate(compiled);
        }
        *self.last_good.unsaved.lock() = Some(self.active.current().operators.clone());
        Ok(())
    }

    fn follow_links(&self) -> Result<(), InputError> {
        let current = self.active.current();
        if current.links_have_changed(&self.active.names) {
            let mut relinked = CompiledRules::parse(&current.packed[..], &self.active.names)?;
            relinked.operators = current.operators.clone();
            self.activate(relinked);
        }
        Ok(())
    }

    fn follow_advice(&self, current: &CompiledRules) -> Result<(), InputError> {
        let document = Document::parse(&current.operators[..])?;
        let operator = CompiledRules::new(&document, &self.active.names)?;
        let advice =
            self.usage.advice(self.usage.config.capacity_bytes, &operator.rules, &self.partitions);
        // A quiet spell is no reason to change what is cached.
        if advice.chosen().next().is_some() {
            let mut advised = CompiledRules::new(
                &advice.added_to(&document, &operator.rules),
                &self.active.names,
            )?;
            if advised.packed != current.packed {
                advised.operators = operator.operators;
                self.activate(advised);
            }
        }
        Ok(())
    }

    /// Quotas must be counted before much is charged to them.
    fn activate(&self, compiled: CompiledRules) {
        self.active.activate(Arc::new(compiled));
        sweep(&self.active, &self.partitions);
    }

    pub(super) fn save_rules(self: &Arc<Self>, runtime: &Handle) {
        let reloader = self.clone();
        runtime.spawn_blocking(move || reloader.last_good.save());
    }
}
