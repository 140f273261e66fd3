//! HDFS without a node.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use ringcache_client::ByteRange;
use ringcache_origin::{Credentials, Error, ErrorKind, Options, Origin, Reader};
use tokio::sync::OnceCell;

const MAX_CLUSTERS: usize = 64;
const RANGES_AT_ONCE: usize = 16;
/// The Hadoop configuration may have been missing or half written.
const ERROR_LIFE: Duration = Duration::from_secs(5);

type Cluster = Result<Arc<dyn Origin>, Error>;

pub struct Hdfs {
    options: Options,
    clusters: Mutex<HashMap<String, (Cluster, Instant)>>,
    ticket_holder: OnceCell<String>,
}

impl Hdfs {
    pub fn new(hadoop_conf_dir: Option<PathBuf>) -> Self {
        let options = Options { hadoop_conf_dir, ..Options::default() };
        Self { options, clusters: Mutex::default(), ticket_holder: OnceCell::new() }
    }

    /// Sends nothing. An empty authority means `fs.defaultFS`.
    pub fn cluster(&self, authority: &str) -> Cluster {
        let mut clusters = self.clusters.lock();
        clusters.retain(|_, (cluster, made)| cluster.is_ok() || made.elapsed() < ERROR_LIFE);
        if clusters.len() > MAX_CLUSTERS {
            clusters.clear();
        }
        let connect = || ringcache_origin::connect(&format!("hdfs://{authority}/"), &self.options);
        clusters.entry(authority.into()).or_insert_with(|| (connect(), Instant::now())).0.clone()
    }

    /// This process's Kerberos principal, without its realm.
    pub async fn ticket_holder(&self) -> Result<&str, Error> {
        let log_in = || async {
            let ended = tokio::task::spawn_blocking(|| Credentials::default().log_in()).await;
            let name = ended.map_err(|it| Error::new(ErrorKind::Unavailable, it.to_string()))??;
            Ok::<_, Error>(name.split('@').next().unwrap_or_default().to_owned())
        };
        Ok(self.ticket_holder.get_or_try_init(log_in).await?)
    }
}

/// The ranges, back to back.
pub async fn read(reader: &Arc<dyn Reader>, ranges: &[ByteRange]) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; ranges.iter().map(|range| range.length as usize).sum()];
    let (mut rest, mut reads) = (&mut bytes[..], Vec::new());
    for &ByteRange { offset, length } in ranges {
        let into = rest.split_off_mut(..length as usize).expect("room for every range");
        reads.push(async move { reader.clone().run(offset..offset + length)?.read(into).await });
    }
    stream::iter(reads).buffer_unordered(RANGES_AT_ONCE).try_collect::<()>().await?;
    Ok(bytes)
}
