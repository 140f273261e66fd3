//! An HDFS file's length and identity, where its last block alone would mislead.

use std::time::{Duration, SystemTime};

use ringcache_engine::{Config, DiskConfig, Engine, FileId, Keep};
use ringcache_testkit::{Hdfs, S3, Server};

use crate::site::Site;

fn version(server: &Server, path: &str) -> [u8; 16] {
    let stat = server.run(&["stat", path, "--json"]).json();
    u128::from_str_radix(stat["version"].as_str().unwrap(), 16).unwrap().to_be_bytes()
}

#[test]
fn a_committed_block_counts_and_ids_that_a_rollback_reuses_find_no_pages() {
    let site = Site::new();
    // Files close at once, and the DataNode reports their blocks much later.
    let hdfs = Hdfs::own(&[
        "dfs.namenode.file.close.num-committed-allowed=1",
        "dfs.blockreport.incremental.intervalMsec=600000",
        "dfs.heartbeat.interval=600",
        "dfs.namenode.stale.datanode.interval=3600000",
    ]);
    let server = site.serve_hdfs(&hdfs).set("--s3", "127.0.0.1:0").start();
    let s3 = S3::of(&server);
    hdfs.prepare_upgrade();
    hdfs.write("/b/f", b"secret");
    assert_eq!(server.cat("/b/f"), b"secret");
    server.warm("/b/f");
    let (id, tag) = (version(&server, "/b/f"), s3.get("/b/f").header("etag").to_owned());
    assert_eq!(s3.get("/b?list-type=2").all("ETag"), [tag.as_str()]);

    hdfs.roll_back();
    hdfs.write("/b/f", b"public");
    // As `put -p` does.
    hdfs.set_times("/b/f", 1_000_000);
    assert_eq!(version(&server, "/b/f"), id, "HDFS was to reuse the block's id");
    assert_eq!(server.cat("/b/f"), b"public");
    assert_ne!(s3.get("/b/f").header("etag"), tag);
}

#[test]
fn pages_under_a_plain_version_id_serve_only_an_older_file_of_the_same_name() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let paths = ["/same", "/younger", "/elsewhere"];
    paths.iter().for_each(|path| hdfs.write(path, b"origin"));
    let later = SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(3600);
    hdfs.set_times("/younger", later.as_millis() as u64);
    let server = site.serve_hdfs(&hdfs).set("--cache", site.cache("other", "128MiB")).start();
    let ids = paths.map(|path| FileId(version(&server, path)));

    let disk = DiskConfig { directory: site.path("cache"), bytes: 128 << 20 };
    let mut config = Config::new(vec![disk]);
    config.memory_bytes = 64 << 20;
    let root = hdfs.uri();
    Engine::open(&config).unwrap().block_on(async move |core| {
        for (id, path) in ids.into_iter().zip(["/same", "/younger", "/another-name"]) {
            let file = core.store().open(id, &format!("{root}{path}"));
            let mut page = core.store().reserve(&file, 0, 6, Keep::Disk).await;
            page.copy_from_slice(b"cached");
            core.store().insert(page);
        }
    });
    let server = site.serve_hdfs(&hdfs).start();
    assert_eq!(paths.map(|path| server.cat(path)), [b"cached", b"origin", b"origin"]);
}
