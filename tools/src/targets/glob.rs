//! Hadoop's globs: `*`, `?`, `[a-c]`, `[^a]` and `{a,b}`, with `\` before one that means itself.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use glob::Pattern;
use ringcache_client::Client;

use super::presence::{exists, is_absent};
use crate::connect::about;
use crate::walk;

/// In a list, or matched by one glob.
pub(super) const MAX_TARGETS: usize = 1_000_000;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_ALTERNATIVES: usize = 1024;
const CALLS_AT_ONCE: usize = 8;
const SPECIAL: [char; 8] = ['*', '?', '[', ']', '{', '}', ',', '\\'];

pub(super) fn has_wildcard(text: &str) -> bool {
    text[root_of(text).len()..].contains(['*', '?', '[', '{'])
}

/// `scheme://authority`, where brackets are those of an IPv6 address. Empty for a plain path.
fn root_of(text: &str) -> &str {
    let authority = text.find("://").filter(|_| !text.starts_with('/')).map_or(0, |at| at + 3);
    &text[..text[authority..].find('/').map_or(text.len(), |slash| authority + slash)]
}

/// What `text` matches at the origin, in order; it is an error if nothing does. As much of it as
/// names something that exists means that, and is no pattern.
pub async fn expand(client: &Client, text: &str) -> Result<Vec<String>> {
    let matched = async {
        let base = literal_start(client, text).await?;
        let mut paths = BTreeSet::new();
        for pattern in alternatives(&text[base.len()..])? {
            paths.extend(matches(client, base, &pattern).await?);
            ensure!(paths.len() <= MAX_TARGETS, "it matches over {MAX_TARGETS} paths");
        }
        ensure!(!paths.is_empty(), "it matches nothing at the origin");
        anyhow::Ok(Vec::from_iter(paths))
    };
    matched.await.with_context(|| text.to_owned())
}

async fn literal_start<'a>(client: &Client, text: &'a str) -> Result<&'a str> {
    ensure!(text.len() <= MAX_PATTERN_BYTES, "a glob may have {MAX_PATTERN_BYTES} bytes");
    let mut start = text;
    while has_wildcard(start) && !exists(client, start).await? {
        start = &start[..start.rfind('/').unwrap_or(0)];
    }
    Ok(start)
}

/// Each letter with its place, and whether a backslash takes its meaning away.
fn letters(pattern: &str) -> impl Iterator<Item = (usize, char, bool)> {
    let mut rest = pattern.char_indices().peekable();
    std::iter::from_fn(move || {
        let (at, letter) = rest.next()?;
        let escaped = rest.next_if(|(_, next)| letter == '\\' && SPECIAL.contains(next));
        Some(escaped.map_or((at, letter, false), |(at, letter)| (at, letter, true)))
    })
}

/// Spells out the braces.
fn alternatives(pattern: &str) -> Result<Vec<String>> {
    let (mut pending, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = pending.pop() {
        let Some(marks) = first_choice(&pattern) else {
            done.push(pattern);
            continue;
        };
        let (before, after) = (&pattern[..marks[0]], &pattern[marks[marks.len() - 1] + 1..]);
        let is_whole_name = before.ends_with('/') && (after.is_empty() || after.starts_with('/'));
        for choice in marks.windows(2).map(|pair| &pattern[pair[0] + 1..pair[1]]) {
            ensure!(
                !is_whole_name || !matches!(choice.trim_matches('/'), "" | "."),
                "an empty choice in braces would mean the whole folder; remove it"
            );
            pending.push(format!("{before}{choice}{after}"));
        }
        let count = pending.len() + done.len();
        ensure!(count <= MAX_ALTERNATIVES, "its braces give over {MAX_ALTERNATIVES} choices");
    }
    Ok(done)
}

/// Where the braces and commas are of the first `{a,b}` to close.
fn first_choice(pattern: &str) -> Option<Vec<usize>> {
    let mut open: Vec<Vec<usize>> = Vec::new();
    for (at, letter, _) in letters(pattern).filter(|(.., escaped)| !escaped) {
        match letter {
            '{' => open.push(vec![at]),
            ',' => open.last_mut().into_iter().for_each(|marks| marks.push(at)),
            '}' => match open.pop() {
                Some(marks) if marks.len() > 1 => return Some([marks, vec![at]].concat()),
                _ => {}
            },
            _ => {}
        }
    }
    None
}

enum Name {
    Plain(String),
    Wild(Pattern),
}

impl Name {
    fn parse(text: &str) -> Result<Self> {
        let (mut plain, mut pattern, mut is_wild) = (String::new(), String::new(), false);
        for (_, letter, escaped) in letters(text) {
            plain.push(letter);
            is_wild |= !escaped && matches!(letter, '*' | '?' | '[');
            match letter {
                _ if escaped => pattern += &Pattern::escape(&letter.to_string()),
                '^' if pattern.ends_with('[') => pattern.push('!'),
                _ => pattern.push(letter),
            }
        }
        ensure!(
            !pattern.contains("**"),
            "** is not supported; a folder covers all that is below it"
        );
        // A bracket that is never closed means itself, as in a shell.
        Ok(Pattern::new(&pattern).ok().filter(|_| is_wild).map_or(Self::Plain(plain), Self::Wild))
    }
}

/// `pattern` has no braces. Without a wildcard it is one path, which need not exist.
async fn matches(client: &Client, base: &str, pattern: &str) -> Result<Vec<String>> {
    let names = pattern.split('/').filter(|name| !name.is_empty()).map(Name::parse);
    let names = names.collect::<Result<Vec<_>>>()?;
    let mut paths = vec![base.to_owned()];
    for (index, name) in names.iter().enumerate() {
        match name {
            Name::Plain(name) => paths.iter_mut().for_each(|path| *path += &format!("/{name}")),
            Name::Wild(wild) => {
                let only_folders = index + 1 < names.len() || pattern.ends_with('/');
                let listings = stream::iter(std::mem::take(&mut paths));
                let mut listings = listings
                    .map(|folder| matches_in(client, folder, wild, only_folders))
                    .buffered(CALLS_AT_ONCE);
                while let Some(found) = listings.try_next().await? {
                    paths.extend(found);
                    ensure!(paths.len() <= MAX_TARGETS, "it matches over {MAX_TARGETS} paths");
                }
            }
        }
    }
    let is_wild = |name: &Name| matches!(name, Name::Wild(_));
    if names.last().is_some_and(is_wild) || !names.iter().any(is_wild) {
        return Ok(paths);
    }
    let checks = stream::iter(paths).map(async |path| {
        anyhow::Ok(exists(client, &path).await.map_err(about(&path))?.then_some(path))
    });
    let found: Vec<_> = checks.buffered(CALLS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// Names that start with a dot match too: Hudi's logs are such files.
async fn matches_in(
    client: &Client,
    folder: String,
    pattern: &Pattern,
    only_folders: bool,
) -> Result<Vec<String>> {
    let (mut entries, mut found) = (walk::list(client, &format!("{folder}/")), Vec::new());
    while let Some(entry) = entries.next().await.filter(|_| found.len() <= MAX_TARGETS) {
        match entry {
            Ok(entry) if (entry.is_directory || !only_folders) && pattern.matches(&entry.name) => {
                found.push(format!("{folder}/{}", entry.name));
            }
            Err(error) if !is_absent(&error) => return Err(about(&folder)(error)),
            _ => {}
        }
    }
    Ok(found)
}
