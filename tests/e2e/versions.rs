//! A changed file is never served stale, and a handle never mixes versions: on both origins.

use std::fs;
use std::time::Duration;

use ringcache_client::{Client, Code, File, OpenOptions};
use ringcache_testkit::{Hdfs, Server, random_bytes};

use crate::site::{MIB, Site, assert_same};

trait Origin {
    fn put(&self, path: &str, bytes: &[u8]);
    fn put_keeping_time(&self, path: &str, bytes: &[u8]);
    fn move_over(&self, path: &str, to: &str);
}

impl Origin for Site {
    fn put(&self, path: &str, bytes: &[u8]) {
        // Lets the kernel's coarse clock move on, as it has between any two real writes.
        std::thread::sleep(Duration::from_millis(20));
        self.write(path, bytes);
    }

    fn put_keeping_time(&self, path: &str, bytes: &[u8]) {
        let modified = fs::metadata(self.local(path)).unwrap().modified().unwrap();
        self.put(path, bytes);
        fs::File::open(self.local(path)).unwrap().set_modified(modified).unwrap();
    }

    fn move_over(&self, path: &str, to: &str) {
        fs::rename(self.local(path), self.local(to)).unwrap();
    }
}

impl Origin for Hdfs {
    fn put(&self, path: &str, bytes: &[u8]) {
        self.write(path, bytes);
    }

    fn put_keeping_time(&self, path: &str, bytes: &[u8]) {
        let modified = self.modified_ms(path);
        self.write(path, bytes);
        self.set_times(path, modified);
    }

    fn move_over(&self, path: &str, to: &str) {
        self.rename(path, to);
    }
}

async fn on_both_origins(case: impl AsyncFn(&dyn Origin, Server)) {
    let site = Site::new();
    case(&site, site.serve().start()).await;
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    case(&hdfs, site.serve_hdfs(&hdfs).start()).await;
}

fn two_versions() -> [Vec<u8>; 2] {
    [1, 2].map(|seed| random_bytes(seed, 4 * MIB))
}

async fn assert_old_or_changed(file: &File, old: &[u8]) {
    for (page, expected) in old.chunks(MIB).enumerate() {
        match file.read_at((page * MIB) as u64, MIB as u64).await {
            Ok(bytes) => assert_same(&bytes, expected),
            Err(error) => assert_eq!(error.code(), Some(Code::FileChanged), "{error}"),
        }
    }
}

#[tokio::test]
async fn a_half_cached_file_that_is_overwritten_gives_only_new_bytes() {
    on_both_origins(async |origin, server| {
        let [old, new] = two_versions();
        origin.put("/f", &old);
        assert_same(&server.cat_range("/f", 0, 2 << 20), &old[..2 * MIB]);
        origin.put("/f", &new);
        assert_same(&server.cat("/f"), &new);
    })
    .await;
}

#[tokio::test]
async fn a_replacement_with_the_same_size_and_time_gives_new_bytes() {
    on_both_origins(async |origin, server| {
        let [old, new] = two_versions();
        origin.put("/f", &old);
        server.warm("/f");
        let before = server.run(&["stat", "/f", "--json"]).json();
        origin.put_keeping_time("/f", &new);
        let after = server.run(&["stat", "/f", "--json"]).json();
        assert_eq!(before["modified_ms"], after["modified_ms"]);
        assert_ne!(before["version"], after["version"]);
        assert_same(&server.cat("/f"), &new);
    })
    .await;
}

#[tokio::test]
async fn a_handle_never_sees_the_file_that_took_its_place() {
    on_both_origins(async |origin, server| {
        let [old, new] = two_versions();
        let client = Client::connect(&server.address).await.unwrap();
        for (path, read_first, rename) in [("/a", 1, true), ("/b", 0, true), ("/c", 1, false)] {
            origin.put(path, &old);
            let file = client.open(path).await.unwrap();
            assert_same(&file.read_at(0, read_first).await.unwrap(), &old[..read_first as usize]);
            if rename {
                origin.put("/next", &new);
                origin.move_over("/next", path);
            } else {
                origin.put(path, &new);
            }
            assert_old_or_changed(&file, &old).await;
            assert_same(&server.cat(path), &new);
            assert_old_or_changed(&file, &old).await;
            let demand = OpenOptions::default().version(file.version());
            let refusal = client.open_with(path, demand).await.unwrap_err();
            assert_eq!(refusal.code(), Some(Code::FileChanged));
        }
    })
    .await;
}

#[test]
fn the_same_path_on_two_origins_stays_distinct() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    let [remote, local] = two_versions();
    hdfs.write("/f", &remote);
    site.write("/f", &local);
    let server = site.serve_hdfs(&hdfs).also("--origin", site.origin().display()).start();
    for _cold_then_warm in 0..2 {
        assert_same(&server.cat("/f"), &remote);
        assert_same(&server.cat(&format!("file://{}", site.local("/f").display())), &local);
        assert_same(&server.cat(&format!("{}/f", hdfs.uri())), &remote);
    }
}

#[tokio::test]
async fn an_open_file_outlasts_a_restart_unless_it_changed_meanwhile() {
    let (site, short_path) = (Site::new(), tempfile::tempdir().unwrap());
    let (kept, old) = (site.file("/kept", MIB), site.file("/changed", MIB));
    let socket = short_path.path().join("s").display().to_string();
    let serve = site.serve().set("--socket", &socket);
    let server = serve.start();
    let client = Client::connect(&socket).await.unwrap();
    let (kept_file, changed_file) = tokio::join!(client.open("/kept"), client.open("/changed"));
    server.kill();
    site.put("/changed", &random_bytes(9, old.len()));
    let _server = serve.start();
    assert_same(&kept_file.unwrap().read_at(0, u64::MAX).await.unwrap(), &kept);
    let refusal = changed_file.unwrap().read_at(0, 1).await.unwrap_err();
    assert_eq!(refusal.code(), Some(Code::FileChanged));
}
