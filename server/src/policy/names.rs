//! Rules know a file by its plain path if it is under the first origin, and otherwise by its URI.
//! The engine's labels are always URIs.

use std::borrow::Cow;
use std::sync::Arc;

use ringcache_origin::{Origin, OriginPath};
use ringcache_policy::rules::{Prefix, below};

#[derive(Clone)]
pub(super) struct Names(Arc<[Arc<dyn Origin>]>);

impl Names {
    pub fn new(origins: Vec<Arc<dyn Origin>>) -> Self {
        Self(origins.into())
    }

    pub fn origins(&self) -> &[Arc<dyn Origin>] {
        &self.0
    }

    pub fn name_of<'a>(&self, uri: &'a str) -> &'a str {
        match uri.strip_prefix(self.0[0].uri()) {
            Some("") => "/",
            Some(path) if path.starts_with('/') => path,
            _ => uri,
        }
    }

    pub fn uri_of<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if name.starts_with('/') {
            format!("{}{name}", self.0[0].uri()).into()
        } else {
            name.into()
        }
    }

    pub fn locate(&self, text: &str) -> Option<(&Arc<dyn Origin>, OriginPath)> {
        if text.starts_with('/') {
            return Some((&self.0[0], OriginPath::parse(text).ok()?));
        }
        self.0.iter().find_map(|origin| Some((origin, origin.locate(text)?.ok()?)))
    }

    /// The name of a path or URI however it was spelt, if it is under an origin.
    pub fn respell(&self, text: &str) -> Option<String> {
        let (origin, path) = self.locate(text)?;
        let uri = format!("{}{path}", origin.uri());
        Some(self.name_of(uri.strip_suffix('/').unwrap_or(&uri)).to_owned())
    }

    /// `Err` for a URI that covers nothing of any origin.
    pub fn respell_prefix(&self, prefix: &Prefix) -> Result<Option<Prefix>, ()> {
        let text = prefix.as_str();
        if text.starts_with('/') {
            return Ok(None);
        }
        match (self.respell(text), self.0.iter().position(|it| below(text, it.uri()).is_some())) {
            (Some(name), _) => Ok(name.parse().ok()),
            (None, Some(0)) => Ok("/".parse().ok()),
            (None, Some(_)) => Ok(None),
            (None, None) => Err(()),
        }
    }
}
