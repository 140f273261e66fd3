//! Requests to every member of a cluster, and about one.

use std::sync::Arc;

use ringcache_protocol::cluster::{
    Drain, DrainAction, DrainProgress, FEATURE_CLUSTER, Member, Ring,
};
use ringcache_protocol::{Reply, Request};

use crate::{Client, Code, Error, Failure, Purged, Result};

impl Client {
    /// The ring that this client routes by. `None` with a single server.
    pub fn ring(&self) -> Option<Arc<Ring>> {
        self.cluster.as_ref().map(|cluster| cluster.ring())
    }

    /// Runs `work` with a client of each member alone, in the order of their ids. A member that is
    /// down or frozen gives an error. A single server counts as the only member.
    pub async fn on_each_node<T, F>(&self, work: impl Fn(Client) -> F) -> Vec<(Member, Result<T>)>
    where
        F: Future<Output = Result<T>>,
    {
        let Some(cluster) = &self.cluster else {
            let only = Member { id: self.server().node_id, up: true, ..Member::default() };
            return vec![(only, work(self.clone()).await)];
        };
        cluster.on_each(|link| work(self.on(link))).await
    }

    /// Drops a file or a tree from the cache, for good. In a cluster, every member does.
    pub async fn purge(&self, path: &str) -> Result<Purged> {
        if self.cluster.is_none() {
            return self.purge_here(path).await;
        }
        let all =
            all_of(self.on_each_node(|node| async move { node.purge_here(path).await }).await)?;
        let mut sum = Purged::default();
        for Purged { disk_bytes, memory_bytes, mut details } in all {
            sum.disk_bytes += disk_bytes;
            sum.memory_bytes += memory_bytes;
            sum.details.l2_objects += details.l2_objects;
            details.warnings.retain(|warning| !sum.details.warnings.contains(warning));
            sum.details.warnings.append(&mut details.warnings);
        }
        Ok(sum)
    }

    async fn purge_here(&self, path: &str) -> Result<Purged> {
        match self.call(Request::Purge(self.session.target(path)?)).await? {
            Reply::Purged(purged) => Ok(purged),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// How the server describes itself to its cluster.
    pub async fn member(&self) -> Result<Member> {
        match self.call_member(Request::GetMember).await? {
            Reply::Member(member) => Ok(member),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// Takes the server out of its cluster's ring, or puts it back. It returns at once.
    pub async fn drain(&self, action: DrainAction) -> Result<DrainProgress> {
        let drain = Drain { user: self.session.target("")?.user, action };
        match self.call_member(Request::Drain(drain)).await? {
            Reply::DrainProgress(progress) => Ok(progress),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// Never fails over, since the request is about this very server.
    async fn call_member(&self, request: Request) -> Result<Reply> {
        if self.server().features & FEATURE_CLUSTER == 0 {
            let message = "the server is in no cluster: it was started without --cluster";
            return Err(Failure::new(Code::Unsupported, message).into());
        }
        self.session.link.call(&request).await
    }
}

/// Every answer. If all members refuse, that is the error; otherwise it names those that failed.
fn all_of<T>(outcomes: Vec<(Member, Result<T>)>) -> Result<Vec<T>> {
    let (mut answers, mut failures, mut refusal) = (Vec::new(), Vec::new(), None);
    for (Member { id, address, .. }, outcome) in outcomes {
        match outcome {
            Ok(answer) => answers.push(answer),
            Err(error) => {
                failures.push(format!("{id} at {address}: {error}"));
                refusal = refusal.or(error.code().map(|_| error));
            }
        }
    }
    match refusal {
        _ if failures.is_empty() => Ok(answers),
        Some(refusal) if answers.is_empty() => Err(refusal),
        _ => Err(Error::Incomplete { done: answers.len(), failures }),
    }
}
