//! Every setting of a node. [`Config`] is the one definition, from which the flags, the keys of
//! the file and the reference page all come.
//!
//! | Module | Job |
//! |---|---|
//! | `file` | Loading it from the flags and the file |
//! | `check` | Refusing settings that do not go together |
//! | `settings`, `cluster`, `kerberos` | The settings, and what follows from them |
//! | `rule_source` | Reading a rule set from a file or from ZooKeeper |
//! | `host`, `processors` | How much memory there is, and who else uses the processors |
//! | `values` | Parsers of single values |

mod check;
mod cluster;
mod file;
mod host;
mod kerberos;
mod processors;
mod rule_source;
mod settings;
mod values;

pub use self::check::check;
pub(crate) use self::check::check_member_id;
pub(crate) use self::cluster::{ClusterConfig, MemberSource};
pub use self::file::{ServeArgs, Source};
pub use self::host::{host_memory, memory_limit};
pub use self::kerberos::KerberosConfig;
pub(crate) use self::rule_source::Fetched;
pub use self::rule_source::{RulesNode, RulesSource};
pub(crate) use self::settings::LIVE_KEYS;
pub use self::settings::{Config, LogFormat};
pub use self::values::parse_address;
