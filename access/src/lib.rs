//! Who may connect, and as whom. Servers and tailers share it; `docs/security.md` has the model.
//!
//! | Module | Job |
//! |---|---|
//! | `args` | The flags, and the defaults that are refused as unsafe |
//! | `gate`, `caller` | Turning a proof into a [`Caller`]; what a caller may do |
//! | `lobby` | The room and the time that connections get before they are known |
//! | `roster`, `entry`, `issue` | The credentials file: reading it, and adding to it |
//! | `tls` | The listening side of TLS |
//! | `reloaded` | Files that take effect without a restart |
//! | `audit` | The record of opens and denials |

mod args;
mod audit;
mod caller;
mod entry;
mod gate;
mod issue;
mod lobby;
mod reloaded;
mod roster;
mod tls;

pub use args::{AccessArgs, CredentialArgs, ZookeeperArgs};
pub use caller::{Caller, Peer, user_name};
pub use gate::Gate;
pub use issue::TokenArgs;
pub use lobby::Place;
pub use roster::S3Key;
pub use tls::Stream;
