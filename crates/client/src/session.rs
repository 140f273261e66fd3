//! One user on one server: opening files, and opening them again after a reconnect.

use std::sync::Arc;

use ringcache_protocol::{Open, Opened, Target};

use crate::blocks::Blocks;
use crate::connection::OpenHandle;
use crate::link::Link;
use crate::{Code, Error, OpenOptions, Result};

/// Keeps a request well under the frame limit, past which the server hangs up on every caller.
const MAX_TEXT_BYTES: u64 = 32 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Session {
    pub link: Arc<Link>,
    pub user: Arc<str>,
}

impl Session {
    /// The same user on another server.
    pub fn on(&self, link: Arc<Link>) -> Self {
        Self { link, user: self.user.clone() }
    }

    pub fn target(&self, path: &str) -> Result<Target> {
        Error::check_limit("the length of the path", path.len() as u64, MAX_TEXT_BYTES)?;
        Error::check_limit("the length of the user", self.user.len() as u64, MAX_TEXT_BYTES)?;
        Ok(Target { user: self.user.to_string(), path: path.into() })
    }

    pub async fn open(&self, path: &str, options: OpenOptions) -> Result<OpenHandle> {
        let OpenOptions { flags, version } = options;
        let open = Open { version, ..Open::new(self.target(path)?, flags) };
        let handle = self.link.connection().await?.open(open).await?;
        if version.is_some_and(|demanded| demanded != handle.opened.version) {
            return Err(Error::Protocol("it opens another version than was demanded".into()));
        }
        Ok(handle)
    }

    /// A handle whose file begins with the version that `first` opened. An HDFS stream goes on
    /// through an append, so a file that has only grown will do.
    pub async fn resume(
        &self,
        path: &str,
        options: OpenOptions,
        first: &Opened,
    ) -> Result<OpenHandle> {
        let changed = match self.open(path, options.version(first.version)).await {
            Err(error) if error.code() == Some(Code::FileChanged) && first.hdfs.is_some() => error,
            outcome => return outcome,
        };
        let handle = self.open(path, OpenOptions { version: None, ..options }).await?;
        if has_grown(first, &handle.opened) { Ok(handle) } else { Err(changed) }
    }
}

/// Whether the last block of `before` is still in its place.
fn has_grown(before: &Opened, now: &Opened) -> bool {
    let [old, new] = [before, now].map(|it| Blocks::parse(it.located_blocks.clone()));
    // A closed file of the same length and another version has been rewritten.
    let is_longer =
        now.length > before.length || now.length == before.length && !(before.cached && now.cached);
    is_longer && new.keep_last_of(&old)
}
