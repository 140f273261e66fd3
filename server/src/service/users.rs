use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_engine::{Store, UserShare};
use ringcache_protocol::{Code, Failure};

use crate::metrics::PerCore;

const MAX_NAME_BYTES: usize = 256;
/// Below this many, users with nothing open are remembered too.
const REMEMBERED: usize = 1024;
/// Each core finds so many again without the others.
const REMEMBERED_BY_A_CORE: usize = 64;

pub(super) struct User {
    pub name: String,
    /// Shared by all of the user's connections, so that opening more earns no more of a disk.
    pub share: Arc<UserShare>,
}

pub(super) struct Users {
    by_name: Mutex<HashMap<String, Arc<UserShare>>>,
    recent: PerCore<Mutex<HashMap<String, Arc<User>>>>,
    store: Arc<Store>,
}

impl Users {
    pub fn new(store: Arc<Store>) -> Self {
        Self { by_name: Mutex::default(), recent: PerCore::default(), store }
    }

    pub fn get(&self, name: &str) -> Result<Arc<User>, Failure> {
        if name.len() > MAX_NAME_BYTES {
            let message = format!("the user name is longer than {MAX_NAME_BYTES} bytes");
            return Err(Failure::new(Code::LimitExceeded, message));
        }
        // An origin's client would take an empty name to mean the server's own.
        if name.trim().is_empty() {
            return Err(Failure::new(Code::PermissionDenied, "the request names no user"));
        }
        let mut recent = self.recent.local().lock();
        if let Some(user) = recent.get(name) {
            return Ok(user.clone());
        }
        if recent.len() == REMEMBERED_BY_A_CORE {
            recent.clear();
        }
        let user = Arc::new(User { name: name.into(), share: self.share_of(name) });
        recent.insert(name.into(), user.clone());
        Ok(user)
    }

    fn share_of(&self, name: &str) -> Arc<UserShare> {
        let mut shares = self.by_name.lock();
        if let Some(share) = shares.get(name) {
            return share.clone();
        }
        if shares.len() >= REMEMBERED && shares.len() == shares.capacity() {
            shares.retain(|_, share| Arc::strong_count(share) > 1);
            let in_use = shares.len();
            shares.reserve(in_use);
        }
        shares.entry(name.into()).or_insert_with(|| self.store.user_share()).clone()
    }
}
