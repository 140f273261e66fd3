//! A tailer over scripted NameNodes, for faults that a shared cluster cannot be given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use ringcache_client::{Code, Heartbeat, Notice, Resync, TxId, WatchOptions, Watcher};
use ringcache_origin::{Edit, EditKind, EditLog, Edits, Error, ErrorKind, OriginPath};
use ringcache_tailer::{Limits, Tailer};
use tokio::net::TcpListener;

const TIMEOUT: Duration = Duration::from_secs(120);
const EDITS_A_READ: u64 = 1000;

#[derive(Clone, Copy)]
enum NameNode {
    /// It believes that it is active, and that the log ends here.
    Writer(u64),
    Standby,
    Down,
}
use NameNode::{Down, Standby, Writer};

/// Transaction N deletes `/N`.
struct Script {
    uri: &'static str,
    root: OriginPath,
    names: [String; 2],
    name_nodes: Mutex<[NameNode; 2]>,
}

impl Script {
    fn new(uri: &'static str) -> Arc<Self> {
        let names = ["a", "b"].map(String::from);
        let name_nodes = Mutex::new([Writer(10), Standby]);
        Arc::new(Self { uri, root: OriginPath::root(), names, name_nodes })
    }

    fn set(&self, name_nodes: [NameNode; 2]) {
        *self.name_nodes.lock() = name_nodes;
    }
}

#[async_trait]
impl EditLog for Script {
    fn file_system(&self) -> &str {
        self.uri
    }

    fn root(&self) -> &OriginPath {
        &self.root
    }

    fn locate(&self, uri: &str) -> Option<Result<OriginPath, Error>> {
        Some(OriginPath::parse(&format!("/{}", uri.strip_prefix(self.uri)?)))
    }

    fn name_nodes(&self) -> &[String] {
        &self.names
    }

    async fn head(&self, name_node: usize) -> Result<Option<u64>, Error> {
        match self.name_nodes.lock()[name_node] {
            Writer(head) => Ok(Some(head)),
            Standby => Ok(None),
            Down => Err(Error::new(ErrorKind::Unavailable, "down")),
        }
    }

    async fn read(&self, name_node: usize, after: u64) -> Result<Result<Edits, String>, Error> {
        let standby = || Error::new(ErrorKind::Unavailable, "standby");
        let synced = self.head(name_node).await?.ok_or_else(standby)?;
        let last = synced.clamp(after, after + EDITS_A_READ);
        let edit = |txid| Edit { txid, path: format!("/{txid}"), kind: EditKind::Delete };
        Ok(Ok(Edits { last, synced, edits: (after + 1..=last).map(edit).collect() }))
    }
}

async fn start(scripts: &[&Arc<Script>], limits: Limits) -> String {
    let logs = scripts.iter().map(|&script| script.clone() as Arc<dyn EditLog>).collect();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(Tailer::start(logs, limits).await.unwrap().serve(listener, Arc::default()));
    address
}

async fn watch(tailers: &str, prefix: &str, after: u64) -> Watcher {
    let mut options = WatchOptions::default();
    (options.prefixes, options.after) = (vec![prefix.into()], Some(TxId(after)));
    Watcher::connect(tailers.parse().unwrap(), options).await.unwrap()
}

/// The transactions and resyncs that come before the first heartbeat that `ends` picks.
async fn until(
    watcher: &mut Watcher,
    ends: impl Fn(&Heartbeat) -> bool,
) -> (Vec<u64>, Vec<Resync>) {
    let (mut txids, mut resyncs, began) = (Vec::new(), Vec::new(), Instant::now());
    loop {
        assert!(began.elapsed() < TIMEOUT, "gave up after {txids:?} and {resyncs:?}");
        match watcher.next().await {
            Ok(Notice::Event(event)) => txids.push(event.txid.0),
            Ok(Notice::Resync { reason, .. }) => resyncs.push(reason),
            Ok(Notice::Heartbeat(heartbeat)) if ends(&heartbeat) => return (txids, resyncs),
            _ => {}
        }
    }
}

/// What comes before the watcher is proven current as of now.
async fn drain(watcher: &mut Watcher) -> (Vec<u64>, Vec<Resync>) {
    let now = Some(Instant::now());
    until(watcher, |heartbeat| heartbeat.current_as_of >= now).await
}

#[tokio::test]
async fn a_deposed_name_node_cannot_prove_a_watcher_current() {
    let script = Script::new("hdfs://lake");
    let mut watcher = watch(&start(&[&script], Limits::default()).await, "/", 10).await;
    assert_eq!(drain(&mut watcher).await, (vec![], vec![]));
    script.set([Writer(10), Writer(13)]);
    assert_eq!(drain(&mut watcher).await, (vec![11, 12, 13], vec![]));

    for no_true_writer in [[Writer(10), Down], [Standby, Standby]] {
        script.set(no_true_writer);
        let since = Instant::now();
        let heard = until(&mut watcher, |heartbeat| {
            assert!(heartbeat.current_as_of < Some(since));
            since.elapsed() > Duration::from_secs(2)
        });
        assert_eq!(heard.await, (vec![], vec![]));
    }
    script.set([Down, Writer(14)]);
    assert_eq!(drain(&mut watcher).await, (vec![14], vec![]));
}

#[tokio::test]
async fn a_slow_watcher_catches_up_from_the_name_node_within_a_limit_and_resyncs_past_it() {
    let (script, mut limits) = (Script::new("hdfs://lake"), Limits::default());
    (limits.backlog_bytes, limits.catch_up_transactions) = (1, 10_000);
    let tailer = start(&[&script], limits).await;
    let (mut slow, mut pace) = (watch(&tailer, "/", 10).await, watch(&tailer, "/none", 10).await);
    script.set([Writer(5000), Standby]);
    drain(&mut pace).await;
    assert_eq!(drain(&mut slow).await, ((11..=5000).collect(), vec![]));
    script.set([Writer(20_000), Standby]);
    drain(&mut pace).await;
    assert_eq!(drain(&mut slow).await, (vec![], vec![Resync::TooSlow]));
    script.set([Writer(20_001), Standby]);
    assert_eq!(drain(&mut slow).await, (vec![20_001], vec![]));
}

#[tokio::test]
async fn replies_that_are_cut_for_size_leave_nothing_out() {
    let script = Script::new("hdfs://lake");
    let tailer = start(&[&script], Limits::default()).await;
    script.set([Writer(100_000), Standby]);
    assert_eq!(drain(&mut watch(&tailer, "/99999", 10).await).await, (vec![99_999], vec![]));
    assert_eq!(drain(&mut watch(&tailer, "/", 10).await).await, ((11..=100_000).collect(), vec![]));
}

#[tokio::test]
async fn a_log_that_went_back_or_never_got_so_far_is_a_resync() {
    let script = Script::new("hdfs://lake");
    let tailer = start(&[&script], Limits::default()).await;
    let mut watcher = watch(&tailer, "/", 500).await;
    assert_eq!(drain(&mut watcher).await, (vec![], vec![Resync::UnknownPosition]));
    script.set([Writer(3), Standby]);
    assert_eq!(drain(&mut watcher).await, (vec![], vec![Resync::Gap]));
    script.set([Writer(4), Standby]);
    assert_eq!(drain(&mut watcher).await, (vec![4], vec![]));
}

#[tokio::test]
async fn a_watcher_leaves_a_tailer_that_is_cut_off_and_takes_its_added_prefixes_along() {
    let (cut_off, healthy) = (Script::new("hdfs://lake"), Script::new("hdfs://lake"));
    let first = start(&[&cut_off], Limits::default()).await;
    let second = start(&[&healthy], Limits::default()).await;
    let mut watcher = watch(&format!("{first},{second}"), "/11", 10).await;
    watcher.prefixes().add("/13").await.unwrap();
    assert_eq!(watcher.prefixes().add("bad").await.unwrap_err().code(), Some(Code::InvalidPath));
    cut_off.set([Down, Down]);
    healthy.set([Writer(14), Standby]);
    assert_eq!(drain(&mut watcher).await, (vec![11, 13], vec![]));
}

#[tokio::test]
async fn nameservices_are_followed_apart() {
    let (lake, pond) = (Script::new("hdfs://lake"), Script::new("hdfs://pond"));
    let tailer = start(&[&lake, &pond], Limits::default()).await;
    let mut of_lake = watch(&tailer, "/", 10).await;
    let mut of_pond = watch(&tailer, "hdfs://pond/", 10).await;
    lake.set([Down, Down]);
    pond.set([Writer(12), Standby]);
    assert_eq!(drain(&mut of_pond).await, (vec![11, 12], vec![]));
    lake.set([Standby, Writer(11)]);
    assert_eq!(drain(&mut of_lake).await, (vec![11], vec![]));
    let mixed = of_lake.prefixes().add("hdfs://pond/a").await;
    assert_eq!(mixed.unwrap_err().code(), Some(Code::Unsupported));
}
