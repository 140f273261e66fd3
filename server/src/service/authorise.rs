//! What a caller may be told. HDFS judges each question as its user; everything else is judged here.

use std::collections::BTreeSet;
use std::sync::Arc;

use ringcache_auth::{Caller, OriginAuth};
use ringcache_origin::{Listing, OriginPath};
use ringcache_protocol::status::{Credentials, Rules, Status};
use ringcache_protocol::{Code, Failure, Reply, Request, Target};

use super::{IntoFailure, Service, Upstream, User};
use crate::access::{Reach, auth_of};

const LISTING_ENTRIES: usize = 1000;

/// A path that a caller may put a question about, as this user.
pub(super) struct Cleared {
    pub user: Arc<User>,
    pub upstream: Arc<Upstream>,
    pub path: OriginPath,
    /// Set if the path is only on the way to the user's grants: the entries that lead to them.
    pub ways: Option<BTreeSet<String>>,
}

impl Service {
    pub(super) fn clear(&self, caller: &Caller, target: &Target) -> Result<Cleared, Failure> {
        let user = self.users.get(&target.user, &self.store)?;
        let (upstream, path) = self.origins.resolve(&target.path)?;
        let auth = auth_of(&*upstream.origin);
        self.authenticator.may_read(caller, &user.name, auth)?;
        let checks_users = auth != OriginAuth::ServerOnly;
        let Some(grants) = (!checks_users).then(|| self.authenticator.grants(&user.name)).flatten()
        else {
            return Ok(Cleared { user, upstream, path, ways: None });
        };
        // Nodes may share a credentials file and not their origins.
        let granted = grants.iter().filter_map(|prefix| self.origins.resolve(prefix).ok());
        let granted = granted.map(|(upstream, prefix)| upstream.uri_of(&prefix));
        match Reach::of(&upstream.uri_of(&path), granted) {
            Reach::Inside => Ok(Cleared { user, upstream, path, ways: None }),
            Reach::Above(ways) => Ok(Cleared { user, upstream, path, ways: Some(ways) }),
            Reach::Outside => Err(not_granted(target)),
        }
    }

    pub fn first_origin_auth(&self) -> OriginAuth {
        let first = self.origins.resolve("/");
        first.map_or(OriginAuth::ServerOnly, |(first, _)| auth_of(&*first.origin))
    }

    /// Lists a directory as if it held only `ways`.
    pub(super) async fn list_ways(
        &self,
        Cleared { user, upstream, path, .. }: &Cleared,
        ways: &BTreeSet<String>,
        after: &str,
    ) -> Result<Listing, Failure> {
        let mut entries = Vec::new();
        for name in ways.iter().filter(|name| name.as_str() > after) {
            if entries.len() == LISTING_ENTRIES {
                return Ok(Listing { entries, more: true });
            }
            let way = OriginPath::parse(&format!("{path}/{name}"));
            let way = way.map_err(IntoFailure::into_failure)?;
            match self.status_of(upstream, way, user.name.clone()).await {
                Err(failure) if failure.code == Code::NotFound => {}
                found => entries.push(found?),
            }
        }
        Ok(Listing { entries, more: false })
    }

    /// Stats and listings are too many to record, unless they are refused.
    pub(super) fn record_denial(
        &self,
        caller: &Caller,
        action: &str,
        target: &Target,
        failure: &Failure,
    ) {
        if failure.code == Code::PermissionDenied {
            self.authenticator.record(caller, action, Some(target), Some(failure));
        }
    }

    /// Only an admin sees the names of tables, and the rules' prefixes and source.
    pub fn status_for(&self, caller: &Caller) -> Status {
        without_names_unless_admin(caller, self.status())
    }

    /// The requests behind the rules feature.
    pub async fn answer_about_rules(
        self: Arc<Self>,
        caller: Caller,
        mut request: Request,
    ) -> Result<Reply, Failure> {
        match &mut request {
            Request::GetPrefixes(_) => {}
            Request::Bypassed(reads) => reads.retain(|it| self.clear(&caller, &it.target).is_ok()),
            Request::Explain(target) => {
                self.authenticator.require_admin_for(&caller, "explain", Some(target))?;
                caller.act_as(&target.user)?;
            }
            Request::Advise(_) => self.authenticator.require_admin(&caller, "advise")?,
            _ => self.authenticator.require_admin(&caller, "rules")?,
        }
        let mut reply = self.policy.clone().answer(request).await?;
        if let Reply::Prefixes(prefixes) = &mut reply
            && !caller.sees_all_names()
        {
            // With none, a client asks about each file, which gives the same result.
            (prefixes.allow, prefixes.deny) = (Vec::new(), Vec::new());
        }
        Ok(reply)
    }
}

pub(super) fn not_granted(Target { user, path }: &Target) -> Failure {
    let message = format!("no [[grant]] in the server's credentials lets {user:?} read {path:?}");
    Failure::new(Code::PermissionDenied, message)
}

pub(crate) fn without_names_unless_admin(caller: &Caller, status: Status) -> Status {
    if caller.is_admin() {
        return status;
    }
    let problem = status.rules.problem.map(|_| "an admin can see why".into());
    let rules = Rules { source: None, problem, quotas: Vec::new(), ..status.rules };
    let credentials = status.credentials.map(|file| Credentials {
        problem: file.problem.map(|_| "the server's log says why".into()),
        ..file
    });
    Status { rules, credentials, tables: Vec::new(), ..status }
}
