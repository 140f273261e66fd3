//! Loading rule sets, sweeping, and following the advisor. All of it happens on one thread, so
//! nothing races, and the memory that a large rule set needs while it loads is used again.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ringcache_engine::partition::Pinned;
use ringcache_rules::InputError;
use ringcache_rules::rules::{Document, Mode};
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_128;

use super::in_force::InForce;
use super::last_good::LastGood;
use super::names::Names;
use super::source::Fetched;
use super::{Policy, RulesSource};
use crate::Error;

const DRAIN: Duration = Duration::from_millis(100);
const TICK: Duration = Duration::from_millis(250);
const TRIM: Duration = Duration::from_secs(10);
/// A sweep visits every file, so it is followed by a rest this many times as long.
const REST_FACTOR: u32 = 200;
const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(60);
/// In mode `auto`: every 15 minutes with the default window.
const ADVICE_PER_WINDOW: u32 = 96;

/// The set to start with, and why it is not the source's if it is not.
pub(super) fn first_rules(
    source: &RulesSource,
    last_good: &LastGood,
    names: &Names,
    runtime: &Handle,
) -> Result<(InForce, Option<String>), Error> {
    let parse = |text: Vec<u8>| InForce::parse(&text[..], names).map_err(|error| error.to_string());
    let cause = match runtime.block_on(source.read()).and_then(parse) {
        Ok(in_force) => {
            *last_good.unsaved.lock() = Some(in_force.packed.clone());
            return Ok((in_force, None));
        }
        Err(cause) => cause,
    };
    let in_force = match (last_good.copies().find_map(|text| parse(text).ok()), source) {
        (Some(saved), _) => saved,
        (None, RulesSource::File(_)) => return Err(Error::Usage(format!("{source}: {cause}"))),
        // An outage must not stop reads, and the missing set may deny what must not be kept.
        (None, RulesSource::ZooKeeper(_)) => InForce::built_in(r#"{"mode": "observe"}"#, names),
    };
    Ok((in_force, Some(cause)))
}

impl Policy {
    /// Runs until it is dropped, and its thread ends with it.
    pub async fn keep_up(self: Arc<Self>) {
        self.save_rules();
        let drain = async {
            loop {
                tokio::time::sleep(DRAIN).await;
                // Whoever holds it has just drained it.
                if !self.shadow.is_locked() {
                    drop(self.shadow());
                }
            }
        };
        let Some(source) = &self.source else { return drain.await };
        let (latest, (wake, woken)) = (Arc::new(Mutex::new(None)), mpsc::sync_channel(1));
        let (policy, inbox) = (self.clone(), latest.clone());
        let thread = std::thread::Builder::new().name("rules".into());
        if let Err(error) = thread.spawn(move || policy.work(&woken, &inbox)) {
            self.set_problem(Some(format!("no thread to reload the rules on: {error}")));
        }
        let deliver = |fetched| {
            *latest.lock() = Some(fetched);
            let _ = wake.try_send(());
        };
        tokio::join!(drain, source.watch(deliver), self.follow_moves());
    }

    fn work(self: Arc<Self>, woken: &mpsc::Receiver<()>, inbox: &Mutex<Option<Fetched>>) {
        let began = Instant::now();
        let (mut swept, mut rested, mut advised, mut trimmed) = (began, began, began, began);
        let (mut last_text, mut next_link_check) = (None, began);
        while woken.recv_timeout(TICK) != Err(RecvTimeoutError::Disconnected) {
            let fetched = inbox.lock().take();
            if let Some(fetched) = fetched {
                let digest = fetched.as_deref().ok().map(xxh3_128);
                if digest.is_none() || digest != last_text {
                    self.set_problem(
                        fetched
                            .and_then(|text| self.load(&text).map_err(|error| error.to_string()))
                            .err(),
                    );
                }
                last_text = digest;
            }
            if Instant::now() > next_link_check {
                let checked = Instant::now();
                if let Err(error) = self.follow_links() {
                    self.set_problem(Some(error.to_string()));
                }
                next_link_check = checked + checked.elapsed() * REST_FACTOR;
            }
            let in_force = self.in_force();
            if in_force.rules.mode() == Mode::Auto
                && advised.elapsed() > self.config.window / ADVICE_PER_WINDOW
            {
                if let Err(error) = self.follow_advice(&in_force) {
                    tracing::warn!("the advice cannot be applied: {error}");
                }
                advised = Instant::now();
            }
            if Instant::now() > rested && self.needs_sweep(&in_force, swept.elapsed()) {
                swept = Instant::now();
                self.sweep();
                rested = swept + swept.elapsed() * REST_FACTOR;
            }
            if trimmed.elapsed() > TRIM {
                self.listings.trim();
                trimmed = Instant::now();
            }
        }
    }

    fn needs_sweep(&self, in_force: &InForce, since_last: Duration) -> bool {
        let period = in_force.shortest_ttl.map_or(LONGEST_BETWEEN_SWEEPS, |ttl| ttl / 4);
        self.sweep_due.load(Relaxed)
            || since_last > period.min(LONGEST_BETWEEN_SWEEPS)
            || in_force.quotas.values().any(|quota| quota.touched.load(Relaxed))
    }

    fn load(self: &Arc<Self>, text: &[u8]) -> Result<(), InputError> {
        let document = Document::parse(text)?;
        let same = *document.pack() == *self.in_force().operators;
        let operators = if same {
            self.in_force().operators.clone()
        } else {
            let in_force = Arc::new(InForce::new(&document, &self.names)?);
            drop(document);
            self.enforce(in_force.clone());
            // Quotas must be counted before much is charged to them.
            self.sweep();
            in_force.operators.clone()
        };
        if let Some(last_good) = &self.last_good {
            *last_good.unsaved.lock() = Some(operators);
            self.save_rules();
        }
        Ok(())
    }

    fn follow_links(&self) -> Result<(), InputError> {
        let current = self.in_force();
        if current.links_have_changed(&self.names) {
            let mut relinked = InForce::parse(&current.packed[..], &self.names)?;
            relinked.operators = current.operators.clone();
            self.enforce(Arc::new(relinked));
            self.sweep();
        }
        Ok(())
    }

    fn follow_advice(self: &Arc<Self>, current: &InForce) -> Result<(), InputError> {
        let document = Document::parse(&current.operators[..])?;
        let operator = InForce::new(&document, &self.names)?;
        let advice = self.advice(self.config.capacity_bytes, &operator.rules);
        // A quiet spell is no reason to change what is cached.
        if advice.chosen().next().is_some() {
            let mut advised =
                InForce::new(&advice.added_to(&document, &operator.rules), &self.names)?;
            if advised.packed != current.packed {
                advised.operators = operator.operators;
                self.enforce(Arc::new(advised));
                self.sweep();
            }
        }
        Ok(())
    }

    pub(super) fn enforce(&self, in_force: Arc<InForce>) {
        if self.source.is_some() {
            tracing::info!("rules in force: {}", in_force.rules.summary());
        }
        let (pins, names) = (in_force.clone(), self.names.clone());
        let pinned: Pinned = Arc::new(move |label| pins.is_pinned(label, &names));
        self.store.set_pinned(in_force.pins.then_some(pinned));
        // The old set is freed outside the lock.
        let _old = std::mem::replace(&mut *self.in_force.write(), in_force);
        self.loads.fetch_add(1, Release);
        self.note_change();
    }

    pub(super) fn set_problem(&self, cause: Option<String>) {
        let Some(source) = &self.source else { return };
        let problem = cause.map(|cause| format!("{source}: {cause}"));
        let before = std::mem::replace(&mut *self.problem.lock(), problem.clone());
        match problem {
            _ if problem == before => {}
            Some(problem) => {
                let summary = self.in_force().rules.summary();
                tracing::warn!("{problem}. The last good rules stay in force ({summary})");
            }
            None => tracing::info!("the rules in {source} are good again"),
        }
    }

    fn save_rules(self: &Arc<Self>) {
        let policy = self.clone();
        self.runtime.spawn_blocking(move || policy.last_good.iter().for_each(LastGood::save));
    }
}
