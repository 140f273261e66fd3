//! The rules of `docs/rules.md`: a [`Document`] is what people write, a [`RuleSet`] what judges.

mod document;
mod explain;
mod keys;
mod parse;
mod plain;
mod prefix;
mod set;

pub use document::{Allow, Database, Document, Limits, Mode, Table};
pub use explain::{Census, Explanation};
pub use parse::MAX_RULES_BYTES;
pub use plain::PlainRules;
pub use prefix::{Prefix, ancestors, below};
pub use set::{DEFAULT_WAREHOUSE, Decision, MAX_RULES, Quota, Rule, RuleId, RuleKind, RuleSet};
