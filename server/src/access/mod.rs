//! What only a cache node needs of access control. Proofs and TLS are `ringcache_auth`'s.
//!
//! | Module | Job |
//! |---|---|
//! | `grants` | What a user may see of an origin that checks nobody |
//! | `visitor` | Who sent an HTTP request |

mod grants;
mod visitor;

use ringcache_auth::{AccessArgs, Authenticator, OriginAuth};
use ringcache_client::Credentials;
use ringcache_origin::Origin;

pub(crate) use self::grants::Reach;
pub(crate) use self::visitor::{Visitor, login};
use crate::Error;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AccessSettings {
    /// What this node demands of its callers.
    pub callers: AccessArgs,
    /// What it shows to tailers, other nodes and ZooKeeper.
    pub own: Credentials,
}

impl AccessSettings {
    /// What each configured file holds, or what is wrong with it.
    pub fn check(&self) -> Vec<Result<String, String>> {
        let own = (self.own != Credentials::default())
            .then(|| self.own.check().map(|()| "this node's own credentials can be read".into()));
        self.callers.check().into_iter().chain(own).collect()
    }

    pub(crate) fn open_gate(
        &self,
        origins: &[std::sync::Arc<dyn Origin>],
    ) -> Result<Authenticator, Error> {
        for origin in origins.iter().filter(|origin| origin.uses_kerberos()) {
            self.callers.may_front_kerberos(origin.uri()).map_err(Error::Usage)?;
        }
        self.own.check().map_err(Error::Usage)?;
        let auth: Vec<_> = origins.iter().map(|origin| auth_of(&**origin)).collect();
        let authenticator = Authenticator::open(&self.callers, &auth).map_err(Error::Usage)?;
        if authenticator.authenticates() {
            origins.iter().for_each(|origin| origin.refuse_links());
        }
        Ok(authenticator)
    }
}

pub(crate) fn auth_of(origin: &dyn Origin) -> OriginAuth {
    OriginAuth::of(origin.uri(), origin.uses_kerberos())
}
