//! Lists the files to warm, and takes room for each.

use anyhow::Result;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use ringcache_client::{Code, Error, OpenOptions};
use ringcache_rules::partition::folder_of;
use xxhash_rust::xxh3::xxh3_128;

use super::job::{FileRanges, Job, check_count};
use crate::progress;
use crate::targets::{Target, expand};
use crate::walk::{Found, Walk};

const CONCURRENT_TARGETS: usize = 16;

impl Job {
    /// A target that is not found is reported, and the others are warmed.
    pub(super) async fn find_targets(&mut self, what: &str, targets: Vec<Target>) -> Result<()> {
        let (mut roots, bar) = (Vec::new(), progress::bytes("listing", None));
        for target in targets {
            match target {
                Target::Path(path) => {
                    self.named.insert(path.clone());
                    roots.push(path);
                }
                Target::Glob(pattern) => match expand(&self.client, &pattern).await {
                    Ok(paths) => roots.extend(paths),
                    Err(error) => bar.suspend(|| self.fail(&error)),
                },
            }
        }
        let (client, is_alone) = (self.client.clone(), roots.len() == 1 && self.failures == 0);
        let walks = stream::iter(&roots).map(|root| Walk::new(&client, root));
        let mut walks = walks.buffered(CONCURRENT_TARGETS);
        while let Some(walk) = walks.next().await {
            match walk {
                Ok(walk) => self.follow(what, walk, |_| true, &bar).await?,
                Err(error) if is_alone => return Err(error),
                Err(error) => bar.suspend(|| self.skip(error))?,
            }
        }
        Ok(())
    }

    pub(super) async fn find(&mut self, root: &str, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let walk = Walk::new(&self.client, root).await?;
        self.follow(root, walk, wanted, &progress::bytes("listing", None)).await
    }

    async fn follow(
        &mut self,
        what: &str,
        mut walk: Walk,
        wanted: impl Fn(&str) -> bool,
        bar: &ProgressBar,
    ) -> Result<()> {
        while let Some(found) = walk.next().await {
            match found {
                Ok(file) if wanted(&file.path) => {
                    bar.inc(file.length);
                    self.add(what, file).await?;
                }
                Ok(_) => {}
                // A writer's staging folder comes and goes.
                Err(error)
                    if error.downcast_ref().and_then(Error::code) == Some(Code::NotFound) => {}
                Err(error) => bar.suspend(|| self.skip(error))?,
            }
        }
        Ok(())
    }

    pub(super) async fn add(&mut self, what: &str, Found { path, length }: Found) -> Result<()> {
        if !self.listed.files.insert(xxh3_128(path.as_bytes())) {
            return Ok(());
        }
        if !self.is_in_passed_folder(&path).await {
            self.estimate.take(what, &path, 0..length)?;
        }
        let ranges = std::iter::once(0..length).collect();
        self.files.push(FileRanges { path, ranges, whole: true });
        check_count(what, self.files.len())
    }

    /// A table's old partitions take no room. One file answers for its folder, but only in the
    /// estimate: each is still offered to the node.
    async fn is_in_passed_folder(&mut self, path: &str) -> bool {
        if !self.has_rules {
            return false;
        }
        let folder = xxh3_128(folder_of(path).as_bytes());
        if let Some(passed) = self.listed.passed.get(&folder) {
            return *passed;
        }
        let file = self.client.open_with(path, OpenOptions::default().only_if_cached()).await;
        let passed = file.is_err_and(|error| error.code() == Some(Code::NotCached));
        self.listed.passed.insert(folder, passed);
        passed
    }
}
