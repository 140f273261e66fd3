//! Loads a rule set from a file, standard input or ZooKeeper.

use std::io::{self, Read};

use anyhow::{Context, Result};
use ringcache_auth::ZookeeperArgs;
use ringcache_rules::rules::{Document, MAX_RULES_BYTES, RuleSet};
use ringcache_server::RulesSource;

use crate::connect::runtime;
use crate::output::warn;

/// A rule set that has been found good.
pub struct Loaded {
    pub text: Vec<u8>,
    pub document: Document,
    pub rules: RuleSet,
}

pub fn load(source: &RulesSource, zookeeper: &ZookeeperArgs) -> Result<Loaded> {
    let source = source.clone().with_credentials(&zookeeper.credentials());
    let load = || {
        let mut text = Vec::new();
        if source == RulesSource::File("-".into()) {
            io::stdin().take(MAX_RULES_BYTES as u64 + 1).read_to_end(&mut text)?;
        } else {
            text = runtime()?.block_on(source.read()).map_err(anyhow::Error::msg)?;
        }
        let document = Document::parse(&text[..])?;
        anyhow::Ok(Loaded { rules: RuleSet::new(&document, |_| None)?, text, document })
    };
    load().with_context(|| source.to_string())
}

/// Of a rule's table or prefix. It is no error, since the table may be yet to come.
pub fn warn_missing(subject: &str) {
    warn(&format!("{subject} does not exist"));
}
