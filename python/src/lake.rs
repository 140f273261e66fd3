//! Who serves a call: a node if one can, and otherwise HDFS itself.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use parking_lot::Mutex;
use pyo3::IntoPyObject;
use ringcache_client::{Client, Code, Credentials, Failure, Options, Servers};
use ringcache_origin::{EntryKind, ErrorKind, Origin, OriginPath};
use tokio::time::timeout;

use crate::block::Pool;
use crate::error::{Error, Result, is_answer};
use crate::hdfs::Hdfs;
use crate::nodes::Nodes;
use crate::warnings::Warnings;

pub type NodeResult<T> = ringcache_client::Result<T>;
pub type HdfsResult<T> = std::result::Result<T, ringcache_origin::Error>;

/// Clients with equal settings share one [`Lake`], and so its connections.
#[derive(Clone, PartialEq)]
pub struct Settings {
    pub servers: Servers,
    pub credentials: Credentials,
    pub hadoop_conf_dir: Option<PathBuf>,
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct User {
    pub name: Arc<str>,
    /// If not, under Kerberos the ticket says who reads HDFS directly.
    pub is_named: bool,
}

/// A path, and who asks for it.
#[derive(Clone)]
pub struct Target {
    user: User,
    /// Empty for `fs.defaultFS`.
    authority: String,
    pub path: OriginPath,
}

impl Target {
    pub fn parse(text: &str, user: &User) -> HdfsResult<Self> {
        let (authority, path) = match text.split_at_checked("hdfs:".len()) {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("hdfs:") => {
                let split = |rest: &'_ str| rest.find('/').unwrap_or(rest.len());
                rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(split(rest)))
            }
            _ if text.starts_with('/') => ("", text),
            _ => {
                let message =
                    format!("{text:?} is not in HDFS: write hdfs://NAMENODE/PATH or /PATH");
                return Err(ringcache_origin::Error::new(ErrorKind::InvalidPath, message));
            }
        };
        let path = OriginPath::parse(if path.is_empty() { "/" } else { path })?;
        Ok(Self { user: user.clone(), authority: authority.into(), path })
    }
}

/// As fsspec describes a file, but `name` is only its last component.
#[derive(IntoPyObject)]
pub struct Entry {
    name: String,
    #[pyo3(item("type"))]
    kind: &'static str,
    size: u64,
    mtime: f64,
    mode: u16,
    owner: String,
    group: String,
    ino: u64,
}

/// The two kinds of entry differ only in how they tell a directory.
macro_rules! entry {
    ($entry:ident, $is_directory:expr) => {
        Entry {
            kind: if $is_directory { "directory" } else { "file" },
            name: $entry.name,
            size: $entry.length,
            mtime: $entry.modified_ms.cast_signed() as f64 / 1000.0,
            mode: $entry.mode,
            owner: $entry.owner,
            group: $entry.group,
            ino: $entry.file_id,
        }
    };
}

impl From<ringcache_client::Entry> for Entry {
    fn from(entry: ringcache_client::Entry) -> Self {
        entry!(entry, entry.is_directory)
    }
}

impl From<ringcache_origin::Entry> for Entry {
    fn from(entry: ringcache_origin::Entry) -> Self {
        entry!(entry, entry.kind == EntryKind::Directory)
    }
}

/// Bytes read, by where they were found.
#[derive(Clone, Copy, Default, IntoPyObject)]
pub struct Statistics {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    pub l2_bytes: u64,
    pub origin_bytes: u64,
    pub fallback_bytes: u64,
}

pub struct Lake {
    pub settings: Settings,
    pub statistics: Mutex<Statistics>,
    pub warnings: Arc<Warnings>,
    pub pool: Arc<Pool>,
    nodes: Nodes,
    hdfs: Hdfs,
    /// Each kind of refusal is logged once.
    refusals: Mutex<Vec<Option<Code>>>,
}

impl Lake {
    pub fn new(settings: Settings) -> Self {
        let mut options = Options::default();
        options.credentials = settings.credentials.clone();
        (options.connect_timeout, options.progress_timeout) = (settings.timeout, settings.timeout);
        options.reconnect_window = Duration::ZERO;
        let warnings = Arc::<Warnings>::default();
        Self {
            nodes: Nodes::new(settings.servers.clone(), options, warnings.clone()),
            hdfs: Hdfs::new(settings.hadoop_conf_dir.clone()),
            pool: Arc::new(Pool::new()),
            statistics: Mutex::default(),
            refusals: Mutex::default(),
            warnings,
            settings,
        }
    }

    /// Must run beside the calls, for ever.
    pub async fn maintain(self: Arc<Self>) {
        tokio::join!(self.nodes.watch(), self.pool.free_idle());
    }

    pub async fn stat(&self, target: &Target) -> Result<Entry> {
        let on_node = |node: Client, uri: String| async move { Ok(node.stat(&uri).await?.into()) };
        let on_hdfs = |hdfs: Arc<dyn Origin>, user: String| async move {
            Ok(hdfs.status(&user, &target.path).await?.into())
        };
        self.serve(target, on_node, on_hdfs).await
    }

    pub async fn list(&self, target: &Target) -> Result<Vec<Entry>> {
        let warnings = self.warnings.clone();
        let report = &Arc::new(move |entry: &str| warnings.add(format!("left out: {entry}")));
        let on_node = |node: Client, uri: String| {
            node.list_reporting(&uri, report.clone()).map_ok(Entry::from).try_collect()
        };
        let on_hdfs = |hdfs: Arc<dyn Origin>, user: String| async move {
            let mut entries = Vec::<Entry>::new();
            loop {
                let after = entries.last().map_or("", |entry| &entry.name);
                let page = hdfs.list(&user, &target.path, after).await?;
                page.left_out.iter().for_each(|entry| report(entry));
                let is_last = !page.more || page.entries.is_empty();
                entries.extend(page.entries.into_iter().map(Entry::from));
                if is_last {
                    return Ok(entries);
                }
            }
        };
        self.serve(target, on_node, on_hdfs).await
    }

    /// `on_node` is given the target's URI, and `on_hdfs` its user.
    pub async fn serve<T, N, H>(
        &self,
        target: &Target,
        on_node: impl Fn(Client, String) -> N,
        on_hdfs: impl FnOnce(Arc<dyn Origin>, String) -> H,
    ) -> Result<T>
    where
        N: Future<Output = NodeResult<T>>,
        H: Future<Output = HdfsResult<T>>,
    {
        let (cluster, on_node) = (&self.hdfs.cluster(&target.authority), &on_node);
        let ask = |node: Client| async move {
            let uri = uri_for(&node, target, cluster.as_deref().ok())?;
            let outcome = on_node(node.as_user(&target.user.name), uri).await;
            outcome.inspect_err(|error| {
                if error.blames_server() {
                    self.nodes.report_outage(error);
                }
            })
        };
        let cause = match self.nodes.client().await {
            Ok(node) => match ask(node).await {
                Ok(answer) => return Ok(answer),
                Err(cause) => cause,
            },
            Err(cause) => cause,
        };
        let direct = async {
            let cluster = cluster.clone()?;
            let user = match cluster.uses_kerberos() && !target.user.is_named {
                true => self.hdfs.ticket_holder().await?,
                false => &target.user.name,
            };
            on_hdfs(cluster, user.into()).await
        };
        let patience = self.settings.timeout;
        match cause.code() {
            _ if is_final(&cause) => Err(cause.into()),
            // The node may only doubt who the caller is.
            Some(Code::PermissionDenied) => match timeout(patience, direct).await {
                Ok(Ok(answer)) => {
                    self.report_refusal(&cause);
                    Ok(answer)
                }
                _ => Err(cause.into()),
            },
            _ if !cause.blames_server() => {
                self.report_refusal(&cause);
                direct.await.map_err(|error| Error::of_both(&cause, error))
            }
            // A process that cannot reach HDFS still outlasts a node's restart.
            _ => {
                let mut again = pin!(async {
                    loop {
                        match ask(self.nodes.when_back().await).await {
                            Err(error) if error.blames_server() => {}
                            Err(error) if !is_final(&error) => std::future::pending().await,
                            answer => return answer,
                        }
                    }
                });
                let error = tokio::select! {
                    answer = &mut again => return Ok(answer?),
                    outcome = direct => match outcome {
                        Err(error) if !is_answer(&error) => error,
                        outcome => return Ok(outcome?),
                    },
                };
                Ok(timeout(patience, again).await.map_err(|_| Error::of_both(&cause, error))??)
            }
        }
    }

    fn report_refusal(&self, cause: &ringcache_client::Error) {
        let mut reported = self.refusals.lock();
        if !reported.contains(&cause.code()) {
            reported.push(cause.code());
            self.warnings.add(format!("reading HDFS directly what the node refuses: {cause}"));
        }
    }
}

/// Whether HDFS would say the same.
fn is_final(error: &ringcache_client::Error) -> bool {
    use Code::{InvalidPath, IsDirectory, NotDirectory, NotFound};
    matches!(error.code(), Some(NotFound | IsDirectory | NotDirectory | InvalidPath))
}

/// What a node calls the target. This process's Hadoop configuration says which cluster is meant:
/// the node's may have another default, or give the same nameservice to other NameNodes.
fn uri_for(node: &Client, target: &Target, cluster: Option<&dyn Origin>) -> NodeResult<String> {
    let Target { authority, path, .. } = target;
    let Some(cluster) = cluster else { return Ok(format!("hdfs://{authority}{path}")) };
    let (root, name_nodes) = (cluster.uri(), cluster.backends());
    for origin in node.server().info.origins {
        let rest = origin.uri.strip_prefix(root);
        if rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            && !origin.backends.iter().any(|it| name_nodes.contains(it))
        {
            let here = name_nodes.join(", ");
            let message = format!("its origin is {origin}, but here {root} stands for {here}");
            return Err(Failure::new(Code::UnknownOrigin, message).into());
        }
    }
    Ok(if authority.is_empty() {
        format!("{root}{path}")
    } else {
        format!("hdfs://{authority}{path}")
    })
}
