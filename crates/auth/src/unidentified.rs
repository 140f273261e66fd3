//! Readers that could not show who they are. Their clients go to the origin without a word, so
//! the status names them.

use std::collections::VecDeque;

use parking_lot::Mutex;
use ringcache_protocol::status::{Unidentified, UnidentifiedUser};

const MAX_USERS: usize = 100;
const MAX_TEXT_BYTES: usize = 512;

/// The latest first.
#[derive(Default)]
pub(crate) struct UnidentifiedUsers(Mutex<(u64, VecDeque<UnidentifiedUser>)>);

impl UnidentifiedUsers {
    pub fn add(&self, user: &str, reason: &str) {
        let [user, reason] = [user, reason].map(|it| &it[..it.floor_char_boundary(MAX_TEXT_BYTES)]);
        let (refusals, users) = &mut *self.0.lock();
        let known = users.iter().position(|it| it.user == user).and_then(|at| users.remove(at));
        *refusals += 1;
        users.truncate(MAX_USERS - 1);
        users.push_front(UnidentifiedUser {
            user: user.into(),
            reason: reason.into(),
            refusals: known.map_or(0, |it| it.refusals) + 1,
        });
    }

    pub fn status(&self) -> Unidentified {
        let (refusals, users) = self.0.lock().clone();
        Unidentified { refusals, users: users.into() }
    }
}
