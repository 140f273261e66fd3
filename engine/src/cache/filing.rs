//! What is done to whole files. It visits their own pages alone, and holds one lock at a time.

use std::ops::AddAssign;

use super::catalog::Catalog;
use super::tier::Resident;
use crate::{File, FileId, Label, Scope};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evicted {
    pub disk_bytes: u64,
    pub memory_bytes: u64,
}

impl AddAssign for Evicted {
    fn add_assign(&mut self, more: Self) {
        self.disk_bytes += more.disk_bytes;
        self.memory_bytes += more.memory_bytes;
    }
}

impl<P: Resident, F> Catalog<P, F> {
    /// See [`Store::open`](crate::Store::open).
    pub fn open(&self, id: FileId, label: Label) -> File {
        let file = self.files.open(id, label);
        self.files.replaced_by(&file).into_iter().for_each(|old| _ = self.evict(old));
        for key in self.files.pages_of(id, Some(&file.label)) {
            let digest = key.digest();
            self.disks.iter().for_each(|disk| disk.partition(digest).refile(&file, key.page));
            self.tier(key).refile(&file, key.page);
        }
        file
    }

    /// Under all its labels.
    pub fn evict(&self, id: FileId) -> Evicted {
        let mut evicted = Evicted::default();
        for key in self.files.pages_of(id, None) {
            let digest = key.digest();
            // The disks first: a read that finds it gone there does not bring it into memory.
            let disk_bytes = self.disks.iter().map(|it| it.partition(digest).remove(key)).sum();
            let page = self.tier(key).remove(key);
            evicted += Evicted { disk_bytes, memory_bytes: page.map_or(0, |it| it.bytes() as u64) };
        }
        evicted
    }

    /// Tells `found` of each version, and whether it was filed outside the scope's prefixes.
    pub fn evict_scope(&self, scope: &Scope, found: &mut dyn FnMut(FileId, bool)) -> Evicted {
        let mut evicted = Evicted::default();
        let by_name = scope.prefixes.iter().flat_map(|prefix| self.files.under(prefix));
        for file in by_name.chain(scope.versions.iter().flat_map(|id| self.files.find(*id))) {
            let names = self.files.find(file.id);
            found(file.id, names.iter().any(|it| !scope.covers_label(&it.label)));
            evicted += self.evict(file.id);
        }
        evicted
    }

    /// With those that are being written.
    pub fn disk_bytes_of(&self, id: FileId) -> u64 {
        let pages = self.files.pages_of(id, None);
        pages
            .flat_map(|key| {
                self.disks.iter().map(move |it| it.partition(key.digest()).bytes_of(key))
            })
            .sum()
    }
}

#[cfg(test)]
mod races;
