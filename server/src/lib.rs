//! One read-through service, and the front ends that reach it. Imports run down this table, and
//! modules in one row do not import each other.
//!
//! | Module | Job |
//! |---|---|
//! | `node` | Starting and stopping all that follows |
//! | `api` | The front ends: the binary protocol, S3, and the admin port |
//! | `jobs` | Background users of the service: replicating, draining, preloading, invalidating |
//! | `startup` | What can refuse a start, for `serve` and `doctor` alike |
//! | `net`, `service` | Listeners and connection limits; open, read, list, warm and purge |
//! | `rules`, `metadata`, `upstream`, `membership`, `shared_memory` | What the service owns |
//! | `metrics`, `config` | Counters and histograms; every setting |
//! | `background`, `budget`, `credits`, `cache_dir`, `error`, `failure`, `per_core_arc` | Small things that all of them use |
//!
//! [`daemon`] is what the tailer's process shares with a node's.

mod api;
mod background;
mod budget;
mod cache_dir;
pub mod config;
mod credits;
pub mod daemon;
mod error;
mod failure;
mod jobs;
mod membership;
mod metadata;
mod metrics;
mod net;
mod node;
mod per_core_arc;
mod rules;
mod service;
mod shared_memory;
mod startup;
mod upstream;

pub use config::{LogFormat, RulesNode, RulesSource, ServeArgs};
pub use error::Error;
pub use node::{Node, run};
pub use rules::{check_rules, explain_path, find_missing};
pub use shared_memory::check_shared_memory;
pub use startup::rehearse;
