//! Both origins against the real thing. The HDFS tests need `scripts/hdfs start --ha --datanodes 5`.

mod addresses;
mod directory;
mod hdfs_faults;
mod hdfs_reads;
mod hdfs_versions;
mod name_node_faults;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ringcache_origin::{
    Error, ErrorKind, FileVersion, Options, Origin, OriginPath, Reader, Run, connect,
};
use ringcache_testkit::Hdfs;
use tokio::runtime::Runtime;

const MIB: usize = 1 << 20;
const PATIENT: Duration = Duration::from_secs(120);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// An origin as one user sees it, without `async`.
struct View {
    origin: Arc<dyn Origin>,
    user: &'static str,
}

impl View {
    fn new(uri: &str, options: &Options) -> Self {
        Self { origin: connect(uri, options).unwrap(), user: "alice" }
    }

    fn of(hdfs: &Hdfs) -> Self {
        Self::new(
            &hdfs.uri(),
            &Options {
                deadline: PATIENT,
                hadoop_conf_dir: Some(hdfs.conf_dir()),
                ..Options::default()
            },
        )
    }

    fn as_user(&self, user: &'static str) -> Self {
        Self { origin: self.origin.clone(), user }
    }

    fn version(&self, file: &str) -> Result<FileVersion, Error> {
        let version = RUNTIME.block_on(self.origin.version(self.user, &path(file)))?;
        RUNTIME.block_on(self.origin.readable(self.user, &path(file), version))
    }

    fn id(&self, file: &str) -> [u8; 16] {
        self.version(file).unwrap().id
    }

    fn bind(&self, file: &str, version: &FileVersion) -> Result<Arc<dyn Reader>, Error> {
        RUNTIME.block_on(self.origin.reader(self.user, &path(file), version))
    }

    fn open(&self, file: &str) -> Arc<dyn Reader> {
        self.bind(file, &self.version(file).unwrap()).unwrap()
    }

    /// In one run, a page at a time, as the server does.
    fn contents(&self, file: &str) -> Vec<u8> {
        let version = self.version(file).unwrap();
        let reader = self.bind(file, &version).unwrap();
        read(&reader, 0, version.length as usize).unwrap()
    }

    fn status(&self, file: &str) -> Result<ringcache_origin::Entry, Error> {
        RUNTIME.block_on(self.origin.status(self.user, &path(file)))
    }

    fn page(&self, directory: &str, after: &str) -> Result<(Vec<String>, bool), Error> {
        let listing = RUNTIME.block_on(self.origin.list(self.user, &path(directory), after))?;
        assert!(listing.entries.len() <= 1000);
        Ok((listing.entries.into_iter().map(|entry| entry.name).collect(), listing.more))
    }

    fn names(&self, directory: &str) -> Vec<String> {
        let mut all: Vec<String> = Vec::new();
        loop {
            let (names, more) = self.page(directory, all.last().map_or("", |last| last)).unwrap();
            all.extend(names);
            if !more {
                return all;
            }
        }
    }
}

fn path(text: &str) -> OriginPath {
    OriginPath::parse(text).unwrap()
}

fn read(reader: &Arc<dyn Reader>, offset: usize, length: usize) -> Result<Vec<u8>, Error> {
    next(&mut reader.clone().run(offset as u64..(offset + length) as u64)?, length)
}

fn next(run: &mut Box<dyn Run>, length: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; length];
    for page in bytes.chunks_mut(MIB) {
        RUNTIME.block_on(run.ready())?;
        RUNTIME.block_on(run.read(page))?;
    }
    Ok(bytes)
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, cause: &str) {
    let Err(error) = result else { panic!("expected {kind:?}, but it succeeded") };
    assert!(error.kind == kind && error.message.contains(cause), "{error:?}");
}

fn confirm(reader: &Arc<dyn Reader>) -> Result<(), Error> {
    RUNTIME.block_on(reader.confirm())
}

/// The promise to a reader whose file has changed.
#[track_caller]
fn assert_old_or_changed(reader: &Arc<dyn Reader>, offset: usize, old: &[u8]) {
    match read(reader, offset, old.len() - offset).and_then(|bytes| confirm(reader).map(|()| bytes))
    {
        Ok(bytes) => assert!(bytes == old[offset..], "new bytes under the old version"),
        Err(error) => assert_eq!(error.kind, ErrorKind::Changed, "{error}"),
    }
}
