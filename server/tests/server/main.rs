//! A real node and real sockets, over an origin whose faults and timing the tests control.

mod isolation;
mod leases;
mod limits;
mod misses;
mod origin;
mod sharing;
mod streams;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use ringcache_client::Client;
use ringcache_server::{Node, ServeArgs};
use tempfile::TempDir;

use self::origin::Scripted;

const PAGE: u64 = 128 << 10;

struct Bench {
    node: Node,
    origin: Arc<Scripted>,
    _cache: TempDir,
}

/// Runs `test` against a new node with 128 KiB pages.
fn with_node(flags: &[&str], test: impl AsyncFnOnce(&Bench, Client)) {
    let cache = tempfile::tempdir().unwrap();
    let fixed = format!(
        "serve --origin scripted --cache {}:32MiB --listen 127.0.0.1:0 --http 127.0.0.1:0 \
         --page-size 128KiB --memory 32MiB --cores 2",
        cache.path().display()
    );
    let words = fixed.split_whitespace().chain(flags.iter().copied());
    let command = Command::new("serve").args_override_self(true);
    let matches = ServeArgs::augment_args(command).get_matches_from(words);
    let config = ServeArgs::from_arg_matches(&matches).unwrap().flags;
    let origin = Arc::new(Scripted::default());
    let node = Node::start(&config, |_| Ok(origin.clone())).unwrap();
    let bench = Bench { node, origin, _cache: cache };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let run = async { test(&bench, bench.connect().await).await };
        tokio::time::timeout(Duration::from_secs(120), run).await.expect("the test hung");
    });
}

impl Bench {
    async fn connect(&self) -> Client {
        Client::connect(&self.node.address.to_string()).await.unwrap()
    }
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
