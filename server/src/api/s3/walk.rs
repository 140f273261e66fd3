//! A bucket's keys and common prefixes, in S3's order. No I/O: it says which page of which
//! directory it needs next.

use ringcache_origin::{Entry, EntryKind, Listing, Versions};

use super::folder::{Folder, Item, MAX_WAITING, Order, Step};

/// Directories further up than this drop what they hold, and read it again on the way back.
const HOLDING_DEPTH: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Query {
    pub prefix: String,
    /// Empty for none.
    pub delimiter: String,
    /// Only greater keys and prefixes are given.
    pub after: String,
    /// Whether keys go into XML as they are, and not URL-encoded.
    pub is_plain: bool,
}

/// An object, or a common prefix with the first entry under it.
pub(super) struct Found {
    pub key: String,
    pub is_prefix: bool,
    pub entry: Entry,
    pub version: Option<[u8; 16]>,
}

pub(super) enum Next {
    Found(Found),
    /// [`Walk::take`] this page. The directory is a key: empty, or ending in `/`.
    List {
        directory: String,
        after: String,
    },
    End,
}

pub(super) struct Walk {
    query: Query,
    order: Order,
    room: usize,
    /// Each open directory with its key, outermost first.
    folders: Vec<(String, Folder)>,
}

impl Walk {
    pub fn new(order: Order, query: Query) -> Self {
        let prefix = query.prefix.clone();
        let (directory, name) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
        let mut walk = Self { query, order, room: MAX_WAITING, folders: Vec::new() };
        if directory.split_terminator('/').all(is_name) && !name.contains('\0') {
            walk.enter(directory.into(), name);
        }
        walk
    }

    pub fn is_plain(&self) -> bool {
        self.query.is_plain
    }

    /// How many entries it holds.
    pub fn weight(&self) -> usize {
        self.folders.iter().map(|(_, folder)| 1 + folder.waiting()).sum()
    }

    pub fn next(&mut self) -> Next {
        while let Some((directory, folder)) = self.folders.last_mut() {
            match folder.step() {
                Step::List(after) => return Next::List { directory: directory.clone(), after },
                Step::End => _ = self.folders.pop(),
                Step::Item(mut item) => {
                    item.key.insert_str(0, directory);
                    if let Some(found) = self.visit(item).filter(|it| it.key > self.query.after) {
                        self.query.after = found.key.clone();
                        return Next::Found(found);
                    }
                }
            }
        }
        Next::End
    }

    pub fn take(&mut self, listing: Listing, versions: &Versions) {
        if let Some((_, folder)) = self.folders.last_mut() {
            folder.take(listing, versions, self.room);
        }
    }

    fn visit(&mut self, Item { mut key, entry, version }: Item) -> Option<Found> {
        let Query { prefix, delimiter, .. } = &self.query;
        let cut = key[prefix.len()..].find(delimiter).filter(|_| !delimiter.is_empty());
        if let Some(at) = cut {
            key.truncate(prefix.len() + at + delimiter.len());
        }
        if cut.is_some() || entry.kind == EntryKind::File {
            return Some(Found { key, is_prefix: cut.is_some(), entry, version });
        }
        if let Some((_, far_up)) = self.folders.iter_mut().nth_back(HOLDING_DEPTH) {
            far_up.shrink_to(0);
        }
        self.enter(key, "");
        None
    }

    fn enter(&mut self, directory: String, name_prefix: &str) {
        let floor = match self.query.after.strip_prefix(&directory) {
            // The directory that the last page ended in may have more.
            Some(rest) => rest.split_inclusive('/').next().unwrap_or_default(),
            None if self.query.after < directory => "",
            None => return,
        };
        self.folders.push((directory, Folder::new(self.order, name_prefix, floor)));
    }
}

/// Whether a directory can have an entry of this name. S3 takes `..` and `//` literally.
pub(super) fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains('\0')
}

pub(super) fn is_directory_key(key: &str) -> bool {
    key.strip_suffix('/').is_some_and(|path| path.split('/').all(is_name))
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    /// Each directory's entries, in the origin's order.
    struct Tree(Order, BTreeMap<String, Vec<Entry>>);

    impl Tree {
        fn of(order: Order, files: &BTreeSet<String>) -> Self {
            let mut children: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
            for file in files {
                let mut directory = String::new();
                for part in file.split_inclusive('/') {
                    children.entry(directory.clone()).or_default().insert(part);
                    directory += part;
                }
            }
            let entry = |key: &str| Entry {
                name: key.trim_end_matches('/').into(),
                kind: if key.ends_with('/') { EntryKind::Directory } else { EntryKind::File },
                length: 0,
                modified_ms: 0,
                mode: 0,
                owner: String::new(),
                group: String::new(),
                file_id: 0,
                being_written: false,
            };
            let sorted = |keys: BTreeSet<&str>| {
                let mut entries: Vec<_> = keys.into_iter().map(entry).collect();
                match order {
                    Order::Bytes => entries.sort_by_key(|it| it.name.clone()),
                    Order::SignedBytes => entries.sort_by_cached_key(|it| {
                        it.name.bytes().map(|byte| byte as i8).collect::<Vec<_>>()
                    }),
                }
                entries
            };
            Self(order, children.into_iter().map(|(key, keys)| (key, sorted(keys))).collect())
        }

        /// The keys, how many pages they took, and the most entries that were held.
        fn walk(&self, query: &Query, page: usize, room: usize) -> (Vec<String>, usize, usize) {
            let mut walk = Walk { room, ..Walk::new(self.0, query.clone()) };
            let (mut keys, mut pages, mut peak) = (Vec::new(), 0, 0);
            loop {
                match walk.next() {
                    Next::Found(found) => keys.push(found.key),
                    Next::End => return (keys, pages, peak),
                    Next::List { directory, after } => {
                        let all = self.1.get(&directory).map_or(&[][..], |all| all);
                        let first = all.partition_point(|it| !self.0.precedes(&after, &it.name));
                        let entries = all[first..].iter().take(page).cloned().collect();
                        let more = first + page < all.len();
                        walk.take(
                            Listing { entries, more, left_out: Vec::new() },
                            &Versions::new(),
                        );
                        (pages, peak) = (pages + 1, peak.max(walk.weight()));
                    }
                }
            }
        }
    }

    /// As S3's reference defines it.
    fn expected(files: &BTreeSet<String>, query: &Query) -> Vec<String> {
        let Query { prefix, delimiter, after, .. } = query;
        let rolled_up = files.iter().filter_map(|key| {
            Some(match key.strip_prefix(prefix)?.split_once(delimiter) {
                Some((start, _)) if !delimiter.is_empty() => format!("{prefix}{start}{delimiter}"),
                _ => key.clone(),
            })
        });
        rolled_up.filter(|key| key > after).collect::<BTreeSet<_>>().into_iter().collect()
    }

    #[test]
    fn any_tree_is_listed_as_s3_would_list_its_files() {
        const LETTERS: [char; 10] = ['/', '/', '-', '0', 'a', 'b', '\x7f', '\u{80}', 'é', '語'];
        for seed in 0..1500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (page, room) = (random.usize(1..4), random.usize(1..6));
            let mut text = |longest| -> String {
                (0..random.usize(..=longest)).map(|_| LETTERS[random.usize(..10)]).collect()
            };
            let mut files = BTreeSet::<String>::new();
            for number in 0..60 {
                let file = "a/".repeat(if seed % 10 == 0 { number % 12 } else { 0 }) + &text(4);
                let inside = |inner: &str, outer: &str| inner.starts_with(&format!("{outer}/"));
                if file.split('/').all(is_name)
                    && !files.iter().any(|other| inside(other, &file) || inside(&file, other))
                {
                    files.insert(file);
                }
            }
            let delimiter = if seed % 3 == 0 { "/".into() } else { text(2) };
            let query = Query {
                prefix: text(seed as usize % 4 / 2 * 2),
                delimiter,
                after: text(3),
                is_plain: false,
            };
            for order in [Order::Bytes, Order::SignedBytes] {
                let (keys, ..) = Tree::of(order, &files).walk(&query, page, room);
                assert_eq!(keys, expected(&files, &query), "seed {seed}, {order:?}, {query:?}");
            }
        }
    }

    #[test]
    fn a_large_directory_takes_linear_time_and_bounded_memory_whatever_its_names() {
        let names: [fn(u32) -> String; 3] = [
            |number| format!("part-{number:05}"),
            |number| format!("表-{number:05}"),
            |number| format!("{}{number}", ["é", "e", "語é", "語e"][number as usize % 4]),
        ];
        for name in names {
            let files: BTreeSet<_> = (0..10_000).map(name).collect();
            let tree = Tree::of(Order::SignedBytes, &files);
            let (keys, pages, peak) = tree.walk(&Query::default(), 100, 800);
            assert!(keys.iter().eq(&files));
            assert!(pages <= 250 && peak <= 801, "{pages} pages, {peak} held");

            let after = keys[9_899].clone();
            let (keys, pages, _) = tree.walk(&Query { after, ..Query::default() }, 100, 800);
            assert!(keys.len() == 100 && pages <= 12, "{pages} pages for the last 100");
        }
    }
}
