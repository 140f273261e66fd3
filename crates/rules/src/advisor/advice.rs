use serde::{Deserialize, Serialize};

use crate::demand::PartitionKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub capacity_bytes: u64,
    /// Of all bytes read, had the advice been followed. Every first read counts as a miss.
    pub predicted_hit_rate: f64,
    /// The chosen tables, best first, and then the others, most read first.
    pub tables: Vec<TableAdvice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableAdvice {
    pub location: String,
    pub verdict: Verdict,
    /// `None` means the whole table.
    pub partitions: Option<u32>,
    /// Set when only a part of what is worth caching fits.
    pub quota_bytes: Option<u64>,
    pub cached_bytes: u64,
    pub read_bytes: u64,
    pub predicted_hit_bytes: u64,
    /// Changes as a share of changes and reads together. The table's worth is marked down by it.
    pub change_share: f64,
    pub queries: Option<u64>,
    #[serde(skip)]
    pub(super) recount: Option<(PartitionKey, Box<str>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Cache,
    NoRoom,
    NotReread,
    Denied,
    FewQueries,
    FewReads,
    /// Its path cannot be written in a rule.
    Unnameable,
}

impl Verdict {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Cache => "cache",
            Self::NoRoom => "no room",
            Self::NotReread => "not read again",
            Self::Denied => "denied",
            Self::FewQueries => "few queries",
            Self::FewReads => "few reads",
            Self::Unnameable => "no rule can name it",
        }
    }
}

impl Advice {
    pub fn chosen(&self) -> impl Iterator<Item = &TableAdvice> {
        self.tables.iter().filter(|table| table.verdict == Verdict::Cache)
    }
}
