//! How much of the files that the origin has now is cached. One node lists them, and each says which
//! pages of those versions it holds. So neither replicas nor the pages of deleted files count.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use futures::stream::{FuturesUnordered, StreamExt};
use ringcache_client::{Client, Error};
use ringcache_protocol::why::{MAX_PROBED_PARTS, Probe, ProbedFile, VersionedEntry, Versions};

const LISTINGS_AT_ONCE: usize = 8;
const MAX_ENTRIES: usize = 1_000_000;
/// Fits a request that a busy node does not refuse.
const FILES_PER_PROBE: usize = 320;

/// A table, and a partition of it.
pub type Location = (String, String);

#[derive(Clone, Copy, Default)]
pub struct Share {
    pub size_bytes: u64,
    pub cached_bytes: u64,
}

#[derive(Default)]
pub struct Coverage {
    pub shares: BTreeMap<Location, Share>,
    /// Of listings.
    pub failures: Vec<Error>,
    pub notes: Vec<String>,
}

pub async fn measure(client: &Client, paths: &[String]) -> Result<Coverage> {
    let mut coverage = Coverage::default();
    let by_location = list(client, paths, &mut coverage).await;
    let files = by_location.values().enumerate();
    let files = Vec::from_iter(files.flat_map(|(at, files)| files.iter().map(move |it| (at, *it))));
    let bytes = files.iter().fold(0u64, |sum, (_, file)| sum.saturating_add(file.length));
    let page_bytes = u64::from(client.server().page_bytes).max(1);
    let part_bytes = bytes.div_ceil(MAX_PROBED_PARTS / 2).max(1).next_multiple_of(page_bytes);
    if part_bytes > page_bytes {
        coverage.notes.push("it is large, so what is cached is estimated from a sample".into());
    }
    let batches = || files.chunks(FILES_PER_PROBE);
    let ask = |node: Client| async move {
        let mut answers = Vec::new();
        for batch in batches() {
            let files = batch.iter().map(|(_, file)| *file).collect();
            answers.push(node.probe(Probe { part_bytes, files }).await?);
        }
        Ok(answers)
    };
    let mut answers = Vec::new();
    for (member, outcome) in client.on_each_node(ask).await {
        match outcome {
            Ok(bits) => answers.push(bits),
            Err(_) => coverage.notes.push(format!("what node {} holds is left out", member.id)),
        }
    }
    let mut cached = vec![0; by_location.len()];
    for (number, batch) in batches().enumerate() {
        let parts = batch.iter().flat_map(|(at, file)| file.parts(part_bytes).map(|it| (*at, it)));
        for (bit, (at, part)) in parts.enumerate() {
            let mut bytes = answers.iter().filter_map(|bits| bits[number].get(bit / 8));
            if bytes.any(|byte| byte >> (bit % 8) & 1 == 1) {
                cached[at] += part.end - part.start;
            }
        }
    }
    for (location, bytes) in by_location.into_keys().zip(cached) {
        coverage.shares.entry(location).or_default().cached_bytes = bytes;
    }
    Ok(coverage)
}

/// Adds up the sizes, and returns the files that can be cached.
async fn list(
    client: &Client,
    paths: &[String],
    coverage: &mut Coverage,
) -> BTreeMap<Location, Vec<ProbedFile>> {
    let mut pending = Vec::from_iter(paths.iter().map(|path| (path.clone(), String::new())));
    let (mut listings, mut files) = (FuturesUnordered::new(), BTreeMap::<_, Vec<_>>::new());
    // Symbolic links can lead to a folder twice. Its id tells only within one origin.
    let (mut seen, mut count) = (HashSet::new(), 0);
    loop {
        while listings.len() < LISTINGS_AT_ONCE
            && let Some((path, after)) = pending.pop()
        {
            listings.push(async move { (client.list_versions(&path, after).await, path) });
        }
        let (Versions { table, partition, entries, more }, path) = match listings.next().await {
            Some((Ok(versions), path)) => (versions, path),
            Some((Err(error), _)) => {
                coverage.failures.push(error);
                continue;
            }
            None => return files,
        };
        let (location, last) = ((table, partition), entries.last().filter(|_| more));
        pending.extend(last.map(|last| (path.clone(), last.entry.name.clone())));
        count += entries.len();
        for VersionedEntry { entry, version } in entries {
            if !entry.is_directory {
                coverage.shares.entry(location.clone()).or_default().size_bytes += entry.length;
                let file = version.map(|version| ProbedFile { version, length: entry.length });
                files.entry(location.clone()).or_default().extend(file);
            } else if entry.file_id == 0 || seen.insert(entry.file_id) {
                let folder = format!("{}/{}", path.trim_end_matches('/'), entry.name);
                pending.push((folder, String::new()));
            }
        }
        if count >= MAX_ENTRIES {
            let note = format!("sizes cover only {MAX_ENTRIES} files: ask about fewer partitions");
            coverage.notes.push(note);
            return files;
        }
    }
}
