use std::fmt;

use crate::{Error, ErrorKind};

/// HDFS allows 8,000 characters.
const MAX_PATH_BYTES: usize = 24_000;

/// An absolute path under an origin's root, with no empty, `.` or `..` component.
/// It is literal text: `%` and `+` mean themselves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OriginPath(String);

impl OriginPath {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let refuse = |message| Err(Error::new(ErrorKind::InvalidPath, message));
        if text.len() > MAX_PATH_BYTES {
            return refuse(format!("the path is longer than {MAX_PATH_BYTES} bytes"));
        }
        if !text.starts_with('/') {
            return refuse(format!("{text:?} is not an absolute path: start it with /"));
        }
        if text.contains('\0') {
            return refuse(format!("{text:?} contains a NUL byte"));
        }
        let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if parts.contains(&"..") {
            return refuse(format!("{text:?} contains \"..\", which could leave the origin"));
        }
        Ok(Self(format!("/{}", parts.join("/"))))
    }

    pub fn root() -> Self {
        Self("/".into())
    }

    /// `None` for the root.
    pub fn parent(&self) -> Option<Self> {
        Some(Self(self.0[..self.as_prefix().rfind('/')?.max(1)].into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether HDFS logs changes to this path under this very name. Snapshots and reserved
    /// paths show files that change under another.
    pub fn is_own_name(&self) -> bool {
        let mut components = self.0.split('/').skip(1).peekable();
        components.peek() != Some(&".reserved")
            && !components.any(|name| name.eq_ignore_ascii_case(".snapshot"))
    }

    /// The last component; empty for the root.
    pub(crate) fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// This path as a prefix for others: empty for the root.
    pub fn as_prefix(&self) -> &str {
        self.0.trim_end_matches('/')
    }

    /// What is left of `text` under this path, on whole components.
    pub(crate) fn locate(&self, text: &str) -> Option<Result<Self, Error>> {
        let full = match Self::parse(if text.is_empty() { "/" } else { text }) {
            Ok(full) => full,
            Err(error) => return Some(Err(error)),
        };
        match full.0.strip_prefix(self.as_prefix())? {
            "" => Some(Ok(Self("/".into()))),
            rest => rest.starts_with('/').then(|| Ok(Self(rest.into()))),
        }
    }
}

impl fmt::Display for OriginPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
