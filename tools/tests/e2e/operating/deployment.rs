//! Processes that, between them, have every metric.

use std::fs;

use ringcache_testkit::{Hdfs, Minio, Serve, Server};

use crate::site::{MIB, PROGRAM, Site};

pub struct Deployment {
    pub node: Server,
    pub tailer: Server,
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
        let node = (minio.reach(site.serve_hdfs(&hdfs)))
            .set("--l2", minio.uri())
            .set("--tailer", &tailer.address)
            .set("--max-staleness", "2s")
            .set("--rules", site.path("rules.json").display())
            .set("--record-trace", site.path("trace.csv").display())
            .start();
        let deployment = Self { node, tailer, site, _hdfs: hdfs };
        deployment.read();
        deployment
    }

    pub fn read(&self) {
        self.node.cat("/table/part-0");
    }
}
