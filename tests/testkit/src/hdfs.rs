//! Drives the cluster that `scripts/hdfs start --ha --datanodes 5` runs, through its control port,
//! or the one from `scripts/hdfs start --kerberos`, whose directory has `-kerberos` added.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Outcome, Server};

#[derive(Clone, Copy, Debug, Default)]
pub struct FileOptions<'a> {
    /// A multiple of 512; at least 1 MiB with erasure coding.
    pub block_size: Option<u64>,
    /// One by default.
    pub replication: Option<u16>,
    /// `RS-3-2-1024k` or `XOR-2-1-1024k`.
    pub ec_policy: Option<&'a str>,
    pub owner: Option<&'a str>,
    pub mode: Option<u16>,
    /// Flush, and leave the file open until [`Hdfs::close`].
    pub hold_open: bool,
}

/// One test's hold on the cluster, with a fresh directory of its own that is deleted on drop.
///
/// Paths are under that directory, so they are the paths of an origin at [`Hdfs::uri`].
/// Operations run as the superuser. A test takes one `Hdfs`: a second could wait for the first.
pub struct Hdfs {
    state: PathBuf,
    root: String,
    exclusive: bool,
    _lock: File,
    _own_cluster: Option<OwnCluster>,
}

/// Stops the cluster in its directory when it is dropped.
struct OwnCluster(tempfile::TempDir);

impl OwnCluster {
    fn script(&self) -> Command {
        let mut script =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/hdfs"));
        script.env("RINGCACHE_HDFS_DIR", self.0.path());
        script
    }
}

impl Drop for OwnCluster {
    fn drop(&mut self) {
        let _ = self.script().arg("stop").status();
    }
}

impl Hdfs {
    /// Shares the cluster with other tests.
    pub fn shared() -> Self {
        Self::attach("", false)
    }

    /// Has the cluster alone, in all processes: to fail over, stop DataNodes or read counters.
    pub fn exclusive() -> Self {
        Self::attach("", true)
    }

    /// Starts a cluster of one NameNode and one DataNode for this test, with `KEY=VALUE` settings.
    pub fn own(settings: &[&str]) -> Self {
        let cluster = OwnCluster(tempfile::tempdir().expect("a directory for the cluster"));
        Outcome::of(cluster.script().arg("start").args(settings.iter().flat_map(|it| ["-D", it])))
            .text();
        let mut hdfs = Self::attach_in(cluster.0.path().into(), true);
        hdfs._own_cluster = Some(cluster);
        hdfs
    }

    /// Shares the Kerberos cluster, which has one NameNode and one DataNode.
    pub fn kerberos() -> Self {
        Self::attach("-kerberos", false)
    }

    /// Has the Kerberos cluster alone, with its NameNode and DataNode at this protection level:
    /// `authentication`, `integrity` or `privacy`.
    pub fn kerberos_at(level: &str) -> Self {
        let hdfs = Self::attach("-kerberos", true);
        hdfs.call::<()>(json!({"op": "protect", "level": level}), &[]);
        hdfs
    }

    /// A file of the Kerberos cluster's KDC: `krb5.conf`, or `NAME.keytab` for `ringcache`, which is
    /// a proxy user for everyone, the superuser `hdfs`, `alice` or `bob`.
    pub fn kdc_file(&self, name: &str) -> PathBuf {
        self.state.join("kdc").join(name)
    }

    /// Makes a principal whose tickets last so long, or gives it a new key. Returns its keytab.
    pub fn add_principal(&self, name: &str, seconds: u32) -> PathBuf {
        let mut script =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/kdc"));
        script
            .args(["add", name, &seconds.to_string()])
            .env("RINGCACHE_KDC_DIR", self.kdc_file(""));
        Outcome::of(&mut script).text().trim().into()
    }

    /// Hadoop's file shell as this user, reading through the jar and this server.
    pub fn shell_with_jar(&self, user: &str, server: &Server) -> Command {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let mut shell = Command::new(root.join("scripts/hdfs"));
        shell.env("RINGCACHE_HDFS_DIR", &self.state).env("HADOOP_USER_NAME", user);
        shell.env("HADOOP_CLASSPATH", root.join("hadoop/target/ringcache-hadoop.jar"));
        shell.args(["dfs", "-Dfs.hdfs.impl=io.ringcache.hadoop.CachingFileSystem"]);
        // A loaded machine must not send it around the server.
        shell.args(["-Dfs.ringcache.timeout=120s", "-Dfs.ringcache.stall.timeout=120s"]);
        shell.arg(format!("-Dfs.ringcache.servers={}", server.address));
        shell
    }

    fn attach(suffix: &str, exclusive: bool) -> Self {
        let mut state = std::env::var_os("RINGCACHE_HDFS_DIR").unwrap_or("target/hdfs".into());
        state.push(suffix);
        Self::attach_in(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(state), exclusive)
    }

    fn attach_in(state: PathBuf, exclusive: bool) -> Self {
        connect(&state);
        let open = |name| File::create(state.join(name)).expect("a lock file for the cluster");
        // Whoever waits holds the gate, so that sharers cannot starve an exclusive test.
        let (gate, lock) = (open("gate.lock"), open("tests.lock"));
        gate.lock().expect("the cluster's gate");
        if exclusive { lock.lock() } else { lock.lock_shared() }.expect("the cluster's lock");
        drop(gate);
        let root = format!("/tests/{}-{:08x}", std::process::id(), fastrand::u32(..));
        let hdfs = Self { state, root, exclusive, _lock: lock, _own_cluster: None };
        hdfs.mkdirs("/");
        hdfs
    }

    /// This test's directory: `hdfs://mini/tests/…`.
    pub fn uri(&self) -> String {
        format!("{}{}", self.cluster_uri(), self.root)
    }

    pub fn cluster_uri(&self) -> String {
        std::fs::read_to_string(self.state.join("uri")).expect("the cluster's URI").trim().into()
    }

    /// This test's directory as an absolute HDFS path.
    pub fn root(&self) -> &str {
        &self.root
    }

    /// The value for `HADOOP_CONF_DIR`.
    pub fn conf_dir(&self) -> PathBuf {
        self.state.join("conf")
    }

    pub fn superuser(&self) -> String {
        self.call(json!({"op": "superuser"}), &[])
    }

    /// `host:port` of each NameNode, the active one first.
    pub fn name_nodes(&self) -> Vec<String> {
        self.call(json!({"op": "nameNodes"}), &[])
    }

    /// Creates or overwrites a file, and creates its parents.
    pub fn write(&self, path: &str, bytes: &[u8]) {
        self.write_with(path, bytes, FileOptions::default());
    }

    pub fn write_with(&self, path: &str, bytes: &[u8], options: FileOptions) {
        let request = json!({
            "op": "write", "path": self.full(path), "holdOpen": options.hold_open,
            "blockSize": options.block_size, "replication": options.replication,
            "ecPolicy": options.ec_policy,
        });
        self.call::<()>(request, bytes);
        if let Some(owner) = options.owner {
            self.chown(path, owner);
        }
        if let Some(mode) = options.mode {
            self.chmod(path, mode);
        }
    }

    /// Many empty files in one request.
    pub fn create_empty(&self, directory: &str, names: &[String]) {
        self.change("createEmpty", directory, json!({"names": names}));
    }

    /// Appends and closes.
    pub fn append(&self, path: &str, bytes: &[u8]) {
        self.call(json!({"op": "append", "path": self.full(path)}), bytes)
    }

    /// Appends, flushes and leaves the file open until [`Hdfs::close`].
    pub fn append_and_hold(&self, path: &str, bytes: &[u8]) {
        self.call(json!({"op": "append", "path": self.full(path), "holdOpen": true}), bytes)
    }

    pub fn close(&self, path: &str) {
        self.change("close", path, json!({}));
    }

    pub fn mkdirs(&self, path: &str) {
        self.change("mkdirs", path, json!({}));
    }

    /// Returns once the file is closed again.
    pub fn truncate(&self, path: &str, length: u64) {
        self.change("truncate", path, json!({"length": length}));
    }

    /// Moves the blocks of `source` to the end of `path`.
    pub fn concat(&self, path: &str, source: &str) {
        self.change("concat", path, json!({"source": self.full(source)}));
    }

    /// Replaces `to` if it exists.
    pub fn rename(&self, path: &str, to: &str) {
        self.change("rename", path, json!({"to": self.full(to)}));
    }

    /// Recursively.
    pub fn delete(&self, path: &str) {
        self.change("delete", path, json!({}));
    }

    pub fn modified_ms(&self, path: &str) -> u64 {
        self.call::<(u64, u64)>(json!({"op": "status", "path": self.full(path)}), &[]).1
    }

    pub fn set_times(&self, path: &str, modified_ms: u64) {
        self.change("setTimes", path, json!({"modifiedMs": modified_ms}));
    }

    pub fn chmod(&self, path: &str, mode: u16) {
        self.change("chmod", path, json!({"mode": mode}));
    }

    pub fn chown(&self, path: &str, owner: &str) {
        self.change("chown", path, json!({"owner": owner}));
    }

    /// `acl` reads like `user:bob:r--`.
    pub fn add_acl(&self, path: &str, acl: &str) {
        self.change("addAcl", path, json!({"acl": acl}));
    }

    /// Makes `directory/.snapshot/name`. HDFS cannot delete the test's directory afterwards.
    pub fn snapshot(&self, directory: &str, name: &str) {
        self.change("snapshot", directory, json!({"name": name}));
    }

    /// Makes a new directory whose files are encrypted.
    pub fn encryption_zone(&self, directory: &str) {
        self.mkdirs(directory);
        self.change("encryptionZone", directory, json!({}));
    }

    /// Returns once the DataNodes have dropped the blocks of deleted files.
    pub fn drop_deleted_blocks(&self) {
        self.call_alone(json!({"op": "dropDeletedBlocks"}))
    }

    pub fn failover(&self) {
        self.call_alone(json!({"op": "failover"}))
    }

    /// Begins a rolling upgrade of an [`Hdfs::own`] cluster that has no blocks yet.
    pub fn prepare_upgrade(&self) {
        self.call_alone(json!({"op": "prepareUpgrade"}))
    }

    /// Undoes all since [`Hdfs::prepare_upgrade`], so that the same ids are issued again.
    pub fn roll_back(&self) {
        self.call_alone(json!({"op": "rollBack"}))
    }

    /// For an [`Hdfs::own`] cluster with `dfs.block.access.token.enable`.
    pub fn set_block_token_lifetime(&self, lifetime: std::time::Duration) {
        self.call_alone(json!({"op": "blockTokenLifetime", "millis": lifetime.as_millis() as u64}))
    }

    /// Starts a Router with no default nameservice in front of an [`Hdfs::own`] cluster. Returns the
    /// URI that this test's directory has there.
    pub fn start_router(&self) -> String {
        let address: String = self.call_alone(json!({"op": "startRouter", "directory": self.root}));
        format!("hdfs://{address}/mount")
    }

    /// Makes every edit so far unreadable, as retention does in time.
    pub fn purge_edits(&self) {
        self.call_alone(json!({"op": "purgeEdits"}))
    }

    /// Stops a DataNode that holds the start of `path`, at most until this is dropped.
    pub fn stop_data_node(&self, path: &str) {
        self.call_alone(json!({"op": "stopDataNode", "path": self.full(path)}))
    }

    /// They come back on new ports.
    pub fn restart_stopped_data_nodes(&self) {
        self.call_alone(json!({"op": "restartStoppedDataNodes"}))
    }

    /// Bytes that all DataNodes have sent, checksums included.
    pub fn data_node_bytes_read(&self) -> u64 {
        settled(|| self.call_alone(json!({"op": "dataNodeBytesRead"})))
    }

    /// How often the NameNodes have answered `method`, such as `getBlockLocations`.
    pub fn name_node_calls(&self, method: &str) -> u64 {
        settled(|| {
            let calls: BTreeMap<String, u64> = self.call_alone(json!({"op": "nameNodeCalls"}));
            calls.get(method).copied().unwrap_or(0)
        })
    }

    fn full(&self, path: &str) -> String {
        format!("{}/{}", self.root, path.trim_start_matches('/'))
    }

    fn change(&self, op: &str, path: &str, mut request: Value) {
        request["op"] = op.into();
        request["path"] = self.full(path).into();
        self.call(request, &[])
    }

    fn call_alone<T: DeserializeOwned>(&self, request: Value) -> T {
        assert!(self.exclusive, "{request} needs Hdfs::exclusive()");
        self.call(request, &[])
    }

    fn call<T: DeserializeOwned>(&self, mut request: Value, body: &[u8]) -> T {
        request["bytes"] = body.len().into();
        exchange(connect(&self.state), &request, body)
            .unwrap_or_else(|error| panic!("HDFS could not do {request}: {error}"))
    }
}

impl Drop for Hdfs {
    fn drop(&mut self) {
        let undo =
            [json!({"op": "restartStoppedDataNodes"}), json!({"op": "protect", "level": ""})];
        let undo = undo.into_iter().filter(|_| self.exclusive);
        for request in undo.chain([json!({"op": "delete", "path": self.root})]) {
            // Tidying up must not hide the test's own result.
            let _ = try_connect(&self.state).and_then(|port| exchange::<()>(port, &request, &[]));
        }
    }
}

fn try_connect(state: &Path) -> io::Result<TcpStream> {
    let port = std::fs::read_to_string(state.join("control"))?;
    TcpStream::connect(format!("127.0.0.1:{}", port.trim()))
}

fn connect(state: &Path) -> TcpStream {
    try_connect(state).unwrap_or_else(|error| {
        panic!(
            "no HDFS is running in {} ({error}): run the tests with scripts/test, or first run \
             `scripts/hdfs start --ha --datanodes 5` (or `--kerberos`) with RINGCACHE_HDFS_DIR \
             set to that",
            state.display()
        )
    })
}

fn exchange<T: DeserializeOwned>(
    mut port: TcpStream,
    request: &Value,
    body: &[u8],
) -> io::Result<T> {
    port.set_read_timeout(Some(Duration::from_secs(300)))?;
    port.write_all(format!("{request}\n").as_bytes())?;
    port.write_all(body)?;
    let mut reply: Value = serde_json::from_reader(io::BufReader::new(port))?;
    match reply["error"].as_str() {
        Some(error) => Err(io::Error::other(error)),
        None => Ok(serde_json::from_value(reply["ok"].take())?),
    }
}

/// HDFS counts a call or a read only after the client has its answer.
fn settled(count: impl Fn() -> u64) -> u64 {
    let mut previous = None;
    loop {
        let now = count();
        if previous.replace(now) == Some(now) {
            return now;
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}
