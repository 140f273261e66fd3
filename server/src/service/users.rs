use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use ringcache_engine::{Store, UserShare};
use ringcache_protocol::{Code, Failure};

const MAX_NAME_BYTES: usize = 256;
/// Below this many, users with nothing open are remembered too.
const REMEMBERED: usize = 1024;

pub(super) struct User {
    pub name: String,
    /// Shared by all of the user's connections, so that opening more earns no more of a disk.
    pub share: Arc<UserShare>,
}

pub(super) struct Users {
    by_name: Mutex<HashMap<String, Arc<User>>>,
    store: Arc<Store>,
}

impl Users {
    pub fn new(store: Arc<Store>) -> Self {
        Self { by_name: Mutex::default(), store }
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
        let mut users = self.by_name.lock();
        if let Some(user) = users.get(name) {
            return Ok(user.clone());
        }
        if users.len() >= REMEMBERED && users.len() == users.capacity() {
            users.retain(|_, user| Arc::strong_count(user) > 1);
            let in_use = users.len();
            users.reserve(in_use);
        }
        let user = Arc::new(User { name: name.into(), share: self.store.user_share() });
        users.insert(name.into(), user.clone());
        Ok(user)
    }
}
