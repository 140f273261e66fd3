//! An open handle lives through whatever HDFS's own stream does, and caches only what is confirmed.

use ringcache_client::{Client, Code, OpenOptions};
use ringcache_testkit::faults::Relay;
use ringcache_testkit::{FileOptions, Hdfs, Server, random_bytes};

use crate::kerberos::log_in;
use crate::site::{MIB, Site, assert_same};

type Change = fn(&Hdfs, &str);

const CHANGES: [(&str, Change); 4] = [
    ("rename", |hdfs, path| hdfs.rename(path, &format!("{path}.moved"))),
    ("chmod", |hdfs, path| hdfs.chmod(path, 0o600)),
    ("append", |hdfs, path| hdfs.append(path, b"more")),
    ("append-under-way", |hdfs, path| hdfs.append_and_hold(path, b"more")),
];

/// Each change comes before the handle's first read, or after the page that it has read.
async fn read_through(
    changes: &[(&str, Change)],
    hdfs: &Hdfs,
    server: &Server,
    options: FileOptions<'_>,
) {
    let client = Client::connect(&server.address).await.unwrap();
    let content = random_bytes(1, 2 * MIB + 99);
    for ((name, change), first_bytes) in changes.iter().flat_map(|it| [(it, 0), (it, 10)]) {
        let path = format!("/{name}-{first_bytes}-{}", options.ec_policy.unwrap_or_default());
        hdfs.write_with(&path, &content, options);
        let file = client.as_user("ann").open(&path).await.unwrap();
        file.read_at(0, first_bytes).await.unwrap();
        change(hdfs, &path);
        // A newer version's open frees the older one's pages.
        let _ = client.as_user("ann").open(&path).await;
        let read = file.read_at(0, 4 << 20).await.unwrap_or_else(|error| panic!("{path}: {error}"));
        assert_same(&read, &content);
    }
}

#[tokio::test]
async fn replicated_and_erasure_coded_streams_outlive_changes() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let server = site.serve_hdfs(&hdfs).start();
    read_through(&CHANGES, &hdfs, &server, FileOptions::default()).await;
    let coded = FileOptions { ec_policy: Some("RS-3-2-1024k"), ..Default::default() };
    read_through(&CHANGES[..2], &hdfs, &server, coded).await;
}

#[tokio::test]
async fn a_stream_under_kerberos_outlives_changes() {
    let (site, hdfs) = (Site::new(), Hdfs::kerberos());
    let server = log_in(site.serve(), &hdfs, "ringcache").start();
    read_through(&CHANGES, &hdfs, &server, FileOptions::default()).await;
}

#[tokio::test]
async fn a_block_that_is_rewritten_under_a_stream_is_never_cached() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let server = site.serve_hdfs(&hdfs).start();
    let client = Client::connect(&server.address).await.unwrap();
    let [old, new] = [1, 2].map(|seed| random_bytes(seed, 2 * MIB));
    hdfs.write("/f", &old);
    let (file, other) = (client.open("/f").await.unwrap(), client.open("/f").await.unwrap());
    file.warm(0, 1).await.unwrap();
    hdfs.truncate("/f", MIB as u64);
    hdfs.append("/f", &new[MIB..]);
    // HDFS's own stream gives the new bytes too.
    for handle in [&file, &other, &file] {
        assert_same(&handle.read_at(MIB as u64, MIB as u64).await.unwrap(), &new[MIB..]);
    }
    assert_eq!(file.warm(0, 2 << 20).await.unwrap_err().code(), Some(Code::FileChanged));
    assert_eq!(server.metric("ringcache_disk_pages"), 1);
    assert!(server.metric("ringcache_memory_tier_bytes") <= MIB as u64);
    assert_same(&server.cat("/f"), &[&old[..MIB], &new[MIB..]].concat());
}

#[tokio::test]
async fn a_stream_that_reconnects_goes_on_after_an_append_but_not_with_another_file() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let server = site.serve_hdfs(&hdfs).start();
    let link = Relay::to(&server.address);
    let client = Client::connect(&link.address.to_string()).await.unwrap();
    let content = random_bytes(1, 1500);
    hdfs.write_with("/f", &content, FileOptions { block_size: Some(1024), ..Default::default() });
    let file = client.open("/f").await.unwrap();
    let read_anew = async || {
        link.cut();
        link.mend();
        file.read_at(0, 1 << 20).await
    };
    for more in [&b"+"[..], &content] {
        hdfs.append("/f", more);
        assert_same(&read_anew().await.unwrap(), &content);
    }
    let demand = OpenOptions::default().version(file.version());
    assert_eq!(client.open_with("/f", demand).await.unwrap_err().code(), Some(Code::FileChanged));
    hdfs.write("/f", &random_bytes(2, 5000));
    assert_eq!(read_anew().await.unwrap_err().code(), Some(Code::FileChanged));
}
