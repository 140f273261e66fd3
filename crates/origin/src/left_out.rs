//! Entries that an origin holds and a listing cannot. Each costs only itself, and is reported.

use std::fmt::{Debug, Display};

/// For one page of a listing. A further report says that there are more.
pub(crate) const MAX_REPORTS: usize = 100;

pub(crate) struct LeftOut {
    directory: String,
    /// For [`Listing::left_out`](crate::Listing::left_out).
    pub reports: Vec<String>,
}

impl LeftOut {
    pub fn of(directory: String) -> Self {
        Self { directory, reports: Vec::new() }
    }

    pub fn add(&mut self, name: impl Debug, cause: impl Display) {
        let report = match self.reports.len() {
            ..MAX_REPORTS => format!("{name:?} is left out: {cause}"),
            MAX_REPORTS => "more entries are left out".into(),
            _ => return,
        };
        tracing::warn!("{:?}: {report}", self.directory);
        self.reports.push(report);
    }
}
