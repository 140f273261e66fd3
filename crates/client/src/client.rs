use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use ringcache_protocol::{List, Listing, Reply, Request};

use crate::cluster::Cluster;
use crate::link::Link;
use crate::session::Session;
use crate::{Entry, Error, File, OpenOptions, Options, Result, Servers, Status, Welcome};

/// A connection to a cache node, or to the cluster that it is a member of. Clones share it.
///
/// A path is absolute under the server's first origin, or a full URI under any of its origins.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) session: Session,
    pub(crate) cluster: Option<Arc<Cluster>>,
}

impl Client {
    /// Connects with the default [`Options`] to the first of these [`Servers`] that answers.
    pub async fn connect(servers: &str) -> Result<Self> {
        Self::connect_with(servers.parse()?, Options::default()).await
    }

    pub async fn connect_with(servers: Servers, options: Options) -> Result<Self> {
        let user = options.user.as_str().into();
        let link = Arc::new(Link::new(servers.clone(), options).await?);
        Ok(Self { cluster: Cluster::of(&link, servers).await?, session: Session { link, user } })
    }

    /// Acts for another user on the same connection.
    pub fn as_user(&self, user: &str) -> Self {
        let session = Session { user: user.into(), link: self.session.link.clone() };
        Self { session, cluster: self.cluster.clone() }
    }

    /// The same user on one server alone.
    pub(crate) fn on(&self, link: Arc<Link>) -> Self {
        Self { session: self.session.on(link), cluster: None }
    }

    /// How the server introduced itself.
    pub fn server(&self) -> Welcome {
        self.session.link.welcome()
    }

    pub async fn open(&self, path: &str) -> Result<File> {
        self.open_with(path, OpenOptions::default()).await
    }

    pub async fn open_with(&self, path: &str, options: OpenOptions) -> Result<File> {
        File::open(&self.session, self.cluster.as_ref(), path, options).await
    }

    pub async fn stat(&self, path: &str) -> Result<Entry> {
        match self.call(Request::Stat(self.session.target(path)?)).await? {
            Reply::Entry(entry) => Ok(entry),
            _ => Err(Error::wrong_reply()),
        }
    }

    /// A directory's entries in the origin's order, fetched a page at a time.
    pub fn list(&self, path: &str) -> impl Stream<Item = Result<Entry>> + Send + Unpin + use<> {
        self.list_reporting(path, Arc::new(|_| {}))
    }

    /// As [`Self::list`]. `report` hears of each entry that the server cannot serve, and why.
    pub fn list_reporting(
        &self,
        path: &str,
        report: Arc<dyn Fn(&str) + Send + Sync>,
    ) -> impl Stream<Item = Result<Entry>> + Send + Unpin + use<> {
        let first = (self.clone(), path.to_owned(), report, Some(String::new()));
        let pages = stream::try_unfold(first, |(client, path, report, after)| async move {
            let Some(after) = after else { return Result::Ok(None) };
            let (page, next) = client.list_page(&path, after).await?;
            page.left_out.iter().for_each(|it| report(it));
            Ok(Some((stream::iter(page.entries.into_iter().map(Ok)), (client, path, report, next))))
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

    /// Also returns the name that the next page comes after, if there is one.
    async fn list_page(&self, path: &str, after: String) -> Result<(Listing, Option<String>)> {
        let list = List { target: self.session.target(path)?, after: after.clone() };
        let Reply::Listing(page) = self.call(Request::List(list)).await? else {
            return Err(Error::wrong_reply());
        };
        let last = page.entries.last().map(|entry| entry.name.clone());
        let next = last.filter(|name| page.more && *name != after);
        if page.more && next.is_none() {
            return Err(Error::Protocol("a listing does not advance".into()));
        }
        Ok((page, next))
    }

    pub(crate) async fn call(&self, request: Request) -> Result<Reply> {
        match &self.cluster {
            None => self.session.link.call(&request).await,
            Some(cluster) => Box::pin(cluster.call(&request, &self.server().node_id)).await,
        }
    }
}
