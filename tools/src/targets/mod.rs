//! What a command is to work on: paths, globs, `DATABASE.TABLE`, and a list of those.

mod glob;
mod presence;
mod tables;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ringcache_client::Client;
use ringcache_rules::List;
use ringcache_rules::rules::Prefix;

use self::glob::MAX_TARGETS;
pub use self::glob::expand;
use self::tables::{TableName, Tables};

#[derive(clap::Args)]
pub struct TargetOptions {
    /// Take wildcards, and a list's spaces and quotes, as part of the names
    #[arg(long)]
    literal: bool,
    /// Where DATABASE.db folders are [default: as the node's rules say]
    #[arg(long, value_name = "PATH")]
    warehouse: Option<Prefix>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Target {
    Path(String),
    /// Or a path that only looks like one: see [`expand`].
    Glob(String),
}

/// A target as it was written.
pub struct Word(Kind);

enum Kind {
    Target(Target),
    Table(TableName),
}

impl TargetOptions {
    /// Reads standard input for `-`. One bad word refuses them all.
    pub fn read(&self, arguments: &[String]) -> Result<Vec<Word>> {
        let mut words = Vec::new();
        for argument in arguments {
            match argument.as_str() {
                "-" => self.read_list(&mut words).context("standard input")?,
                text => words.push(self.parse(text).map_err(anyhow::Error::msg)?),
            }
        }
        Ok(words)
    }

    fn read_list(&self, words: &mut Vec<Word>) -> Result<()> {
        let mut list = List::new(crate::progress::open(Path::new("-"))?, self.literal)?;
        while let Some(text) = list.next_name()? {
            ensure!(words.len() < MAX_TARGETS, "the list has over {MAX_TARGETS} names: split it");
            words.push(
                self.parse(&text)
                    .map_err(|cause| list.refuse(cause + "; a list has one to a line"))?,
            );
        }
        ensure!(!words.is_empty(), "the list is empty");
        Ok(())
    }

    fn parse(&self, text: &str) -> Result<Word, String> {
        let is_scheme =
            |it: &str| !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric());
        let is_uri = text.split_once(":/").is_some_and(|(scheme, _)| is_scheme(scheme));
        if !text.starts_with('/') && !is_uri {
            return TableName::parse(text).map(|name| Word(Kind::Table(name))).ok_or_else(|| {
                format!("{text:?} is not an absolute path, a URI or DATABASE.TABLE")
            });
        }
        let is_glob = !self.literal && glob::has_wildcard(text);
        Ok(Word(Kind::Target(if is_glob { Target::Glob } else { Target::Path }(text.into()))))
    }

    /// Puts each table's location in its place, and drops repeats.
    pub async fn locate(&self, client: &Client, words: Vec<Word>) -> Result<Vec<Target>> {
        let (mut targets, mut tables) = (Vec::new(), None);
        for Word(kind) in words {
            match kind {
                Kind::Target(target) => targets.push(target),
                Kind::Table(name) => {
                    let tables = match &mut tables {
                        Some(tables) => tables,
                        none => none.insert(Tables::of(client, self.warehouse.clone()).await?),
                    };
                    targets
                        .extend(tables.locate(client, &name).await?.into_iter().map(Target::Path));
                }
            }
        }
        let mut seen = HashSet::new();
        targets.retain(|target| seen.insert(target.clone()));
        Ok(targets)
    }

    /// As [`Self::locate`], with each glob's matches in its place.
    pub async fn paths(&self, client: &Client, words: Vec<Word>) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for target in self.locate(client, words).await? {
            match target {
                Target::Path(path) => paths.push(path),
                Target::Glob(pattern) => paths.extend(expand(client, &pattern).await?),
            }
        }
        Ok(paths)
    }
}
