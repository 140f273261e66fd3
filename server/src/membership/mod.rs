//! This node's part in a cluster. Nodes share nothing: each works the ring out from the same list
//! of members that have its origins, tells it to clients, and serves whatever it is asked for.
//!
//! | Module | Job |
//! |---|---|
//! | `zookeeper`, `registry`, `static_list` | The two sources of members |
//! | `state` | The ring, and this node on it |
//! | `node_id` | The id that is kept with the volumes |
//! | `load` | The hot stripes that clients spread |
//! | `obstacles` | What `doctor` says of the cluster |
//! | `peers` | Calls to other nodes |

mod load;
mod node_id;
mod obstacles;
mod peers;
mod registry;
mod state;
mod static_list;
mod zookeeper;

pub(crate) use self::node_id::settle_node_id;
pub(crate) use self::obstacles::obstacles;
pub(crate) use self::peers::runs;
pub(crate) use self::state::Membership;
use crate::config::MemberSource;

/// Keeps the ring and the load up to date. Never returns.
pub(crate) async fn follow(membership: &Membership) {
    let under_the_same_origins = async || match &membership.source {
        MemberSource::ZooKeeper(location) => zookeeper::follow(membership, location).await,
        MemberSource::List(addresses) => static_list::follow(membership, addresses).await,
    };
    let members = async {
        let mut origins = membership.origins.subscribe();
        loop {
            tokio::select! {
                () = under_the_same_origins() => {}
                _ = origins.changed() => {}
            }
        }
    };
    tokio::join!(members, membership.meter.run());
}
