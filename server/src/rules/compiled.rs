use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::Label;
use ringcache_origin::Origin;
use ringcache_rules::InputError;
use ringcache_rules::rules::{Document, Prefix, Rule, RuleId, RuleKind, RuleSet, below};

use super::names::{Names, split};
use super::quota::Quota;

/// A rule set, in this node's names.
pub(crate) struct CompiledRules {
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
    pub local: LocalLimits,
    /// What each rule for a local directory was taken to mean, which goes by its symbolic links.
    local_spellings: Vec<(Prefix, Vec<Prefix>)>,
    /// A label has only a hash of the file's own name, and a rule may be for one file.
    by_label: HashMap<u64, RuleId>,
}

/// The limits that are set anywhere in a local directory.
pub(crate) struct LocalLimits {
    pub denies: bool,
    pub quotas: usize,
    /// The shortest.
    pub ttl: Option<Duration>,
}

impl CompiledRules {
    pub fn parse(text: impl Read + Send, names: &Names) -> Result<Self, InputError> {
        Self::new(&Document::parse(text)?, names)
    }

    pub fn built_in(json: &'static str, names: &Names) -> Self {
        Self::parse(json.as_bytes(), names).expect("a valid built-in rule set")
    }

    pub fn new(document: &Document, names: &Names) -> Result<Self, InputError> {
        document.deny.iter().try_for_each(|deny| check_deny(deny, document, names))?;
        let (mut strays, mut local_spellings) = ((0, None), Vec::new());
        let rules = RuleSet::under_root(document, &names.root(), |prefix| {
            let spellings = names.spellings(prefix);
            if !is_served(&spellings, names) && !is_elsewhere(prefix, document) {
                strays = (strays.0 + 1, Some(prefix.clone()));
            }
            if spellings.iter().any(|name| names.is_local(name.as_str())) {
                local_spellings.push((prefix.clone(), spellings.clone()));
            }
            spellings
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
        let hash = |rule: &Rule| {
            ringcache_engine::Prefix::new(&names.label_uri(rule.prefix.as_str())).path_hash()
        };
        let local = || {
            all().filter(|rule| {
                let name = rule.prefix.as_str();
                names.is_local(name) && (name.starts_with('/') || names.reaches(name))
            })
        };
        let packed: Arc<[u8]> = document.pack().into();
        Ok(Self {
            operators: packed.clone(),
            packed,
            quotas: all().filter_map(own_quota).collect(),
            shortest_ttl: all().filter_map(|rule| rule.ttl).min(),
            pins: all().any(|rule| rule.pin),
            evicts: all().any(|rule| rule.kind != RuleKind::Allow || rule.ttl.is_some()),
            local: LocalLimits {
                denies: local().any(|rule| rule.kind == RuleKind::Deny),
                quotas: local().filter_map(own_quota).count(),
                ttl: local().filter_map(|rule| rule.ttl).min(),
            },
            local_spellings,
            by_label: may_be_file.map(|rule| (hash(rule), rule.id)).collect(),
            rules,
        })
    }

    /// The rule that names this very file.
    pub fn rule_of_file(&self, label: &Label) -> Option<&Rule> {
        self.by_label.get(&label.path_hash()).map(|id| self.rules.rule(*id))
    }

    pub fn rule_of_label(&self, label: &Label, names: &Names) -> Option<&Rule> {
        let of_folder = || self.rules.rule_for(&names.of_folder(label.folder().path()).0);
        self.rule_of_file(label).or_else(of_folder)
    }

    pub fn is_pinned(&self, label: &Label, names: &Names) -> bool {
        self.rule_of_label(label, names).is_some_and(|rule| rule.pin)
    }

    /// Whether a symbolic link in some rule's path was made, changed or removed. Blocks.
    pub fn links_have_changed(&self, names: &Names) -> bool {
        self.local_spellings.iter().any(|(prefix, then)| names.spellings(prefix) != *then)
    }
}

fn is_served(spellings: &[Prefix], names: &Names) -> bool {
    spellings.iter().map(Prefix::as_str).any(|name| name.starts_with('/') || names.reaches(name))
}

fn is_elsewhere(prefix: &Prefix, document: &Document) -> bool {
    document.other_origins.iter().any(|(it, _)| below(it.as_str(), prefix.as_str()).is_some())
}

/// A deny that is mistyped would let what it is meant for be cached, with no sign of it.
fn check_deny(
    (prefix, line): &(Prefix, u32),
    document: &Document,
    names: &Names,
) -> Result<(), InputError> {
    let uri = names.uri_of(prefix.as_str());
    let (file_system, path) = split(&uri);
    let cause = if file_system.starts_with("hdfs:") && below("/.reserved", path).is_some() {
        "/.reserved is not served; write the file's own path".to_owned()
    } else if is_served(&names.spellings(prefix), names) || is_elsewhere(prefix, document) {
        return Ok(());
    } else {
        let origins: Vec<_> = names.origins().iter().map(|it| it.uri().to_owned()).collect();
        format!(
            "it is under none of the origins {origins:?}. Write a path under the first, or a URI \
             that starts as one of them does. If it is for other nodes that share these rules, \
             add \"otherOrigins\": [{:?}]",
            if file_system == "file://" { prefix.as_str() } else { file_system }
        )
    };
    let cause = format!("deny {prefix} can match nothing: {cause}");
    Err(InputError::Invalid { line: (*line).into(), cause })
}

/// The rules as a node with these origins would have them, or why it would refuse them. Blocks.
pub fn check_rules(
    document: &Document,
    origins: Vec<Arc<dyn Origin>>,
) -> Result<RuleSet, InputError> {
    Ok(CompiledRules::new(document, &Names::new(origins))?.rules)
}
