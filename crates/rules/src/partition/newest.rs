//! A table's newest partitions, found with few listings: one branch shows the layout, and then
//! only the folders that can hold one of the newest are opened.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::MAX_DEPTH;
use super::format::{Content, DELTA_LOG, HUDI_METADATA, ICEBERG_DATA, ICEBERG_METADATA, is_hidden};
use super::order::{Level, Style, key_in_layout, sort_key};

const MAX_LISTINGS: usize = 10_000;
/// Past this many, the older folders are not remembered by name.
const MAX_OLDER: usize = 400;
/// Folders tried at one level while looking for the layout.
const MAX_PROBES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Keep {
    pub partitions: u32,
    /// Count folders at this level, not the innermost partitions.
    pub depth: Option<u32>,
}

/// What one listing showed.
#[derive(Clone, Debug, Default)]
pub struct Folder {
    pub folders: Vec<String>,
    pub has_files: bool,
}

impl Folder {
    pub fn add(&mut self, name: String, is_folder: bool) {
        if is_folder {
            self.folders.push(name);
        } else {
            self.has_files |= Content::of_file(&name) == Content::Data;
        }
    }

    fn has(&self, folder: &str) -> bool {
        self.folders.iter().any(|name| name == folder)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SurveyError<E> {
    #[error("{0}")]
    Listing(E),
    #[error(
        "it takes over {MAX_LISTINGS} listings; lower maxCachedPartitions or set partitionDepth"
    )]
    TooManyFolders,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The newest has rank 1.
    Kept {
        rank: usize,
    },
    /// Not in the listing, but new enough to be kept: the table should be listed again.
    Unlisted,
    Older,
    Hidden,
    Unpartitioned,
}

impl Standing {
    pub fn is_cached(self) -> bool {
        !matches!(self, Self::Older | Self::Hidden)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Newest {
    layout: Vec<Level>,
    wanted: usize,
    /// Newest first, relative to the table.
    kept: Vec<Box<str>>,
    /// The sort key of each of `kept`.
    keys: Vec<Box<[u8]>>,
    older: Option<Vec<Box<str>>>,
    metadata: Vec<Box<str>>,
    /// Delta and Iceberg name every partition `key=value`, and other folders at random.
    only_keyed: bool,
    /// Whether it holds files above its partitions, such as Delta's deletion vectors.
    has_loose_files: bool,
}

impl Newest {
    /// `list` is given a folder relative to the table, starting with the empty string.
    pub fn survey<E>(
        keep: Keep,
        list: impl FnMut(&str) -> Result<Folder, E>,
    ) -> Result<Self, SurveyError<E>> {
        let mut survey = Survey { list, listings: 0, probed: HashMap::new(), older: Vec::new() };
        let mut top = survey.list("")?;
        let is_delta = top.has(DELTA_LOG) && !top.has(HUDI_METADATA);
        let has_both = top.has(ICEBERG_DATA) && top.has(ICEBERG_METADATA);
        let is_metadata = |name: &mut String| Content::of_folder(name) == Content::Metadata;
        let metadata = top.folders.extract_if(.., is_metadata).map(Into::into).collect();
        // A Hive table that was migrated in place has its old partitions beside `data`.
        let in_data = top.has(ICEBERG_DATA)
            && top.folders.iter().all(|name| name == ICEBERG_DATA || is_hidden(name));
        let (only_keyed, has_loose_files) = (is_delta || in_data && has_both, top.has_files);
        survey.probed.insert(String::new(), top);

        let (base, depth) =
            (if in_data { ICEBERG_DATA } else { "" }, keep.depth.unwrap_or(MAX_DEPTH));
        let mut layout =
            survey.probe(base, only_keyed.then_some(Level::KEYED), depth)?.unwrap_or_default();
        while keep.depth.is_none() && layout.pop_if(|last| last.style == Style::Word).is_some() {}
        if in_data && !layout.is_empty() {
            layout.insert(0, Level::DATA);
        }
        let wanted = keep.partitions as usize;
        let kept =
            if layout.is_empty() { Vec::new() } else { survey.newest("", &layout, 0, wanted)? };
        let older = (survey.older.len() <= MAX_OLDER).then_some(survey.older);
        let keys = kept.iter().map(|name| key_in_layout(name, &layout).into()).collect();
        Ok(Self { layout, wanted, kept, keys, older, metadata, only_keyed, has_loose_files })
    }

    pub fn kept(&self) -> &[Box<str>] {
        &self.kept
    }

    /// Folders that cover every other partition, unless there are too many.
    pub fn older(&self) -> Option<&[Box<str>]> {
        self.older.as_deref()
    }

    /// The folders of the format's own files.
    pub(crate) fn metadata(&self) -> &[Box<str>] {
        &self.metadata
    }

    pub(crate) fn has_loose_files(&self) -> bool {
        self.has_loose_files
    }

    /// Whether partitions lie below `folder`, as in the table's own folder or in a day of hours.
    pub fn is_above_partitions(&self, folder: &str) -> bool {
        let names = || folder.split_terminator('/');
        names().count() < self.layout.len()
            && names().zip(&self.layout).all(|(name, level)| fits(name, *level))
            && Content::of_folder(folder) == Content::Data
    }

    /// How many of the kept partitions lie in `folder`.
    pub fn kept_in(&self, folder: &str) -> usize {
        let inside = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.kept.iter().filter(|name| name.starts_with(&inside)).count()
    }

    /// `path` is a file's, relative to the table.
    pub fn standing(&self, path: &str) -> Standing {
        self.standing_of_folder(path.rsplit_once('/').map_or("", |(folder, _)| folder))
    }

    pub fn standing_of_folder(&self, folder: &str) -> Standing {
        match Content::of_folder(folder) {
            Content::Metadata => return Standing::Unpartitioned,
            Content::Scratch => return Standing::Hidden,
            Content::Data if self.wanted == 0 && self.layout.is_empty() => return Standing::Older,
            Content::Data => {}
        }
        let fitting = folder.split('/').zip(&self.layout);
        let fitting = fitting.take_while(|(name, level)| !name.is_empty() && fits(name, **level));
        let (depth, end) =
            fitting.fold((0, 0), |(depth, end), (name, _)| (depth + 1, end + name.len() + 1));
        if depth == 0 || depth < self.layout.len() {
            // A table that was empty when it was listed may have partitions by now.
            let first_partition = self.layout.is_empty() && self.may_be_partition(folder);
            return if first_partition { Standing::Unlisted } else { Standing::Unpartitioned };
        }
        let partition = &folder[..end - 1];
        let key = key_in_layout(partition, &self.layout);
        let newer = self.keys.partition_point(|kept| **kept > *key);
        // `01` and `1` have the same key, and the name settles their order.
        let tied = (newer..self.kept.len()).take_while(|index| *self.keys[*index] == *key);
        let index = newer + tied.take_while(|index| &*self.kept[*index] > partition).count();
        match self.kept.get(index) {
            Some(kept) if **kept == *partition => Standing::Kept { rank: index + 1 },
            _ if index < self.wanted => Standing::Unlisted,
            _ => Standing::Older,
        }
    }

    fn may_be_partition(&self, folder: &str) -> bool {
        let names = folder.split('/').skip_while(|name| *name == ICEBERG_DATA);
        let mut styles = names.map(|name| Level::of(name).style);
        match self.only_keyed {
            true => styles.next() == Some(Style::Keyed),
            false => styles.any(|style| style != Style::Word),
        }
    }
}

fn fits(name: &str, level: Level) -> bool {
    match level.style {
        Style::Data => name == ICEBERG_DATA,
        style => !is_hidden(name) && Level::of(name).style == style,
    }
}

fn sort_newest_first(partitions: &mut [Box<str>], layout: &[Level]) {
    partitions.sort_by_cached_key(|name| Reverse((key_in_layout(name, layout), name.clone())));
}

fn join(folder: &str, name: &str) -> Box<str> {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}").into() }
}

struct Survey<L> {
    list: L,
    listings: usize,
    /// Listings from the search for the layout, kept for the walk that follows.
    probed: HashMap<String, Folder>,
    older: Vec<Box<str>>,
}

impl<E, L: FnMut(&str) -> Result<Folder, E>> Survey<L> {
    fn list(&mut self, folder: &str) -> Result<Folder, SurveyError<E>> {
        if let Some(listing) = self.probed.remove(folder) {
            return Ok(listing);
        }
        self.listings += 1;
        if self.listings > MAX_LISTINGS {
            return Err(SurveyError::TooManyFolders);
        }
        (self.list)(folder).map_err(SurveyError::Listing)
    }

    /// The levels below `folder`, or `None` if it holds no files yet and so cannot tell.
    fn probe(
        &mut self,
        folder: &str,
        above: Option<Level>,
        depth: u32,
    ) -> Result<Option<Vec<Level>>, SurveyError<E>> {
        if depth == 0 {
            return Ok(Some(Vec::new()));
        }
        let listing = self.list(folder)?;
        let mut names: Vec<_> = listing.folders.iter().filter(|name| !is_hidden(name)).collect();
        let mut best = (listing.has_files
            || names.iter().any(|name| !Level::of(name).may_follow(above)))
        .then(Vec::new);
        names.retain(|name| Level::of(name).may_follow(above));
        names.sort_by_cached_key(|name| Reverse((Level::of(name).style, sort_key(name))));
        for name in names.into_iter().take(MAX_PROBES) {
            let level = Level::of(name);
            let Some(mut layout) = self.probe(&join(folder, name), Some(level), depth - 1)? else {
                continue;
            };
            layout.insert(0, level);
            // One plain folder may hold files, and the next one partitions.
            let partitioned = layout.iter().any(|level| level.style != Style::Word);
            best = Some(layout);
            if partitioned {
                break;
            }
        }
        self.probed.insert(folder.to_owned(), listing);
        Ok(best)
    }

    fn newest(
        &mut self,
        folder: &str,
        layout: &[Level],
        depth: usize,
        wanted: usize,
    ) -> Result<Vec<Box<str>>, SurveyError<E>> {
        let Some((level, deeper)) = layout[depth..].split_first() else {
            return Ok(vec![folder.into()]);
        };
        let names = self.list(folder)?.folders;
        let fitting = names.iter().filter(|name| fits(name, *level));
        let mut children: Vec<_> = fitting.map(|name| join(folder, name)).collect();
        sort_newest_first(&mut children, layout);
        // In `region=…/day=…` any region may hold the newest day.
        let in_order = level.tells_time || !deeper.iter().any(|level| level.tells_time);
        let mut found = Vec::new();
        for child in children {
            let left = if in_order { wanted - found.len() } else { wanted };
            if left == 0 {
                self.note_older([child]);
            } else {
                found.extend(self.newest(&child, layout, depth + 1, left)?);
            }
        }
        sort_newest_first(&mut found, layout);
        self.note_older(found.split_off(wanted.min(found.len())));
        Ok(found)
    }

    fn note_older(&mut self, folders: impl IntoIterator<Item = Box<str>>) {
        self.older.extend(folders.into_iter().take(MAX_OLDER + 1 - self.older.len()));
    }
}
