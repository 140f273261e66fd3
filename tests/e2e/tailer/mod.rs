//! Tailers, their watchers, and servers that rely on them.

mod faults;
mod pages;
mod scripted;
mod visibility;
mod watching;

use std::cell::Cell;
use std::fmt::Debug;

use futures::TryStreamExt;
use ringcache_client::{Client, Code, OpenOptions};
use ringcache_testkit::{Hdfs, Serve, Server, wait_for};
use tokio::runtime::Runtime;

use crate::site::{PROGRAM, Site};

/// So deep that changing it alters nothing that tests look at.
const MARKER: &str = "/~/~/~/~";

fn tail(hdfs: &Hdfs) -> Serve {
    Serve::tailer(PROGRAM)
        .set("--origin", hdfs.uri())
        .set("--user", hdfs.superuser())
        .env("HADOOP_CONF_DIR", hdfs.conf_dir())
}

/// A server that only events can tell of a change.
fn trusting(site: &Site, hdfs: &Hdfs, tailers: &[&Server]) -> Serve {
    let addresses: Vec<_> = tailers.iter().map(|tailer| tailer.address.as_str()).collect();
    site.serve_hdfs(hdfs)
        .set("--tailer", addresses.join(","))
        .set("--max-staleness", "1h")
        .set("--permission-ttl", "1h")
}

/// A server, read as the user `bob`.
struct Node {
    server: Server,
    client: Client,
    runtime: Runtime,
    marks: Cell<u64>,
}

impl Node {
    fn start(serve: &Serve) -> Self {
        let (server, runtime) = (serve.start(), Runtime::new().unwrap());
        let client = runtime.block_on(Client::connect(&server.address)).unwrap().as_user("bob");
        Self { server, client, runtime, marks: Cell::new(0) }
    }

    fn read(&self, path: &str) -> Result<String, Code> {
        self.read_with(path, OpenOptions::default())
    }

    fn read_with(&self, path: &str, options: OpenOptions) -> Result<String, Code> {
        let bytes = self.runtime.block_on(async {
            self.client.open_with(path, options).await?.read_at(0, 1 << 16).await
        });
        bytes.map(|it| String::from_utf8_lossy(&it).into()).map_err(|error| error.code().unwrap())
    }

    fn names(&self, path: &str) -> Vec<String> {
        let names = self.client.list(path).map_ok(|entry| entry.name).try_collect();
        self.runtime.block_on(names).unwrap()
    }

    fn modified_ms(&self, path: &str) -> u64 {
        self.runtime.block_on(self.client.stat(path)).unwrap().modified_ms
    }

    fn hits(&self) -> u64 {
        self.server.metric("ringcache_metadata_hits_total")
    }

    fn wait_until_current(&self, current: bool) {
        let is_so = || self.server.metric("ringcache_metadata_current") == u64::from(current);
        wait_for("the server's trust to change", || is_so().then_some(()));
    }

    /// Looks until the server answers from memory.
    #[track_caller]
    fn remember<T>(&self, look: impl Fn(&Self) -> T) -> T {
        wait_for("an answer from memory", || {
            let (before, seen) = (self.hits(), look(self));
            (self.hits() > before).then_some(seen)
        })
    }

    #[track_caller]
    fn wait_to_see<T: PartialEq + Debug>(&self, expected: T, look: impl Fn(&Self) -> T) {
        wait_for(&format!("{expected:?}"), || (look(self) == expected).then_some(()));
    }

    /// Returns once the server has heard of every change so far. Events come in order.
    fn catch_up(&self, hdfs: &Hdfs) {
        let mark = self.marks.get() + 1;
        self.marks.set(mark);
        if mark == 1 {
            hdfs.mkdirs(MARKER);
            // The creation's own event must not pass for the next one.
            self.remember(|node| node.modified_ms(MARKER));
            hdfs.set_times(MARKER, 0);
            self.wait_to_see(0, |node| node.modified_ms(MARKER));
        }
        self.remember(|node| node.modified_ms(MARKER));
        hdfs.set_times(MARKER, mark);
        self.wait_to_see(mark, |node| node.modified_ms(MARKER));
    }
}

fn text(content: &str) -> Result<String, Code> {
    Ok(content.into())
}
