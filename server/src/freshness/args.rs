use std::time::Duration;

use ringcache_client::{Credentials, Servers};

#[derive(clap::Args, Clone, Debug, Default)]
#[non_exhaustive]
pub struct FreshnessArgs {
    /// Tailers to hear of changes from, so that opens need not ask the NameNode
    #[arg(long, value_name = "ADDR[,ADDR…]", value_delimiter = ',')]
    pub tailer: Vec<String>,
    /// Ask the NameNode again when no tailer has proved itself current for this long [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = period)]
    pub max_staleness: Option<Duration>,
    /// How long an answer is kept, as changes to groups make no event [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = period)]
    pub permission_ttl: Option<Duration>,
    /// Who reads the files that rules preload [default: the server's own user]
    #[arg(long, value_name = "NAME")]
    pub preload_user: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct FreshnessSettings {
    pub tailers: Servers,
    pub credentials: Credentials,
    pub max_staleness: Duration,
    pub permission_ttl: Duration,
    pub preload_user: String,
}

impl FreshnessArgs {
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            tailer: if self.tailer.is_empty() { other.tailer } else { self.tailer },
            max_staleness: self.max_staleness.or(other.max_staleness),
            permission_ttl: self.permission_ttl.or(other.permission_ttl),
            preload_user: self.preload_user.or(other.preload_user),
        }
    }

    /// `None` without a tailer.
    pub(crate) fn settle(
        self,
        origins: &[String],
        credentials: &Credentials,
    ) -> Result<Option<FreshnessSettings>, String> {
        if self.tailer.is_empty() {
            return Ok(None);
        }
        let is_hdfs = |uri: &String| uri.to_ascii_lowercase().starts_with("hdfs:/");
        if !origins.iter().any(is_hdfs) {
            return Err("--tailer needs an hdfs:// origin: only HDFS has an edit log".into());
        }
        Ok(Some(FreshnessSettings {
            tailers: self.tailer.join(",").parse().map_err(|error| format!("--tailer: {error}"))?,
            credentials: credentials.clone(),
            max_staleness: self.max_staleness.unwrap_or(Duration::from_secs(5)),
            permission_ttl: self.permission_ttl.unwrap_or(Duration::from_mins(5)),
            preload_user: self.preload_user.unwrap_or(ringcache_client::Options::default().user),
        }))
    }
}

/// A healthy tailer's proof is up to a second old before the next one comes.
fn period(text: &str) -> Result<Duration, String> {
    let period = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_secs(2)..=Duration::from_hours(24);
    allowed.contains(&period).then_some(period).ok_or("use 2s to 24h".into())
}
