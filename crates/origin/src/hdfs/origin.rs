use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::cluster::Cluster;
use super::datanode::DataNodes;
use super::metadata::Metadata;
use super::reader::FileReader;
use super::retry::retry;
use super::rpc::{Kerberos, NameNodes};
use super::settings::Settings;
use super::shared::Shared;
use crate::hedge::Hedger;
use crate::uri::Uri;
use crate::{Entry, Error, ErrorKind, FileVersion, Listing, Options, Origin, OriginPath, Reader};

pub(crate) struct HdfsOrigin {
    pub(super) cluster: Cluster,
    pub(super) root: OriginPath,
    pub(super) shared: Arc<Shared>,
}

impl HdfsOrigin {
    pub fn new(uri: &Uri, options: &Options) -> Result<Self, Error> {
        let settings = Settings::load(options.hadoop_conf_dir.as_deref())?;
        let kerberos = Kerberos::of(&settings, &options.credentials)?;
        let cluster = Cluster::resolve(uri.authority, &settings)?;
        let root = OriginPath::parse(&format!("/{}", uri.path))?;
        let deadline = options.deadline;
        let name_nodes = Arc::new(NameNodes::new(cluster.members.clone(), deadline, kerberos));
        let origin_uri = format!("hdfs://{}{}", cluster.authority, root.as_prefix());
        let metadata = Metadata::new(name_nodes.clone(), origin_uri, &settings);
        let data_nodes = DataNodes::new(&settings, deadline, name_nodes)?;
        let shared = Arc::new(Shared { metadata, data_nodes, hedger: Hedger::new(), deadline });
        Ok(Self { cluster, root, shared })
    }

    /// What messages call `path`, and its absolute path in HDFS.
    fn resolve(&self, path: &OriginPath) -> Result<(String, String), Error> {
        let name = format!("{}{path}", self.uri());
        let full = OriginPath::parse(&format!("{}{path}", self.root))?.to_string();
        // Other names for the same files would get around every rule that goes by path.
        if full.split('/').nth(1) == Some(".reserved") {
            let message = format!("{name}: /.reserved is not served: use the file's own path");
            return Err(Error::new(ErrorKind::InvalidPath, message));
        }
        Ok((name, full))
    }
}

#[async_trait]
impl Origin for HdfsOrigin {
    fn uri(&self) -> &str {
        &self.shared.metadata.origin_uri
    }

    fn locate(&self, uri: &str) -> Option<Result<OriginPath, Error>> {
        let uri = Uri::split(uri)?;
        (uri.scheme == "hdfs" && self.cluster.is_named(uri.authority))
            .then(|| self.root.locate(uri.path))?
    }

    fn backends(&self) -> Vec<String> {
        self.cluster.name_nodes.clone()
    }

    fn uses_kerberos(&self) -> bool {
        self.shared.metadata.name_nodes.use_kerberos()
    }

    async fn version(&self, user: &str, path: &OriginPath) -> Result<FileVersion, Error> {
        let (name, full) = self.resolve(path)?;
        let Shared { metadata, deadline, .. } = &*self.shared;
        retry(&name, *deadline, || metadata.version(user, &full)).await
    }

    async fn readable(
        &self,
        user: &str,
        path: &OriginPath,
        version: FileVersion,
    ) -> Result<FileVersion, Error> {
        let ((name, full), shared) = (self.resolve(path)?, &self.shared);
        let first = Mutex::new(Some(version));
        retry(&name, shared.deadline, || async {
            // After a failure the writer may have other DataNodes, or be done.
            let held = first.lock().take();
            let version = match held {
                Some(version) => version,
                None => shared.metadata.version(user, &full).await?,
            };
            match version.is_being_written() {
                true => shared.readable(user, &version).await,
                false => Ok(version),
            }
        })
        .await
    }

    fn prefer_name_node(&self, address: &str) {
        self.shared.metadata.name_nodes.prefer(address);
    }

    fn passes_over_name_node(&self, address: &str) -> bool {
        self.shared.metadata.name_nodes.pass_over(address)
    }

    async fn reader(
        &self,
        user: &str,
        path: &OriginPath,
        version: &FileVersion,
    ) -> Result<Arc<dyn Reader>, Error> {
        let (name, path) = self.resolve(path)?;
        Ok(Arc::new(
            FileReader::new(self.shared.clone(), &name, user, &path, version)
                .map_err(|it| it.of(&name))?,
        ))
    }

    async fn status(&self, user: &str, path: &OriginPath) -> Result<Entry, Error> {
        let (name, full) = self.resolve(path)?;
        let Shared { metadata, deadline, .. } = &*self.shared;
        let mut entry = retry(&name, *deadline, || metadata.status(user, &full)).await?;
        self.shared.measure(user, std::slice::from_mut(&mut entry), |_| full.clone()).await;
        Ok(Entry { name: path.name().into(), ..entry })
    }

    async fn list(&self, user: &str, path: &OriginPath, after: &str) -> Result<Listing, Error> {
        Ok(self.list_versions(user, path, after).await?.0)
    }

    fn sorts_bytes_as_signed(&self) -> bool {
        true
    }

    async fn list_versions(
        &self,
        user: &str,
        path: &OriginPath,
        after: &str,
    ) -> Result<(Listing, crate::Versions), Error> {
        let (name, full) = self.resolve(path)?;
        let Shared { metadata, deadline, .. } = &*self.shared;
        let (mut listing, mut versions) =
            retry(&name, *deadline, || metadata.list(user, &full, after)).await?;
        let path_of = |entry: &Entry| format!("{}/{}", full.trim_end_matches('/'), entry.name);
        versions.extend(self.shared.measure(user, &mut listing.entries, path_of).await);
        Ok((listing, versions))
    }
}
