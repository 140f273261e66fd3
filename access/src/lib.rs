//! Who may connect, and as whom. Servers and tailers share it; `docs/security.md` has the model.
//!
//! | Module | Job |
//! |---|---|
//! | `args` | The flags, and the defaults that are refused as unsafe |
//! | `gate`, `caller` | Turning a proof into a [`Caller`]; what a caller may do |
//! | `local` | What callers get where there is no credentials file |
//! | `lobby` | The room and the time that connections get before they are known |
//! | `roster`, `entry`, `issue`, `revoke`, `file` | The credentials file: reading it, and changing it |
//! | `tls` | The listening side of TLS |
//! | `reloaded` | Files that take effect without a restart |
//! | `audit` | The record of opens and denials |

mod args;
mod audit;
mod caller;
mod entry;
mod file;
mod gate;
mod issue;
mod lobby;
mod local;
mod reloaded;
mod revoke;
mod roster;
mod tls;

pub use args::{AccessArgs, CredentialArgs, ZookeeperArgs};
pub use caller::{Caller, Peer, user_name};
pub use gate::Gate;
pub use issue::TokenArgs;
pub use lobby::Place;
pub use local::OriginAuth;
pub use revoke::RevokeArgs;
pub use roster::S3Key;
pub use tls::Stream;
