//! Who may connect, and as whom. Servers and tailers share it; `docs/security.md` has the model.
//!
//! | Module | Job |
//! |---|---|
//! | `args` | The flags, and the defaults that are refused as unsafe |
//! | `authenticator`, `caller` | Turning a proof into a [`Caller`]; what a caller may do |
//! | `local` | What callers get where there is no credentials file |
//! | `handshakes` | The room and the time that connections get before they are known |
//! | `credential_store`, `entry`, `issue`, `revoke`, `file` | The credentials file: reading it, and changing it |
//! | `tls` | The listening side of TLS |
//! | `reloaded` | Files that take effect without a restart |
//! | `audit`, `unidentified` | The record of opens and denials; who could not be identified |

mod args;
mod audit;
mod authenticator;
mod caller;
mod credential_store;
mod entry;
mod file;
mod handshakes;
mod issue;
mod local;
mod reloaded;
mod revoke;
mod tls;
mod unidentified;

pub use args::{AccessArgs, CredentialArgs, ZookeeperArgs};
pub use authenticator::Authenticator;
pub use caller::{Caller, Peer, user_name};
pub use credential_store::S3Key;
pub use handshakes::HandshakePermit;
pub use issue::TokenArgs;
pub use local::OriginAuth;
pub use revoke::RevokeArgs;
pub use tls::Stream;
