//! Hadoop's XML settings.

use std::collections::HashMap;
use std::path::Path;

use crate::Error;

/// For includes and for variables; Hadoop's own limit on the latter.
const MAX_NESTING: usize = 20;

#[derive(Default)]
pub(super) struct Settings(HashMap<String, String>);

impl Settings {
    pub fn load(directory: Option<&Path>) -> Result<Self, Error> {
        let mut settings = Self::default();
        let Some(directory) = directory else { return Ok(settings) };
        if !directory.is_dir() {
            let directory = directory.display();
            return Err(Error::misconfigured(format!(
                "HADOOP_CONF_DIR {directory} is not a directory"
            )));
        }
        for file in ["core-site.xml", "hdfs-site.xml"].map(|name| directory.join(name)) {
            if file.exists() {
                settings.read(&file, 0)?;
            }
        }
        let expanded = settings.0.iter().map(|(key, value)| (key.clone(), settings.expand(value)));
        Ok(Self(expanded.collect()))
    }

    fn read(&mut self, file: &Path, depth: usize) -> Result<(), Error> {
        let refuse = |cause: String| Error::misconfigured(format!("{}: {cause}", file.display()));
        if depth > MAX_NESTING {
            return Err(refuse(format!("includes nest more than {MAX_NESTING} deep")));
        }
        let text = std::fs::read_to_string(file).map_err(|error| refuse(error.to_string()))?;
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = roxmltree::Document::parse_with_options(&text, options)
            .map_err(|error| refuse(error.to_string()))?;
        for node in document.descendants() {
            let child = |name| node.children().find(|child| child.tag_name().name() == name);
            let field = |name| child(name).and_then(|child| child.text()).or(node.attribute(name));
            match (node.tag_name().name(), field("name"), field("value"), node.attribute("href")) {
                ("property", Some(name), Some(value), _) => {
                    self.0.insert(name.trim().into(), value.trim().into());
                }
                ("include", _, _, Some(href)) => {
                    let included = file.with_file_name("").join(href.trim_start_matches("file:"));
                    if included.exists() || child("fallback").is_none() {
                        self.read(&included, depth + 1)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Replaces `${key}` and `${env.NAME}`. Like Hadoop, stops at one that is not set.
    fn expand(&self, value: &str) -> String {
        let expand_first = |value: &String| {
            let (before, rest) = value.split_once("${")?;
            let (key, after) = rest.split_once('}')?;
            let inner = match key.strip_prefix("env.") {
                Some(variable) => std::env::var(variable).ok()?,
                None => self.get(key)?.into(),
            };
            Some(format!("{before}{inner}{after}"))
        };
        let steps = std::iter::successors(Some(value.into()), expand_first);
        steps.take(MAX_NESTING).last().unwrap_or_default()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// A comma-separated value.
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn all(&self) -> &HashMap<String, String> {
        &self.0
    }
}
