//! Which feed and which HDFS path a watcher's text names.

use std::sync::Arc;

use ringcache_origin::{EditLog, OriginPath, is_uri};
use ringcache_protocol::{Code, Failure};

use crate::Limits;
use crate::feed::Feed;

pub(crate) struct Origins {
    /// Origins in one nameservice share its feed.
    origins: Vec<(Arc<dyn EditLog>, usize)>,
    feeds: Vec<Arc<Feed>>,
}

/// A path in a nameservice.
pub(crate) struct Located {
    pub feed: Arc<Feed>,
    /// Absolute in HDFS.
    pub path: OriginPath,
}

impl Located {
    pub fn uri(&self) -> String {
        format!("{}{}", self.feed.log.file_system(), self.path.as_prefix())
    }
}

impl Origins {
    pub fn new(logs: Vec<Arc<dyn EditLog>>, limits: Limits) -> Self {
        let (mut origins, mut distinct) = (Vec::new(), Vec::<Arc<dyn EditLog>>::new());
        for log in logs {
            let known = distinct.iter().position(|it| it.file_system() == log.file_system());
            origins.push((log.clone(), known.unwrap_or(distinct.len())));
            distinct.extend(known.is_none().then_some(log));
        }
        let backlog_bytes = limits.backlog_bytes / distinct.len().max(1);
        let feed = |log| Arc::new(Feed::new(log, Limits { backlog_bytes, ..limits }));
        Self { origins, feeds: distinct.into_iter().map(feed).collect() }
    }

    pub fn feeds(&self) -> impl Iterator<Item = &Arc<Feed>> {
        self.feeds.iter()
    }

    /// What a Watch's plain prefixes lie under.
    pub fn base(&self, origin: &str, first_prefix: Option<&str>) -> Result<Located, Failure> {
        if !origin.is_empty() {
            return self.locate(origin);
        }
        let holds = |log: &dyn EditLog| {
            first_prefix.is_none_or(|text| !is_uri(text) || log.locate(text).is_some())
        };
        let found = self.origins.iter().find(|(log, _)| holds(&**log));
        let (log, feed) = found.ok_or_else(|| self.unknown(first_prefix.unwrap_or_default()))?;
        Ok(Located { feed: self.feeds[*feed].clone(), path: log.root().clone() })
    }

    pub fn prefix(&self, base: &Located, text: &str) -> Result<Located, Failure> {
        if is_uri(text) {
            return self.locate(text);
        }
        let path = join(&base.path, &OriginPath::parse(text).map_err(invalid)?)?;
        Ok(Located { feed: base.feed.clone(), path })
    }

    fn locate(&self, uri: &str) -> Result<Located, Failure> {
        let found = self.origins.iter().find_map(|(log, feed)| Some((log, feed, log.locate(uri)?)));
        let (log, feed, path) = found.ok_or_else(|| self.unknown(uri))?;
        let path = join(log.root(), &path.map_err(invalid)?)?;
        Ok(Located { feed: self.feeds[*feed].clone(), path })
    }

    fn unknown(&self, uri: &str) -> Failure {
        let logs = self.origins.iter().map(|(log, _)| log);
        let uris: Vec<_> =
            logs.map(|log| format!("{}{}", log.file_system(), log.root().as_prefix())).collect();
        let message = format!("{uri:?} is under none of this tailer's origins: {uris:?}");
        Failure::new(Code::UnknownOrigin, message)
    }
}

fn join(root: &OriginPath, rest: &OriginPath) -> Result<OriginPath, Failure> {
    let path = OriginPath::parse(&format!("{root}{rest}")).map_err(invalid)?;
    if !path.is_own_name() {
        let path = path.as_str();
        let message = format!("HDFS logs no change under {path:?}: watch the files' own path");
        return Err(Failure::new(Code::InvalidPath, message));
    }
    Ok(path)
}

fn invalid(error: ringcache_origin::Error) -> Failure {
    Failure::new(Code::InvalidPath, error.message)
}
