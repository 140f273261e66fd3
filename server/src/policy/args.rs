use std::path::PathBuf;
use std::time::Duration;

use super::RulesSource;

#[derive(clap::Args, Clone, Debug, Default)]
#[non_exhaustive]
pub struct PolicyArgs {
    /// What to cache: a rule set that is reloaded when it changes [default: everything]
    #[arg(long, value_name = "FILE|zk://…")]
    pub rules: Option<RulesSource>,
    /// How long a table's listing, and a client's copy of the rules, are kept [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = period)]
    pub rules_refresh: Option<Duration>,
    /// How far back the shadow cache and the advisor look [default: 24h]
    #[arg(long, value_name = "TIME", value_parser = period)]
    pub shadow_window: Option<Duration>,
    /// Append every read to this CSV file, for `replay` and `warm --trace`
    #[arg(long, value_name = "FILE")]
    pub record_trace: Option<PathBuf>,
}

impl PolicyArgs {
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            rules: self.rules.or(other.rules),
            rules_refresh: self.rules_refresh.or(other.rules_refresh),
            shadow_window: self.shadow_window.or(other.shadow_window),
            record_trace: self.record_trace.or(other.record_trace),
        }
    }

    pub(super) fn refresh(&self) -> Duration {
        self.rules_refresh.unwrap_or(Duration::from_secs(30))
    }

    pub(super) fn window(&self) -> Duration {
        self.shadow_window.unwrap_or(Duration::from_hours(24))
    }
}

fn period(text: &str) -> Result<Duration, String> {
    let period = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_secs(1)..=Duration::from_hours(45 * 24);
    allowed.contains(&period).then_some(period).ok_or("use 1s to 45days".into())
}
