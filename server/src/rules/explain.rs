//! Why a file, or the files of a folder, would be cached or not. All of it blocks.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringcache_origin::{EntryKind, Origin};
use ringcache_protocol::{Code, Failure};
use ringcache_rules::partition::{Keep, Newest};
use ringcache_rules::rules::{
    Census, Decision, Document, Explanation, Rule, RuleId, RuleKind, RuleSet,
};
use tokio::runtime::Handle;

use super::compiled::CompiledRules;
use super::missing::{is_missing, kind_of};
use super::names::{Names, link_target};
use super::partitions::list_newest;

/// Past either, a folder is judged by the rules for it and its newest partitions.
const MAX_FILES: u64 = 100_000;
const MAX_LISTING_TIME: Duration = Duration::from_secs(10);

pub(super) struct Explainer<'a> {
    pub names: &'a Names,
    pub rules: &'a RuleSet,
    pub runtime: &'a Handle,
    pub user: &'a str,
    pub list_table: &'a dyn Fn(&Rule, Keep) -> Listed,
}

type Listed = Result<Arc<Newest>, String>;
type Listings = HashMap<RuleId, Arc<Newest>>;

/// What a server of this origin would do with `path` under these rules.
pub fn explain_path(
    document: &Document,
    origin: Arc<dyn Origin>,
    runtime: &Handle,
    user: &str,
    path: &str,
) -> Result<Explanation, String> {
    let names = &Names::new(vec![origin]);
    let rules = &CompiledRules::new(document, names).map_err(|error| error.to_string())?.rules;
    let list_table = &|rule: &Rule, keep| {
        list_newest(names, runtime, rule.prefix.as_str(), keep, user).map(Arc::new)
    };
    Explainer { names, rules, runtime, user, list_table }.explain(path).map_err(|it| it.message)
}

impl Explainer<'_> {
    pub fn explain(&self, path: &str) -> Result<Explanation, Failure> {
        let Self { names, rules, runtime, user, .. } = *self;
        let (name, mut listings) = (self.deciding_name(path)?, Listings::new());
        let newest = self.newest(&name, &mut listings)?;
        let (newest, kind) = (newest.as_deref(), runtime.block_on(kind_of(names, &name, user)));
        let is_folder = matches!(kind, Ok(Some(EntryKind::Directory)));
        let mut explanation = match kind {
            Ok(Some(EntryKind::File)) => rules.explain_file(&name, newest),
            _ if is_folder || path.ends_with('/') => rules.explain_folder(&name, newest),
            _ => rules.explain(&name, newest),
        };
        if is_folder && rules.divides(&name, newest) {
            explanation =
                self.count(&name, &mut listings).and_then(Census::explain).unwrap_or(explanation);
        }
        if let Ok(None) = kind
            && let Some(rule) = rules.rule_for(&name).filter(|rule| rule.kind != RuleKind::Deny)
            && let spellings = Vec::from_iter(rules.spellings_of(rule))
            && let Ok(true) = runtime.block_on(is_missing(names, rules, &spellings, user))
        {
            explanation.warning = Some(format!("{} does not exist", rule.subject()));
        }
        Ok(explanation)
    }

    /// Of the file's names, one that is denied, or else the first that has a rule.
    fn deciding_name(&self, path: &str) -> Result<String, Failure> {
        let Self { names, rules, .. } = self;
        let asked = names.respell(path).ok_or_else(|| {
            let cause = format!("{path:?} is not an absolute path, or a URI under an origin");
            Failure::new(Code::InvalidPath, cause)
        })?;
        let real = link_target(&names.uri_of(&asked)).map(|uri| names.own_name(&uri));
        let decides = |real: &String| {
            rules.rule_for(&asked).is_none()
                || rules.rule_for(real).is_some_and(|rule| rule.kind == RuleKind::Deny)
        };
        Ok(real.filter(decides).unwrap_or(asked))
    }

    /// The listing that decides about `name`, if one does.
    fn newest(&self, name: &str, listings: &mut Listings) -> Result<Option<Arc<Newest>>, Failure> {
        let Decision::IfNewest(rule, keep) = self.rules.decide(name) else { return Ok(None) };
        if let Some(newest) = listings.get(&rule.id) {
            return Ok(Some(newest.clone()));
        }
        let newest = (self.list_table)(rule, keep).map_err(|cause| {
            let cause =
                format!("cannot list the partitions of {:?}: {cause}", rule.prefix.as_str());
            Failure::new(Code::OriginUnavailable, cause)
        })?;
        listings.insert(rule.id, newest.clone());
        Ok(Some(newest))
    }

    /// `None` unless every file was seen: a part of a tree is no fair sample of it.
    fn count(&self, top: &str, listings: &mut Listings) -> Option<Census> {
        let (deadline, mut census) = (Instant::now() + MAX_LISTING_TIME, Census::default());
        let mut pending = vec![(top.to_owned(), String::new())];
        while let Some((folder, after)) = pending.pop() {
            let (origin, path) = self.names.locate(&folder)?;
            let left = deadline.checked_duration_since(Instant::now())?;
            let list =
                async { tokio::time::timeout(left, origin.list(self.user, &path, &after)).await };
            let page = self.runtime.block_on(list).ok()?.ok()?;
            let last = page.entries.last().filter(|_| page.more);
            pending.extend(last.map(|last| (folder.clone(), last.name.clone())));
            for entry in page.entries {
                let name = format!("{}/{}", folder.trim_end_matches('/'), entry.name);
                if entry.kind == EntryKind::Directory {
                    pending.push((name, String::new()));
                } else {
                    let newest = self.newest(&name, listings).ok()?;
                    census.add(&name, self.rules.explain_file(&name, newest.as_deref()));
                }
            }
            if census.files() + pending.len() as u64 > MAX_FILES {
                return None;
            }
        }
        Some(census)
    }
}
