//! Hadoop's settings, with the values that its `Configuration.getTrimmed` gives.

mod site_file;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use self::site_file::Property;
use crate::Error;

/// Hadoop's own limit.
const MAX_SUBSTITUTIONS: usize = 20;
/// Of the keys that a reader uses: the old name, and the present one.
const RENAMED: [(&str, &str); 4] = [
    ("fs.default.name", "fs.defaultFS"),
    ("dfs.federation.nameservices", "dfs.nameservices"),
    ("dfs.socket.timeout", "dfs.client.socket-timeout"),
    ("dfs.read.prefetch.size", "dfs.client.read.prefetch.size"),
];

#[derive(Default)]
pub(super) struct Settings(HashMap<String, String>);

impl Settings {
    pub fn load(directory: Option<&Path>) -> Result<Self, Error> {
        let Some(directory) = directory else { return Ok(Self::default()) };
        if !directory.is_dir() {
            let directory = directory.display();
            return Err(Error::misconfigured(format!(
                "HADOOP_CONF_DIR {directory} is not a directory"
            )));
        }
        let (mut raw, mut finals) = (Self::default(), HashSet::new());
        for name in ["core-site.xml", "hdfs-site.xml"] {
            for Property { key, value, is_final } in site_file::read(directory, name)? {
                let key = present_name(&key).to_owned();
                if let Some(value) = value.filter(|_| !finals.contains(&key)) {
                    raw.0.insert(key.clone(), value);
                }
                if is_final {
                    finals.insert(key);
                }
            }
        }
        let expand =
            |(key, value): (&String, &String)| (key.clone(), raw.expand(value).trim().into());
        Ok(Self(raw.0.iter().map(expand).collect()))
    }

    /// Stops at a variable that is not set, and leaves a value that refers to itself as it is.
    fn expand(&self, written: &str) -> String {
        let mut text = written.to_owned();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(reference) = first_reference(&text) else { return text };
            let name = &reference[2..reference.len() - 1];
            let value = name.strip_prefix("env.").and_then(from_environment);
            let Some(value) = value.or_else(|| self.get(present_name(name)).map(Into::into)) else {
                return text;
            };
            if value.contains(reference) {
                break;
            }
            text = text.replacen(reference, &value, 1);
        }
        written.into()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// `None` unless it is `true` or `false`, as in Hadoop.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.to_ascii_lowercase().parse().ok()
    }

    /// A value that commas or line ends separate.
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        let items = self.get(key).unwrap_or_default().split([',', '\n']);
        items.map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn all(&self) -> &HashMap<String, String> {
        &self.0
    }
}

fn present_name(key: &str) -> &str {
    RENAMED.iter().find(|(old, _)| *old == key).map_or(key, |(_, new)| new)
}

/// The first `${NAME}`. A name has no space or `$`, so of nested references this is the inner.
fn first_reference(text: &str) -> Option<&str> {
    text.match_indices("${").find_map(|(start, _)| {
        let name_bytes = text[start + 2..].find(['}', ' ', '$']).filter(|&bytes| bytes > 0)?;
        Some(&text[start..start + name_bytes + 3]).filter(|reference| reference.ends_with('}'))
    })
}

/// `NAME`, `NAME-DEFAULT` or `NAME:-DEFAULT`, as in the shell.
fn from_environment(expression: &str) -> Option<String> {
    let Some((name, default)) = expression.split_once('-') else {
        return std::env::var(expression).ok();
    };
    let value = match name.strip_suffix(':') {
        Some(name) => std::env::var(name).ok().filter(|value| !value.is_empty()),
        None => std::env::var(name).ok(),
    };
    Some(value.unwrap_or(default.into()))
}

#[cfg(test)]
mod tests;
