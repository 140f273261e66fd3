//! What a caller may be told. HDFS checks each call as its user; everything else is checked here.

use std::collections::BTreeSet;
use std::sync::Arc;

use ringcache_auth::{Authenticator, Caller, OriginAuth};
use ringcache_engine::Store;
use ringcache_origin::OriginPath;
use ringcache_protocol::{Code, Failure, Open, Target};

use super::grants::Coverage;
use super::users::{User, Users};
use crate::upstream::{Origins, Upstream, auth_of};

const GUEST: &str = "(presigned)";

pub(crate) struct Authorizer {
    pub authenticator: Arc<Authenticator>,
    origins: Arc<Origins>,
    users: Users,
}

/// A path that a caller may ask the origin about, as this user.
pub(crate) struct Authorized {
    pub(super) user: Arc<User>,
    pub(super) upstream: Arc<Upstream>,
    pub(super) path: OriginPath,
    /// Set if the path is only on the way to the user's grants: the entries that lead to them.
    pub(super) visible: Option<BTreeSet<String>>,
}

impl Authorizer {
    pub fn new(
        authenticator: Arc<Authenticator>,
        origins: Arc<Origins>,
        store: Arc<Store>,
    ) -> Self {
        Self { authenticator, origins, users: Users::new(store) }
    }

    pub fn authorize(&self, caller: &Caller, target: &Target) -> Result<Authorized, Failure> {
        let user = self.users.get(&target.user)?;
        let (upstream, path) = self.origins.resolve(&target.path)?;
        let auth = auth_of(&*upstream.origin);
        self.authenticator.may_read(caller, &user.name, auth)?;
        let checks_users = auth != OriginAuth::ServerOnly;
        let Some(grants) = (!checks_users).then(|| self.authenticator.grants(&user.name)).flatten()
        else {
            return Ok(Authorized { user, upstream, path, visible: None });
        };
        // Nodes may share a credentials file and not their origins.
        let granted = grants.iter().filter_map(|prefix| self.origins.resolve(prefix).ok());
        let granted = granted.map(|(upstream, prefix)| upstream.uri_of(&prefix));
        match Coverage::of(&upstream.uri_of(&path), granted) {
            Coverage::Inside => Ok(Authorized { user, upstream, path, visible: None }),
            Coverage::Above(names) => Ok(Authorized { user, upstream, path, visible: Some(names) }),
            Coverage::Outside => Err(not_granted(target)),
        }
    }

    /// For an open that the bucket is to judge. Until it has, the caller may be told nothing.
    pub fn defer_to_bucket(&self, caller: &Caller, request: &Open) -> Result<Authorized, Failure> {
        // A bucket may let in unsigned requests by where they come from.
        if !request.presigned.0.contains('?') && !self.authenticator.is_surely_local(caller) {
            let message =
                "a request with no signature is taken only from a known user of the server's host";
            return Err(Failure::new(Code::PermissionDenied, message));
        }
        // An unproven name must not earn another share of the disks, or take someone's.
        let names = [&*request.target.user, caller.user()];
        let name = names.into_iter().find(|it| !it.is_empty() && caller.act_as(it).is_ok());
        let user = self.users.get(name.unwrap_or(GUEST))?;
        let (upstream, path) = self.origins.resolve(&request.target.path)?;
        Ok(Authorized { user, upstream, path, visible: None })
    }

    /// Whether it is believed about a read that it made without the node. A bucket's readers prove
    /// nothing to the node until they open a file, so their names are taken on trust.
    pub fn may_report(&self, caller: &Caller, target: &Target) -> bool {
        let origin = self.origins.resolve(&target.path).map(|(upstream, _)| upstream);
        match origin.is_ok_and(|it| it.origin.takes_presigned()) {
            true => caller.may_report(),
            false => self.authorize(caller, target).is_ok(),
        }
    }

    /// Stats and listings are too many to record, unless they are refused.
    pub fn record_denial(&self, caller: &Caller, action: &str, target: &Target, failure: &Failure) {
        if failure.code == Code::PermissionDenied {
            self.authenticator.record(caller, action, Some(target), Some(failure));
        }
    }
}

pub(super) fn not_granted(Target { user, path }: &Target) -> Failure {
    let message = format!("no [[grant]] in the server's credentials lets {user:?} read {path:?}");
    Failure::new(Code::PermissionDenied, message)
}
