//! Clients' queries about the rules. None of the work is done on a core that serves reads.

use std::sync::Arc;

use ringcache_protocol::{Bypass, Code, Failure, GetPrefixes, Prefixes, Target};
use ringcache_rules::rules::{Decision, Document, Explanation, Mode, Rule, below};
use ringcache_rules::shadow::UNKNOWN_VERSION;
use tokio::sync::Semaphore;

use super::active::ActiveRules;
use super::explain::Explainer;
use super::names::split;
use super::partitions::{Need, Partitions};
use super::usage::Usage;
use crate::background::Background;

const MAX_BYPASSED_PAGES: u64 = 1 << 18;
const MAX_USER_BYTES: usize = 256;
/// Thousands of clients fetch them. Past this, they ask the server about each file.
const MAX_PREFIX_BYTES: usize = 8 << 20;
/// Replies can be large.
const QUERIES_AT_ONCE: usize = 2;

pub(crate) struct Queries {
    active: Arc<ActiveRules>,
    partitions: Arc<Partitions>,
    usage: Arc<Usage>,
    background: Background,
    turns: Semaphore,
}

impl Queries {
    pub(super) fn new(
        active: Arc<ActiveRules>,
        partitions: Arc<Partitions>,
        usage: Arc<Usage>,
        background: Background,
    ) -> Self {
        Self { active, partitions, usage, background, turns: Semaphore::new(QUERIES_AT_ONCE) }
    }

    /// The rules as plain prefixes, by which a client reads around the cache.
    pub async fn prefixes(self: &Arc<Self>, asked: GetPrefixes) -> Result<Prefixes, Failure> {
        if asked.known_tag == self.active.tag() {
            return Ok(self.no_prefixes(asked.known_tag));
        }
        self.run(move |queries| queries.list_prefixes(&asked)).await
    }

    pub async fn record_bypassed(self: &Arc<Self>, reads: Vec<Bypass>) -> Result<(), Failure> {
        self.run(|queries| queries.count_bypassed(reads)).await
    }

    /// For the cache's own capacity, if `capacity_bytes` is 0.
    pub async fn advice_json(self: &Arc<Self>, capacity_bytes: u64) -> Result<String, Failure> {
        self.run(move |Self { active, partitions, usage, .. }| {
            let capacity =
                if capacity_bytes == 0 { usage.config.capacity_bytes } else { capacity_bytes };
            let rules = &active.current().rules;
            usage.advice(capacity, rules, partitions).to_json(rules)
        })
        .await
    }

    pub async fn rules_json(self: &Arc<Self>) -> Result<String, Failure> {
        let json =
            self.run(|it| Document::parse(&it.active.current().packed[..]).map(|it| it.to_json()));
        json.await?.map_err(|error| Failure::new(Code::Internal, error.to_string()))
    }

    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (queries, _turn) = (self.clone(), self.turns.acquire().await);
        self.background.run_blocking(move || work(&queries)).await
    }

    fn no_prefixes(&self, tag: u64) -> Prefixes {
        let wants_bypassed = self.active.current().rules.mode() != Mode::Off;
        Prefixes {
            tag,
            keep_ms: self.active.refresh.as_millis() as u32,
            wants_bypassed,
            ..Prefixes::default()
        }
    }

    fn list_prefixes(&self, asked: &GetPrefixes) -> Prefixes {
        // The tag is taken first, so a change from here on makes the client ask again.
        let mut reply = self.no_prefixes(self.active.tag());
        let compiled = self.active.current();
        let plain = compiled.rules.to_plain(|rule| self.partitions.known(rule));
        for origin in self.active.names.origins() {
            let uri = origin.uri();
            let (_, root) = split(uri);
            let as_client = origin.locate(&format!("{}{root}/", asked.file_system));
            if !as_client.is_some_and(|path| path.is_ok_and(|path| path.as_str() == "/")) {
                continue;
            }
            for (prefixes, list) in
                [(&plain.allow, &mut reply.allow), (&plain.deny, &mut reply.deny)]
            {
                list.extend(prefixes.iter().filter_map(|prefix| {
                    let whole = self.active.names.uri_of(prefix.as_str());
                    below(uri, &whole)
                        .filter(|rest| !rest.is_empty())
                        .map(|rest| format!("{root}/{rest}"))
                }));
            }
            let passed =
                matches!(compiled.rules.decide(self.active.names.name_of(uri)), Decision::Pass);
            let list = if passed { &mut reply.deny } else { &mut reply.allow };
            list.push(if root.is_empty() { "/" } else { root }.into());
        }
        let bytes: usize = reply.allow.iter().chain(&reply.deny).map(|path| path.len() + 4).sum();
        if bytes > MAX_PREFIX_BYTES { self.no_prefixes(reply.tag) } else { reply }
    }

    fn count_bypassed(&self, reads: Vec<Bypass>) {
        let (rules, mut record) =
            (&self.active.current().rules, self.usage.bypassed(MAX_BYPASSED_PAGES));
        for Bypass { target: Target { user, path }, file_length, ranges } in reads {
            let Some(name) =
                self.active.names.respell(&path).filter(|_| user.len() <= MAX_USER_BYTES)
            else {
                continue;
            };
            if let Decision::IfNewest(rule, keep) = rules.decide(&name) {
                self.partitions.refresh_in_background(rule, keep, &user, rule.below(&name));
            }
            record(
                &self.usage.open(rules, [&name, &name, &user], file_length, UNKNOWN_VERSION),
                &ranges,
            );
        }
    }

    /// It takes no turn, so that clients' requests for prefixes do not wait for its listings.
    pub async fn explain(self: &Arc<Self>, target: Target) -> Result<Explanation, Failure> {
        let queries = self.clone();
        let explain = move || {
            let Self { active, partitions, background, .. } = &*queries;
            let (compiled, runtime, user) = (active.current(), &background.0, &*target.user);
            let list_table = &|rule: &Rule, keep| {
                runtime.block_on(partitions.newest(rule, keep, user, Need::Fresh))
            };
            Explainer { names: &active.names, rules: &compiled.rules, runtime, user, list_table }
                .explain(&target.path)
        };
        self.background.run_blocking(explain).await?
    }
}
