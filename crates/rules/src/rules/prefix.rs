use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Serialize, Serializer};

const MAX_PREFIX_BYTES: usize = 4096;

/// An absolute path or a URI, with no empty or `.` component and no slash at the end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Prefix(Arc<str>);

impl Prefix {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn root() -> Self {
        Self("/".into())
    }

    /// `below` is one or more clean components.
    pub(crate) fn join(&self, below: &str) -> Self {
        Self(format!("{}/{below}", self.0.strip_suffix('/').unwrap_or(&self.0)).into())
    }
}

impl FromStr for Prefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.len() > MAX_PREFIX_BYTES {
            return Err(format!("a path is longer than {MAX_PREFIX_BYTES} bytes"));
        }
        if text.contains(char::is_control) {
            return Err(format!("{text:?} contains a control character"));
        }
        if text.contains('*') {
            return Err(format!(
                "{text:?} has a wildcard; name the folder, which covers all below"
            ));
        }
        let (mut clean, path) = match text.split_once(":/") {
            _ if text.starts_with('/') => (String::new(), text),
            Some((scheme, rest)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                let (authority, path) = match rest.strip_prefix('/') {
                    Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
                    None => ("", rest),
                };
                match (scheme.to_ascii_lowercase().as_str(), authority) {
                    // Hadoop's way of naming the default file system.
                    ("hdfs", "") => (String::new(), path),
                    (scheme, _) => (format!("{scheme}://{authority}"), path),
                }
            }
            _ => return Err(format!("{text:?} is not an absolute path or a URI; start it with /")),
        };
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." {
                return Err(format!("{text:?} contains \"..\"; write the path out"));
            }
            clean.push('/');
            clean.push_str(part);
        }
        Ok(if clean.is_empty() { Self::root() } else { Self(clean.into()) })
    }
}

impl Serialize for Prefix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// The rest of `path`, with no slash in front, if `prefix` covers it on whole components.
pub fn below<'a>(prefix: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(prefix)? {
        rest if rest.is_empty() || prefix.ends_with('/') => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// `path` and the folders above it, longest first, leaving out those over `max_bytes`.
pub fn ancestors(path: &str, max_bytes: usize) -> impl Iterator<Item = &str> {
    let searched = &path.as_bytes()[..path.len().min(max_bytes + 1)];
    let folders = memchr::memrchr_iter(b'/', searched).map(|slash| &path[..slash.max(1)]);
    (path.len() <= max_bytes).then_some(path).into_iter().chain(folders)
}
