use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::{Label, Prefix};
use ringcache_policy::InputError;
use ringcache_policy::rules::{Document, Rule, RuleId, RuleKind, RuleSet};

use super::names::Names;
use super::quota::Quota;

/// A rule set, in this node's names.
pub(super) struct InForce {
    pub rules: RuleSet,
    /// The set as gzipped JSON.
    pub packed: Arc<[u8]>,
    /// The same, without what the advisor added.
    pub operators: Arc<[u8]>,
    pub quotas: HashMap<RuleId, Arc<Quota>>,
    pub shortest_ttl: Option<Duration>,
    pub pins: bool,
    /// Whether any rule calls for pages to be dropped.
    pub evicts: bool,
    /// A label has only a hash of the file's own name, and a rule may be for one file.
    by_label: HashMap<u64, RuleId>,
}

impl InForce {
    pub fn parse(text: impl Read + Send, names: &Names) -> Result<Self, InputError> {
        Self::new(&Document::parse(text)?, names)
    }

    pub fn built_in(json: &'static str, names: &Names) -> Self {
        Self::parse(json.as_bytes(), names).expect("a valid built-in rule set")
    }

    pub fn new(document: &Document, names: &Names) -> Result<Self, InputError> {
        let mut strays = (0, None);
        let rules = RuleSet::new(document, |prefix| {
            names.respell_prefix(prefix).unwrap_or_else(|()| {
                strays = (strays.0 + 1, Some(prefix.clone()));
                None
            })
        })?;
        if let (count, Some(example)) = strays {
            tracing::warn!("{count} of the rules are under none of the origins, such as {example}");
        }
        let all = || rules.rules().iter();
        let own_quota = |rule: &Rule| {
            let quota = rule.quota.filter(|quota| quota.owner == rule.id)?;
            Some((rule.id, Arc::new(Quota::new(quota.bytes))))
        };
        let may_be_file = all().filter(|rule| !matches!(rule.kind, RuleKind::Table { .. }));
        let hash = |rule: &Rule| Prefix::new(&names.uri_of(rule.prefix.as_str())).path_hash();
        let packed: Arc<[u8]> = document.pack().into();
        Ok(Self {
            operators: packed.clone(),
            packed,
            quotas: all().filter_map(own_quota).collect(),
            shortest_ttl: all().filter_map(|rule| rule.ttl).min(),
            pins: all().any(|rule| rule.pin),
            evicts: all().any(|rule| rule.kind != RuleKind::Allow || rule.ttl.is_some()),
            by_label: may_be_file.map(|rule| (hash(rule), rule.id)).collect(),
            rules,
        })
    }

    /// The rule that names this very file.
    pub fn rule_of_file(&self, label: &Label) -> Option<&Rule> {
        self.by_label.get(&label.path_hash()).map(|id| self.rules.rule(*id))
    }

    pub fn is_pinned(&self, label: &Label, names: &Names) -> bool {
        let of_folder = || self.rules.rule_for(names.name_of(label.folder().path()));
        self.rule_of_file(label).or_else(of_folder).is_some_and(|rule| rule.pin)
    }
}
