//! Reading from a cluster. A client has one of these only if its server is a member of one.

mod node;
mod route;
mod striped;
mod topology;

pub(crate) use self::striped::Striped;
pub(crate) use self::topology::Cluster;
