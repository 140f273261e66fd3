//! Finds the files of a tree, listing several directories at once.

use std::sync::Arc;

use anyhow::Result;
use futures::stream::{BoxStream, SelectAll, StreamExt};
use ringcache_client::{Client, Entry};

use crate::connect::about;
use crate::output::warn;

const CONCURRENT_LISTINGS: usize = 8;

pub struct Found {
    pub path: String,
    pub length: u64,
}

pub struct Walk {
    client: Client,
    lone_file: Option<Found>,
    unlisted: Vec<String>,
    /// Each yields entries with their directory's path.
    listings: SelectAll<BoxStream<'static, (String, ringcache_client::Result<Entry>)>>,
}

impl Walk {
    /// `root` may also be a file.
    pub async fn new(client: &Client, root: &str) -> Result<Self> {
        let top = client.stat(root).await.map_err(about(root))?;
        Ok(Self {
            client: client.clone(),
            lone_file: (!top.is_directory).then(|| Found { path: root.into(), length: top.length }),
            unlisted: top.is_directory.then(|| root.into()).into_iter().collect(),
            listings: SelectAll::new(),
        })
    }

    /// A directory that cannot be listed yields an error, and the walk goes on.
    pub async fn next(&mut self) -> Option<Result<Found>> {
        if let Some(file) = self.lone_file.take() {
            return Some(Ok(file));
        }
        loop {
            while self.listings.len() < CONCURRENT_LISTINGS
                && let Some(directory) = self.unlisted.pop()
            {
                let entries = list(&self.client, &directory);
                self.listings.push(entries.map(move |entry| (directory.clone(), entry)).boxed());
            }
            match self.listings.next().await {
                Some((directory, Ok(entry))) => {
                    let path = format!("{}/{}", directory.trim_end_matches('/'), entry.name);
                    if !entry.is_directory {
                        return Some(Ok(Found { path, length: entry.length }));
                    }
                    self.unlisted.push(path);
                }
                Some((directory, Err(error))) => return Some(Err(about(&directory)(error))),
                None if self.unlisted.is_empty() => return None,
                None => {}
            }
        }
    }
}

/// Warns of the entries that the server cannot serve.
pub fn list(
    client: &Client,
    directory: &str,
) -> BoxStream<'static, ringcache_client::Result<Entry>> {
    let name = directory.to_owned();
    let warn = move |report: &str| warn(&format!("{name}: {report}"));
    client.list_reporting(directory, Arc::new(warn)).boxed()
}
