//! The requests behind the rules feature. None of the work is done on a core that serves reads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ringcache_origin::Origin;
use ringcache_protocol::{
    Bypass, Code, Failure, GetPrefixes, MAX_REPLY_BYTES, Prefixes, Reply, Request, Target,
};
use ringcache_rules::advisor::Advice;
use ringcache_rules::partition::folder_of;
use ringcache_rules::rules::{Document, Explanation, Judgement, Mode, RuleKind, RuleSet, below};
use ringcache_rules::shadow::{self, Feed, Tap};
use tokio::runtime::Handle;

use super::Policy;
use super::in_force::InForce;
use super::listings::{Need, survey};
use super::names::{Names, link_target};

const MAX_BYPASSED_PAGES: u64 = 1 << 18;
const MAX_USER_BYTES: usize = 256;
/// Thousands of clients fetch them. Past this, they ask the server about each file.
const MAX_PREFIX_BYTES: usize = 8 << 20;
const RECOUNT_TIME: Duration = Duration::from_secs(10);

impl Policy {
    pub async fn answer(self: Arc<Self>, request: Request) -> Result<Reply, Failure> {
        let reply = match request {
            Request::GetPrefixes(asked) if asked.known_tag == self.tag() => {
                Reply::Prefixes(self.no_prefixes(asked.known_tag))
            }
            Request::GetPrefixes(asked) => {
                Reply::Prefixes(self.aside(move |policy| policy.prefixes(&asked)).await?)
            }
            Request::Bypassed(reads) => {
                self.aside(|policy| policy.count_bypassed(reads)).await.map(|()| Reply::Done)?
            }
            Request::Explain(target) => {
                Reply::Json(serde_json::json!(self.explain(target).await?).to_string())
            }
            Request::Advise(asked) => Reply::Json(
                self.aside(move |policy| policy.advice_json(asked.capacity_bytes)).await?,
            ),
            Request::GetRules => {
                let unpacked = self
                    .aside(|policy| {
                        Document::parse(&policy.in_force().packed[..]).map(|it| it.to_json())
                    })
                    .await?;
                Reply::Json(
                    unpacked.map_err(|error| Failure::new(Code::Internal, error.to_string()))?,
                )
            }
            _ => return Err(Failure::new(Code::Unsupported, "unexpected request")),
        };
        if matches!(&reply, Reply::Json(json) if json.len() + 4 > MAX_REPLY_BYTES) {
            return Err(Failure::new(
                Code::LimitExceeded,
                "the rules are too large to send; read them at their source",
            ));
        }
        Ok(reply)
    }

    async fn aside<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (policy, _turn) = (self.clone(), self.answering.acquire().await);
        let done = self.runtime.spawn_blocking(move || work(policy)).await;
        done.map_err(|error| Failure::new(Code::Internal, error.to_string()))
    }

    fn no_prefixes(&self, tag: u64) -> Prefixes {
        let wants_bypassed = self.in_force().rules.mode() != Mode::Off;
        Prefixes {
            tag,
            keep_ms: self.refresh.as_millis() as u32,
            wants_bypassed,
            ..Prefixes::default()
        }
    }

    fn prefixes(&self, asked: &GetPrefixes) -> Prefixes {
        // The tag is taken first, so a change from here on makes the client ask again.
        let mut reply = self.no_prefixes(self.tag());
        let in_force = self.in_force();
        let plain = in_force.rules.to_plain(|rule| self.listings.known(rule));
        for origin in self.names.origins() {
            let uri = origin.uri();
            let after_scheme = uri.split_once("://").map_or("", |(_, rest)| rest);
            let root = &after_scheme[after_scheme.find('/').unwrap_or(after_scheme.len())..];
            let as_client = origin.locate(&format!("{}{root}/", asked.file_system));
            if !as_client.is_some_and(|path| path.is_ok_and(|path| path.as_str() == "/")) {
                continue;
            }
            for (prefixes, list) in
                [(&plain.allow, &mut reply.allow), (&plain.deny, &mut reply.deny)]
            {
                list.extend(prefixes.iter().filter_map(|prefix| {
                    let whole = self.names.uri_of(prefix.as_str());
                    below(uri, &whole)
                        .filter(|rest| !rest.is_empty())
                        .map(|rest| format!("{root}/{rest}"))
                }));
            }
            let passed = matches!(in_force.rules.judge(self.names.name_of(uri)), Judgement::Pass);
            let list = if passed { &mut reply.deny } else { &mut reply.allow };
            list.push(if root.is_empty() { "/" } else { root }.into());
        }
        let bytes: usize = reply.allow.iter().chain(&reply.deny).map(|path| path.len() + 4).sum();
        if bytes > MAX_PREFIX_BYTES { self.no_prefixes(reply.tag) } else { reply }
    }

    fn count_bypassed(self: &Arc<Self>, reads: Vec<Bypass>) {
        let in_force = self.in_force();
        let (rules, feed) = (&in_force.rules, Feed::new(self.config));
        let page_bytes = u64::from(self.config.page_bytes);
        let mut pages_left = if rules.mode() == Mode::Off { 0 } else { MAX_BYPASSED_PAGES };
        for Bypass { target: Target { user, path }, file_length, ranges } in reads {
            let Some(name) = self.names.respell(&path).filter(|_| user.len() <= MAX_USER_BYTES)
            else {
                continue;
            };
            if let Judgement::IfNewest(rule, keep) = rules.judge(&name) {
                self.nudge(rule, keep, &user, rule.below(&name));
            }
            let location = rules.locate(folder_of(&name));
            let file = shadow::File {
                path: &name,
                location,
                length: file_length,
                version: shadow::UNKNOWN_VERSION,
                user: &user,
            };
            let (tap, traced) = (Tap::new(file), Arc::from(name.as_str()));
            for range in ranges {
                let length = range.length.min(pages_left * page_bytes);
                let range = range.offset..range.offset.saturating_add(length).min(file_length);
                pages_left -= length.div_ceil(page_bytes);
                if let Some(recorder) = self.recorder.as_ref().filter(|_| !range.is_empty()) {
                    recorder.record(&traced, file_length, range.clone());
                }
                feed.read_into(&mut self.shadow.lock(), &tap, range);
            }
        }
    }

    async fn explain(self: &Arc<Self>, target: Target) -> Result<Explanation, Failure> {
        let (in_force, path) = (self.in_force(), target.path.clone());
        let name = self.aside(move |it| name_to_explain(&it.names, &it.in_force().rules, &path));
        let name = name.await?.map_err(|cause| Failure::new(Code::InvalidPath, cause))?;
        let newest = match in_force.rules.judge(&name) {
            Judgement::IfNewest(rule, keep) => {
                let listed = self.newest(rule, keep, &target.user, Need::Fresh).await;
                Some(listed.map_err(|cause| {
                    Failure::new(Code::OriginUnavailable, unlisted(rule.prefix.as_str(), &cause))
                })?)
            }
            _ => None,
        };
        Ok(in_force.rules.explain(&name, newest.as_deref()))
    }

    /// Blocks.
    pub(super) fn advice(&self, capacity_bytes: u64, operator: &RuleSet) -> Advice {
        let mut advice = Advice::from_shadow(&self.shadow(), capacity_bytes, operator);
        let began = Instant::now();
        advice.recount(|table, reader, keep| {
            let listed = (began.elapsed() < RECOUNT_TIME)
                .then(|| survey(&self.names, &self.runtime, table, keep, reader));
            listed?.ok()
        });
        advice
    }

    fn advice_json(&self, capacity_bytes: u64) -> String {
        let capacity_bytes =
            if capacity_bytes == 0 { self.config.capacity_bytes } else { capacity_bytes };
        let in_force = self.in_force();
        self.advice(capacity_bytes, &in_force.rules).to_json(&in_force.rules)
    }
}

/// What a server of these origins would do with `path` under these rules. Blocks.
pub fn explain_with(
    document: &Document,
    origin: Arc<dyn Origin>,
    runtime: &Handle,
    user: &str,
    path: &str,
) -> Result<Explanation, String> {
    let names = Names::new(vec![origin]);
    let rules = InForce::new(document, &names).map_err(|error| error.to_string())?.rules;
    let name = name_to_explain(&names, &rules, path)?;
    let newest = match rules.judge(&name) {
        Judgement::IfNewest(rule, keep) => {
            let table = rule.prefix.as_str();
            Some(
                survey(&names, runtime, table, keep, user)
                    .map_err(|cause| unlisted(table, &cause))?,
            )
        }
        _ => None,
    };
    Ok(rules.explain(&name, newest.as_ref()))
}

/// Of the file's names, one that is denied, or else the first that has a rule. Blocks.
fn name_to_explain(names: &Names, rules: &RuleSet, path: &str) -> Result<String, String> {
    let asked = names
        .respell(path)
        .ok_or_else(|| format!("{path:?} is not an absolute path, or a URI under an origin"))?;
    let real = link_target(&names.uri_of(&asked)).map(|uri| names.own_name(&uri));
    let decides = |real: &String| {
        rules.rule_for(&asked).is_none()
            || rules.rule_for(real).is_some_and(|rule| rule.kind == RuleKind::Deny)
    };
    Ok(real.filter(decides).unwrap_or(asked))
}

fn unlisted(table: &str, cause: &str) -> String {
    format!("cannot list the partitions of {table:?}: {cause}")
}
