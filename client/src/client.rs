use std::sync::Arc;

use futures::{Stream, TryStreamExt, stream};
use ringcache_protocol::{List, Open, Reply, Request, Target};

use crate::connection::Lease;
use crate::link::{Link, retry};
use crate::{Entry, Error, File, OpenOptions, Options, Purged, Result, Servers, Status, Welcome};

/// Keeps a request well under the frame limit, past which the server hangs up on every caller.
const MAX_TEXT_BYTES: u64 = 32 << 10;

/// A connection to a cache node. Clones share it.
///
/// A path is absolute under the server's first origin, or a full URI under any of its origins.
#[derive(Clone, Debug)]
pub struct Client {
    link: Arc<Link>,
    user: Arc<str>,
}

impl Client {
    /// Connects with the default [`Options`] to the first of these [`Servers`] that answers.
    pub async fn connect(servers: &str) -> Result<Self> {
        Self::connect_with(servers.parse()?, Options::default()).await
    }

    pub async fn connect_with(servers: Servers, options: Options) -> Result<Self> {
        let user = options.user.as_str().into();
        Ok(Self { link: Arc::new(Link::new(servers, options).await?), user })
    }

    /// Acts for another user on the same connection.
    pub fn as_user(&self, user: &str) -> Self {
        Self { link: self.link.clone(), user: user.into() }
    }

    /// How the server introduced itself.
    pub fn server(&self) -> Welcome {
        self.link.welcome()
    }

    pub async fn open(&self, path: &str) -> Result<File> {
        self.open_with(path, OpenOptions::default()).await
    }

    pub async fn open_with(&self, path: &str, options: OpenOptions) -> Result<File> {
        let lease = retry(|| self.lease(path, options)).await?;
        Ok(File::new(self.clone(), path, options, lease))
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

    /// Drops a file or a tree from the cache, for good.
    pub async fn purge(&self, path: &str) -> Result<Purged> {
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
        retry(|| async { self.link.connection().await?.call(request.clone()).await }).await
    }

    pub(crate) fn target(&self, path: &str) -> Result<Target> {
        Error::check_limit("the length of the path", path.len() as u64, MAX_TEXT_BYTES)?;
        Error::check_limit("the length of the user", self.user.len() as u64, MAX_TEXT_BYTES)?;
        Ok(Target { user: self.user.to_string(), path: path.into() })
    }
}
