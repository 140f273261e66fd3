//! Processes that, between them, have every metric.

use std::fs;
use std::net::TcpListener;

use ringcache_testkit::{Hdfs, Minio, Serve, Server};

use crate::site::{MIB, PROGRAM, Site, ringcache};

pub struct Deployment {
    pub node: Server,
    pub tailer: Server,
    /// A node with credentials, which shows its tables only to admins.
    pub guarded: Server,
    pub site: Site,
    _hdfs: Hdfs,
}

impl Deployment {
    pub fn start() -> Self {
        let (site, hdfs) = (Site::new(), Hdfs::shared());
        hdfs.write("/table/part-0", &vec![7; MIB]);
        fs::write(site.path("rules.json"), "{}").unwrap();
        let tailer = Serve::tailer(PROGRAM)
            .set("--origin", hdfs.uri())
            .set("--user", hdfs.superuser())
            .env("HADOOP_CONF_DIR", hdfs.conf_dir())
            .start();
        let minio = Minio::shared();
        // On an address of its own, where no other test can take the port meanwhile.
        let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
        let node = (minio.reach(site.serve_hdfs(&hdfs)))
            .set("--listen", address)
            .set("--cluster", address)
            .set("--s3", "127.0.0.1:0")
            .set("--l2", minio.uri())
            .set("--tailer", &tailer.address)
            .set("--max-staleness", "2s")
            .set("--rules", site.path("rules.json").display())
            .set("--record-trace", site.path("trace.csv").display())
            .start();
        let users = site.path("users.toml").display().to_string();
        ringcache(&["token", "ada", "--credentials", &users]).bytes();
        let guarded = (site.serve().set("--cache", site.cache("guarded", "64MiB")))
            .set("--credentials", users)
            .set("--audit-log", site.path("audit").display())
            .start();
        let deployment = Self { node, tailer, guarded, site, _hdfs: hdfs };
        deployment.read();
        deployment
    }

    pub fn read(&self) {
        self.node.cat("/table/part-0");
    }
}
