//! The origin: files that are overwritten and renamed, and the right bytes of each version.

use std::sync::LazyLock;

use fastrand::Rng;
use ringcache_engine::{FileId, PageKey};

use crate::plan::{Plan, pick};

const NOISE_STARTS: usize = 1 << 20;

/// A page is a window into this, which costs nothing to make.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 2 * NOISE_STARTS];
    Rng::with_seed(0).fill(&mut noise);
    noise
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VersionId(pub usize);

impl VersionId {
    pub fn file_id(self) -> FileId {
        FileId((self.0 as u128).to_le_bytes())
    }

    pub fn of(id: FileId) -> Self {
        Self(u128::from_le_bytes(id.0) as usize)
    }

    pub fn key(self, page: u32) -> PageKey {
        PageKey { file: self.file_id(), page }
    }
}

struct Version {
    bytes: usize,
    /// Every path that it has had; the last is current.
    paths: Vec<String>,
}

pub struct Files {
    pub page_bytes: usize,
    versions: Vec<Version>,
    current: Vec<VersionId>,
    max_bytes: usize,
    folder_bytes: usize,
    purges_only_files: bool,
}

impl Files {
    pub fn new(plan: &Plan, random: &mut Rng) -> Self {
        let mut files = Self {
            page_bytes: plan.page_bytes,
            versions: Vec::new(),
            current: Vec::new(),
            max_bytes: plan.max_file_pages * plan.page_bytes,
            folder_bytes: plan.folder_bytes,
            purges_only_files: plan.purges_only_files,
        };
        for number in 0..plan.files {
            let version = files.add_version(files.random_path(number, random), random);
            files.current.push(version);
        }
        files
    }

    /// Some files are hotter than others.
    pub fn choose(&self, random: &mut Rng) -> VersionId {
        let among = pick(random, [3, self.current.len()]);
        self.current[random.usize(..among)]
    }

    pub fn overwrite(&mut self, random: &mut Rng) -> VersionId {
        let number = random.usize(..self.current.len());
        self.current[number] = self.add_version(self.path(self.current[number]).into(), random);
        self.current[number]
    }

    pub fn rename(&mut self, random: &mut Rng) -> VersionId {
        let number = random.usize(..self.current.len());
        let path = self.random_path(number, random);
        self.versions[self.current[number].0].paths.push(path);
        self.current[number]
    }

    /// A file that no client reads.
    pub fn add_page_sized(&mut self) -> VersionId {
        let paths = vec![format!("/probes/{}", self.versions.len())];
        self.versions.push(Version { bytes: self.page_bytes, paths });
        VersionId(self.versions.len() - 1)
    }

    pub fn path(&self, version: VersionId) -> &str {
        self.versions[version.0].paths.last().expect("a path")
    }

    /// A file, one of the folders above it, or everything.
    pub fn random_prefix(&self, random: &mut Rng) -> String {
        let depth = if self.purges_only_files { 3 } else { pick(random, [0, 1, 2, 2, 2, 3, 3, 3]) };
        let path = self.path(self.choose(random));
        path.split('/').take(depth + 1).collect::<Vec<_>>().join("/")
    }

    /// Those that have had a path there.
    pub fn ever_under(&self, prefix: &str) -> impl Iterator<Item = VersionId> {
        self.ids().filter(|id| self.versions[id.0].paths.iter().any(|it| is_under(it, prefix)))
    }

    /// Those that were never anywhere else: an absent disk may know a file by an old name.
    pub fn wholly_under(&self, prefix: &str) -> Vec<VersionId> {
        let paths = |id: &VersionId| self.versions[id.0].paths.iter();
        self.ids().filter(|id| paths(id).all(|it| is_under(it, prefix))).collect()
    }

    pub fn pages(&self, version: VersionId) -> u32 {
        self.versions[version.0].bytes.div_ceil(self.page_bytes) as u32
    }

    pub fn keys_of(&self, version: VersionId) -> impl Iterator<Item = PageKey> {
        (0..self.pages(version)).map(move |page| version.key(page))
    }

    pub fn keys(&self) -> impl Iterator<Item = PageKey> {
        self.ids().flat_map(|version| self.keys_of(version))
    }

    pub fn content(&self, version: VersionId, page: u32) -> &'static [u8] {
        let rest = self.versions[version.0].bytes - page as usize * self.page_bytes;
        let start = (version.key(page).digest() as usize ^ self.page_bytes) % NOISE_STARTS;
        &NOISE[start..start + rest.min(self.page_bytes)]
    }

    fn ids(&self) -> impl Iterator<Item = VersionId> {
        (0..self.versions.len()).map(VersionId)
    }

    fn add_version(&mut self, path: String, random: &mut Rng) -> VersionId {
        let any = random.usize(1..=self.max_bytes);
        let whole = any.next_multiple_of(self.page_bytes);
        let bytes = pick(random, [any, any, whole, whole - 1, whole + 1, any % 5000 + 1]);
        self.versions.push(Version { bytes, paths: vec![path] });
        VersionId(self.versions.len() - 1)
    }

    fn random_path(&self, number: usize, random: &mut Rng) -> String {
        let (table, day) = (random.u8(..3), random.u8(..3));
        format!("/t{table}/{}{day}/{number}", "d".repeat(self.folder_bytes))
    }
}

fn is_under(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
