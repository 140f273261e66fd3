//! One read-through service, and the front ends that reach it.
//!
//! | Module | Job |
//! |---|---|
//! | `args`, `settings` | Flags and the configuration file; what they resolve to |
//! | `service` | Open gives a handle bound to one version; read gives verified bytes |
//! | `binary` | The binary protocol, on the engine's cores |
//! | `admin`, `telemetry` | `/ready`, `/metrics` and the status document |
//! | `node` | Starting and stopping all of these |

mod admin;
mod args;
mod binary;
mod error;
mod node;
mod service;
mod settings;
mod telemetry;

pub use args::ServeArgs;
pub use error::Error;
pub use node::{Node, run};
pub use settings::Settings;
