use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use ringcache_protocol::{List, Open, Reply, Request, Target};

use crate::cluster::{Cluster, all_of};
use crate::connection::Lease;
use crate::link::Link;
use crate::{Entry, Error, File, OpenOptions, Options, Purged, Result, Servers, Status, Welcome};

/// Keeps a request well under the frame limit, past which the server hangs up on every caller.
const MAX_TEXT_BYTES: u64 = 32 << 10;

/// A connection to a cache node, or to the cluster that it is a member of. Clones share it.
///
/// A path is absolute under the server's first origin, or a full URI under any of its origins.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) link: Arc<Link>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    user: Arc<str>,
}

impl Client {
    /// Connects with the default [`Options`] to the first of these [`Servers`] that answers.
    pub async fn connect(servers: &str) -> Result<Self> {
        Self::connect_with(servers.parse()?, Options::default()).await
    }

    pub async fn connect_with(servers: Servers, options: Options) -> Result<Self> {
        let user = options.user.as_str().into();
        let link = Arc::new(Link::new(servers.clone(), options).await?);
        Ok(Self { cluster: Cluster::of(&link, servers).await?, link, user })
    }

    /// Acts for another user on the same connection.
    pub fn as_user(&self, user: &str) -> Self {
        Self { user: user.into(), ..self.clone() }
    }

    /// The same user on one server alone.
    pub(crate) fn on(&self, link: Arc<Link>) -> Self {
        Self { link, cluster: None, user: self.user.clone() }
    }

    /// How the server introduced itself.
    pub fn server(&self) -> Welcome {
        self.link.welcome()
    }

    pub async fn open(&self, path: &str) -> Result<File> {
        self.open_with(path, OpenOptions::default()).await
    }

    pub async fn open_with(&self, path: &str, options: OpenOptions) -> Result<File> {
        File::open(self, path, options).await
    }

    pub async fn stat(&self, path: &str) -> Result<Entry> {
        match self.call(Request::Stat(self.target(path)?)).await? {
            Reply::Entry(entry) => Ok(entry),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// A directory's entries in the origin's order, fetched a page at a time.
    pub fn list(&self, path: &str) -> impl Stream<Item = Result<Entry>> + Send + Unpin + use<> {
        let first = (self.clone(), path.to_owned(), Some(String::new()));
        let pages = stream::try_unfold(first, |(client, path, after)| async move {
            let Some(after) = after else { return Result::Ok(None) };
            let (entries, next) = client.list_page(&path, after).await?;
            Ok(Some((stream::iter(entries.into_iter().map(Ok)), (client, path, next))))
        });
        Box::pin(pages.try_flatten())
    }

    /// Of one node: in a cluster, the one first connected to while it is up.
    pub async fn status(&self) -> Result<Status> {
        serde_json::from_str(&self.status_json().await?)
            .map_err(|error| Error::Protocol(format!("its status is unreadable: {error}")))
    }

    /// The status as the server wrote it, with any keys that are newer than this client.
    pub async fn status_json(&self) -> Result<String> {
        match self.call(Request::Status).await? {
            Reply::Status(json) => Ok(json),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// Drops a file or a tree from the cache, for good. In a cluster, every member does.
    pub async fn purge(&self, path: &str) -> Result<Purged> {
        if self.cluster.is_none() {
            return self.purge_here(path).await;
        }
        let all =
            all_of(self.on_each_node(|node| async move { node.purge_here(path).await }).await)?;
        let mut sum = Purged::default();
        for Purged { disk_bytes, memory_bytes, mut details } in all {
            sum.disk_bytes += disk_bytes;
            sum.memory_bytes += memory_bytes;
            sum.details.l2_objects += details.l2_objects;
            details.warnings.retain(|warning| !sum.details.warnings.contains(warning));
            sum.details.warnings.append(&mut details.warnings);
        }
        Ok(sum)
    }

    async fn purge_here(&self, path: &str) -> Result<Purged> {
        match self.call(Request::Purge(self.target(path)?)).await? {
            Reply::Purged(purged) => Ok(purged),
            _ => Err(Error::wrong_reply()),
        }
    }

    pub(crate) async fn reconnect(&self) -> Result<()> {
        self.link.connection().await.map(drop)
    }

    pub(crate) async fn lease(&self, path: &str, options: OpenOptions) -> Result<Lease> {
        let OpenOptions { flags, version } = options;
        let open = Open { target: self.target(path)?, flags, version };
        let lease = self.link.connection().await?.open(open).await?;
        if version.is_some_and(|demanded| demanded != lease.opened.version) {
            return Err(Error::Protocol("it opens another version than was demanded".into()));
        }
        Ok(lease)
    }

    /// Also returns the name that the next page comes after, if there is one.
    async fn list_page(&self, path: &str, after: String) -> Result<(Vec<Entry>, Option<String>)> {
        let list = List { target: self.target(path)?, after: after.clone() };
        let Reply::Listing(page) = self.call(Request::List(list)).await? else {
            return Err(Error::wrong_reply());
        };
        let last = page.entries.last().map(|entry| entry.name.clone());
        let next = last.filter(|name| page.more && *name != after);
        if page.more && next.is_none() {
            return Err(Error::Protocol("a listing does not advance".into()));
        }
        Ok((page.entries, next))
    }

    pub(crate) async fn call(&self, request: Request) -> Result<Reply> {
        match &self.cluster {
            None => self.link.call(&request).await,
            Some(cluster) => Box::pin(cluster.call(&request, &self.server().node_id)).await,
        }
    }

    pub(crate) fn target(&self, path: &str) -> Result<Target> {
        Error::check_limit("the length of the path", path.len() as u64, MAX_TEXT_BYTES)?;
        Error::check_limit("the length of the user", self.user.len() as u64, MAX_TEXT_BYTES)?;
        Ok(Target { user: self.user.to_string(), path: path.into() })
    }
}
