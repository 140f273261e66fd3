//! What lies behind the cache: the origins, and the L2 bucket. The kinds of origin themselves are
//! in `ringcache_origin`.

pub(crate) mod l2;
mod limits;
mod origins;
mod walk;

pub(crate) use self::origins::{Edition, Origins, Upstream, auth_of, describe};
pub(crate) use self::walk::{Found, Walk};
