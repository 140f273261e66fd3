//! One read-through service, and the front ends that reach it.
//!
//! | Module | Job |
//! |---|---|
//! | `args`, `settings` | Flags and the configuration file; what they resolve to |
//! | `service` | Open gives a handle bound to one version; read gives verified bytes |
//! | `access` | Granted prefixes, and who sent an HTTP request |
//! | `l2`, `upstream_args` | The shared bucket; its flags, and those for logging in to origins |
//! | `policy` | The rules in force, and the shadow cache |
//! | `freshness` | Answers that a tailer vouches for; pages freed and loaded by its events |
//! | `cluster` | The ring and its members; replicas, hot stripes and draining |
//! | `binary` | The binary protocol, on the engine's cores |
//! | `s3` | The S3 API, on the same cores |
//! | `admin`, `http`, `telemetry` | `/ready`, `/metrics` and the status document |
//! | `page`, `history` | The status page, and the traffic that its graphs show |
//! | `heap` | Giving freed memory back |
//! | `node`, `systemd` | Starting and stopping all of these |

mod access;
mod admin;
mod args;
mod binary;
mod cluster;
mod error;
mod freshness;
mod heap;
mod history;
mod http;
mod l2;
mod node;
mod page;
mod policy;
mod s3;
mod service;
mod settings;
mod systemd;
mod telemetry;
mod upstream_args;
mod walk;

pub use access::AccessSettings;
pub use admin::serve_metrics_behind;
pub use args::{LogFormat, ServeArgs, parse_address};
pub use cluster::ClusterArgs;
pub use error::Error;
pub use freshness::FreshnessArgs;
pub use node::{Node, prepare_process, run};
pub use policy::{PolicyArgs, RulesNode, RulesSource, check_with, explain_with, new_shadow};
pub use s3::S3Args;
pub use settings::Settings;
pub use systemd::notify_ready;
pub use upstream_args::{KerberosArgs, UpstreamArgs};
