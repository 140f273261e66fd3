//! Questions about the server's rules. The answers are JSON, as `docs/rules.md` describes.

use ringcache_protocol::{Advise, Code, FEATURE_RULES, Failure, Reply, Request};

use crate::{Client, Error, Result};

impl Client {
    /// The rule set that is active.
    pub async fn rules_json(&self) -> Result<String> {
        self.ask(Request::GetRules).await
    }

    /// Whether the path would be cached, and why.
    pub async fn explain_json(&self, path: &str) -> Result<String> {
        self.ask(Request::Explain(self.session.target(path)?)).await
    }

    /// What to cache in this many bytes, or else in the server's own capacity.
    pub async fn advice_json(&self, capacity_bytes: Option<u64>) -> Result<String> {
        self.ask(Request::Advise(Advise { capacity_bytes: capacity_bytes.unwrap_or(0) })).await
    }

    /// Has the server read its configuration file again.
    pub async fn reload_json(&self) -> Result<String> {
        self.ask(Request::Reload).await
    }

    async fn ask(&self, request: Request) -> Result<String> {
        if self.server().features & FEATURE_RULES == 0 {
            return Err(
                Failure::new(Code::Unsupported, "the server has no rules: upgrade it").into()
            );
        }
        match self.call(request).await? {
            Reply::Json(json) => Ok(json),
            _ => Err(Error::wrong_reply()),
        }
    }
}
