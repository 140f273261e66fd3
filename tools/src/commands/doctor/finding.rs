//! What one check found.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// There was nothing to check.
    Skipped,
    /// A node would serve, but worse than it could.
    Warning,
    /// A node would not start, or not do its job.
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub detail: String,
    pub fix: Option<String>,
}

/// The name of a check, which makes its findings.
#[derive(Clone, Copy)]
pub struct Check(pub &'static str);

impl Check {
    pub fn ok(self, detail: impl ToString) -> Finding {
        Finding { check: self.0, verdict: Verdict::Ok, detail: detail.to_string(), fix: None }
    }

    pub fn skip(self, detail: &str) -> Finding {
        Finding { verdict: Verdict::Skipped, ..self.ok(detail) }
    }

    pub fn warn(self, detail: impl ToString, fix: impl ToString) -> Finding {
        Finding { verdict: Verdict::Warning, fix: Some(fix.to_string()), ..self.ok(detail) }
    }

    pub fn fail(self, detail: impl ToString, fix: impl ToString) -> Finding {
        Finding { verdict: Verdict::Failed, ..self.warn(detail, fix) }
    }
}
