//! This host's users and groups. The answers are remembered, since they may come from a network.

use std::time::Duration;

use nix::unistd::{Group, User};

use crate::ttl_cache::TtlCache;

const NOBODY: u32 = 65_534;
const TTL: Duration = Duration::from_secs(60);

pub struct Accounts {
    names: TtlCache<u32, String>,
    users: TtlCache<String, u32>,
    groups: TtlCache<String, u32>,
}

impl Accounts {
    pub fn new() -> Self {
        let [users, groups] = [(); 2].map(|()| TtlCache::new(TTL));
        Self { names: TtlCache::new(TTL), users, groups }
    }

    /// A user without an account goes by their number.
    pub fn name_of(&self, uid: u32) -> String {
        self.names.get_or(&uid, || ringcache_auth::user_name(uid).unwrap_or(uid.to_string()))
    }

    /// The ids of an owner and a group, which a directory origin gives as numbers already.
    pub fn ids_of(&self, owner: &String, group: &String) -> (u32, u32) {
        let uid = || Some(User::from_name(owner).ok()??.uid.as_raw());
        let gid = || Some(Group::from_name(group).ok()??.gid.as_raw());
        (
            self.users.get_or(owner, || owner.parse().ok().or_else(uid).unwrap_or(NOBODY)),
            self.groups.get_or(group, || group.parse().ok().or_else(gid).unwrap_or(NOBODY)),
        )
    }
}
