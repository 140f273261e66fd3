use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use ringcache_origin::{
    Entry, Error, ErrorKind, FileVersion, Listing, Origin, OriginPath, Reader, Run,
};
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mood {
    #[default]
    Working,
    Hung,
    /// Only the file of this length hangs.
    HungFor(u64),
    /// Writes some of the bytes, then fails.
    StopsInMidBody,
}

/// Every path that is a number is a file of that many bytes.
#[derive(Default)]
pub struct Scripted(Arc<State>);

#[derive(Default)]
struct State {
    mood: watch::Sender<Mood>,
    /// `None` while reads need none.
    confirmations: Mutex<Option<usize>>,
    /// A range for each run.
    reads: Mutex<Vec<Range<u64>>>,
    readers: Mutex<usize>,
}

pub fn content(range: Range<u64>) -> Vec<u8> {
    let pattern: Vec<u8> = (0..=250).collect();
    let (start, length) = ((range.start % 251) as usize, (range.end - range.start) as usize);
    pattern.repeat(length / 251 + 2)[start..start + length].to_vec()
}

impl Scripted {
    pub fn set(&self, mood: Mood) {
        self.0.mood.send_replace(mood);
    }

    pub fn take_reads(&self) -> Vec<Range<u64>> {
        std::mem::take(&mut self.0.reads.lock())
    }

    pub fn reads(&self) -> usize {
        self.0.reads.lock().len()
    }

    pub fn fetched_bytes(&self) -> u64 {
        self.0.reads.lock().iter().map(|it| it.end - it.start).sum()
    }

    /// From now on, like HDFS.
    pub fn demand_confirmations(&self) {
        *self.0.confirmations.lock() = Some(0);
    }

    pub fn confirmations(&self) -> usize {
        self.0.confirmations.lock().unwrap()
    }

    pub fn readers(&self) -> usize {
        *self.0.readers.lock()
    }
}

#[async_trait]
impl Origin for Scripted {
    fn uri(&self) -> &str {
        "scripted://"
    }

    fn locate(&self, _: &str) -> Option<Result<OriginPath, Error>> {
        None
    }

    async fn version(&self, _: &str, path: &OriginPath) -> Result<FileVersion, Error> {
        let length: u64 = path.as_str()[1..].parse().map_err(|_| absent())?;
        let id = u128::from(length).to_le_bytes();
        Ok(FileVersion { id, length, hdfs: None, uncacheable: None, links: Default::default() })
    }

    async fn reader(
        &self,
        _: &str,
        _: &OriginPath,
        version: &FileVersion,
    ) -> Result<Arc<dyn Reader>, Error> {
        *self.0.readers.lock() += 1;
        Ok(Arc::new(File { state: self.0.clone(), length: version.length }))
    }

    async fn status(&self, _: &str, _: &OriginPath) -> Result<Entry, Error> {
        Err(absent())
    }

    async fn list(&self, _: &str, _: &OriginPath, _: &str) -> Result<Listing, Error> {
        panic!("a library's bug");
    }
}

#[async_trait]
impl Reader for File {
    fn run(self: Arc<Self>, range: Range<u64>) -> Result<Box<dyn Run>, Error> {
        self.state.reads.lock().push(range.clone());
        Ok(Box::new(FileRun { file: self, position: range.start }))
    }

    fn needs_confirmation(&self) -> bool {
        self.state.confirmations.lock().is_some()
    }

    async fn confirm(&self) -> Result<(), Error> {
        self.state.confirmations.lock().iter_mut().for_each(|count| *count += 1);
        Ok(())
    }
}

struct File {
    state: Arc<State>,
    length: u64,
}

struct FileRun {
    file: Arc<File>,
    position: u64,
}

#[async_trait]
impl Run for FileRun {
    async fn read(&mut self, into: &mut [u8]) -> Result<(), Error> {
        let (File { state, length }, offset) = (&*self.file, self.position);
        let moves = |&mood: &Mood| mood != Mood::Hung && mood != Mood::HungFor(*length);
        if *state.mood.subscribe().wait_for(moves).await.unwrap() == Mood::StopsInMidBody {
            into[..99].copy_from_slice(&content(offset..offset + 99));
            return Err(Error::new(ErrorKind::Unavailable, "the body ended after 99 bytes"));
        }
        self.position += into.len() as u64;
        into.copy_from_slice(&content(offset..self.position));
        Ok(())
    }
}

fn absent() -> Error {
    Error::new(ErrorKind::NotFound, "no such file")
}
