//! A nameservice's edit log, read through its NameNodes.

use std::sync::Arc;

use async_trait::async_trait;

use super::HdfsOrigin;
use super::retry::Failure;
use super::rpc::inotify::{GetCurrentEditLogTxid, GetEditsFromTxid, GetStoragePolicies};
use super::rpc::{Call, NOT_ACTIVE};
use crate::uri::Uri;
use crate::{EditLog, Edits, Error, ErrorKind, Options, Origin, OriginPath};

struct HdfsEditLog {
    origin: HdfsOrigin,
    file_system: String,
    user: String,
}

/// The edit log behind an `hdfs://` origin, as `user` reads it, or with Kerberos as the
/// principal does. Sends nothing.
pub fn edit_log(uri: &str, user: &str, options: &Options) -> Result<Arc<dyn EditLog>, Error> {
    let refuse = |cause: &str| Error::misconfigured(format!("origin {uri}: {cause}"));
    let parts = Uri::split(uri).filter(|parts| parts.scheme == "hdfs");
    let parts = parts.ok_or_else(|| refuse("only hdfs:// origins have an edit log"))?;
    let origin = HdfsOrigin::new(&parts, options).map_err(|error| refuse(&error.message))?;
    let file_system = format!("hdfs://{}", origin.cluster.authority);
    Ok(Arc::new(HdfsEditLog { origin, file_system, user: user.into() }))
}

impl HdfsEditLog {
    async fn call<C: Call>(&self, name_node: usize, call: C) -> Result<C::Reply, Failure> {
        self.origin.shared.metadata.name_nodes.call_one(name_node, &self.user, &call).await
    }

    async fn synced(&self, name_node: usize) -> Result<Option<u64>, Failure> {
        // While it becomes active, a NameNode already answers edit-log calls, with what it synced
        // in its last term. It holds the namespace's lock until that is over.
        self.call(name_node, GetStoragePolicies {}).await?;
        if self.call(name_node, GetCurrentEditLogTxid {}).await?.txid < 0 {
            return Ok(None);
        }
        // That id may stay unsynced, and so unreadable, for long. Past the end, nothing is read.
        let reply = self.call(name_node, GetEditsFromTxid { txid: i64::MAX }).await?;
        Ok(Some(reply.list.synced()).filter(|&synced| synced > 0))
    }

    fn explain(&self, name_node: usize, failure: Failure) -> Error {
        let (Self { file_system, user, .. }, cause) = (self, failure.cause);
        let who =
            if self.uses_kerberos() { "the principal".into() } else { format!("user {user:?}") };
        let message = match failure.kind {
            ErrorKind::PermissionDenied => format!(
                "reading the edit log of {file_system} needs HDFS superuser rights, and {who} \
                 has none: run as the NameNode's user or as a member of \
                 dfs.permissions.superusergroup ({cause})"
            ),
            _ => format!("NameNode {}: {cause}", self.name_nodes()[name_node]),
        };
        Error::new(failure.kind, message)
    }
}

#[async_trait]
impl EditLog for HdfsEditLog {
    fn file_system(&self) -> &str {
        &self.file_system
    }

    fn root(&self) -> &OriginPath {
        &self.origin.root
    }

    fn locate(&self, uri: &str) -> Option<Result<OriginPath, Error>> {
        self.origin.locate(uri)
    }

    fn uses_kerberos(&self) -> bool {
        self.origin.uses_kerberos()
    }

    fn name_nodes(&self) -> &[String] {
        self.origin.shared.metadata.name_nodes.addresses()
    }

    async fn head(&self, name_node: usize) -> Result<Option<u64>, Error> {
        match self.synced(name_node).await {
            Err(failure) if failure.cause == NOT_ACTIVE => Ok(None),
            head => head.map_err(|failure| self.explain(name_node, failure)),
        }
    }

    async fn read(&self, name_node: usize, after: u64) -> Result<Result<Edits, String>, Error> {
        let txid = after.saturating_add(1).try_into().unwrap_or(i64::MAX);
        let reply = self.call(name_node, GetEditsFromTxid { txid }).await;
        Ok(reply.map_err(|failure| self.explain(name_node, failure))?.list.after(after))
    }
}
