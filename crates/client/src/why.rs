//! The questions behind `ringcache why`. All are for admins.

use bytes::Bytes;
use ringcache_protocol::why::{Explanation, FEATURE_WHY, Probe, Versions};
use ringcache_protocol::{Code, Failure, List, Reply, Request};

use crate::{Client, Error, Result};

#[doc(hidden)]
impl Client {
    /// What one node has counted of the reads under a path.
    pub async fn why(&self, path: &str) -> Result<Explanation> {
        match self.call_why(Request::Why(self.session.target(path)?)).await? {
            Reply::Json(json) => serde_json::from_str(&json)
                .map_err(|error| Error::Protocol(format!("its answer is unreadable: {error}"))),
            _ => Err(Error::wrong_reply()),
        }
    }

    pub async fn list_versions(&self, path: &str, after: String) -> Result<Versions> {
        let list = List { target: self.session.target(path)?, after };
        match self.call_why(Request::ListVersions(list)).await? {
            Reply::Versions(versions) => Ok(versions),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// A bit for each part, the lowest first.
    pub async fn probe(&self, probe: Probe) -> Result<Bytes> {
        match self.call_why(Request::Probe(probe)).await? {
            Reply::Probed(bits) => Ok(bits),
            _ => Err(Error::wrong_reply()),
        }
    }

    async fn call_why(&self, request: Request) -> Result<Reply> {
        if self.server().features & FEATURE_WHY == 0 {
            let message = "the server does not count the causes of misses: upgrade it";
            return Err(Failure::new(Code::Unsupported, message).into());
        }
        self.call(request).await
    }
}
