//! Rules, warming and usage know what a table is.

use std::fs::File;
use std::net::TcpListener;

use ringcache_client::Client;
use ringcache_testkit::wait_for;
use serde_json::json;

use crate::rules::{fares, is_cached, serve_with, table, write_rules};
use crate::site::{MIB, Site, ringcache};

const FARES: &str = "/w/trips.db/fares";

fn sparse(site: &Site, path: &str, mebibytes: usize) {
    site.write(path, &[]);
    let file = File::options().write(true).open(site.local(path)).unwrap();
    file.set_len((mebibytes * MIB) as u64).unwrap();
}

#[test]
fn a_rule_set_warms_each_format_s_metadata_and_newest_partition() {
    let hudi = ".hoodie/1.deltacommit .hoodie/metadata/files/.files-0_1.log.1_0-0-0 2024/02/.a-0_1.log.1_0-1-1";
    for (kept, others) in [
        (hudi, "2024/01/.b-0_1.log.1_0-1-1 .hoodie/.temp/1/MARKERS0"),
        ("metadata/v1.metadata.json data/dt=2/h=1/f data/dt=2/h=2/f", "data/dt=1/h=1/f"),
        ("_delta_log/0.json deletion_vector_1.bin dt=2/f", "dt=1/f _temporary/f"),
    ] {
        let site = Site::new();
        let path = |name| format!("{FARES}/{name}");
        kept.split(' ').chain(others.split(' ')).for_each(|it| drop(site.file(&path(it), 1000)));
        let mut rules = fares(1);
        if kept.starts_with("metadata") {
            rules["databases"][0]["tables"][0]["partitionDepth"] = 1.into();
        }
        let server = serve_with(&site, rules).start();
        let said =
            server.run(&["warm", "--rules", site.path("rules.json").to_str().unwrap()]).text();
        assert!(said.starts_with("warmed 3 files") && !said.contains("left out"), "{said}");
        kept.split(' ').for_each(|it| drop(server.cat(&path(it))));
        assert_eq!((server.origin_bytes(), table(&server, FARES, "disk_bytes")), (3000, 3000));
        assert!(others.split(' ').all(|it| !is_cached(&server, &path(it))));
    }
}

#[test]
fn an_iceberg_table_outside_a_database_folder_is_one_table() {
    let site = Site::new();
    let paths = ["/lake/ice/metadata/v1.metadata.json", "/lake/ice/data/dt=2024-01-05/f"];
    paths.iter().for_each(|path| drop(site.file(path, MIB)));
    let server = site.serve().start();
    paths.repeat(4).iter().for_each(|path| drop(server.cat(path)));
    assert_eq!(server.status()["tables"].as_array().unwrap().len(), 1);
    assert_eq!(table(&server, "/lake/ice", "miss_bytes"), 2 << 20);
    write_rules(&site, server.run(&["advise"]).json());
    server.stop();
    let server = site.serve().set("--rules", site.path("rules.json").display()).start();
    assert!(paths.iter().all(|path| is_cached(&server, path)));
}

#[test]
fn a_folder_is_explained_by_its_files() {
    let site = Site::new();
    for name in
        ["dt=1/h=1/f", "dt=2/h=1/f", "dt=2/h=2/f", "dt=3/h=1/f", "_delta_log/0.json", "_tmp/f"]
    {
        site.file(&format!("{FARES}/{name}"), 10);
    }
    site.file("/ads/tmp/f", 10);
    let mut rules = fares(2);
    (rules["allow"], rules["deny"]) = (json!(["/ads"]), json!(["/ads/tmp"]));
    let server = serve_with(&site, rules).start();
    let (rules, origin) = (site.path("rules.json"), site.origin());
    let offline = ["--rules", rules.to_str().unwrap(), "--origin", origin.to_str().unwrap()];
    for (folder, verdict) in [
        ("/w/trips.db/fares/dt=1", "not cached: 0 of its 1 files"),
        ("/w/trips.db/fares/dt=2", "partly cached: 1 of its 2 files"),
        ("/w/trips.db/fares/dt=3/", "cached: 1 of its 1 files"),
        ("/w/trips.db/fares/_tmp", "not cached: it is in a hidden"),
        ("/w/trips.db/fares/_delta_log", "cached: it is the table's metadata"),
        ("/w/trips.db", "partly cached: 3 of its 6 files"),
        ("/ads", "not cached: 0 of its 1 files; \"/ads/tmp/f\""),
    ] {
        let said = server.run(&["rules", "explain", folder]).text();
        assert!(said.starts_with(verdict), "{folder}: {said}");
        assert_eq!(ringcache(&[&["rules", "explain", folder], &offline[..]].concat()).text(), said);
    }
}

#[test]
fn a_rule_for_a_table_that_does_not_exist_is_reported_until_it_does() {
    let site = Site::new();
    site.file("/w/trips.db/fares/f", 10);
    let tables = json!([{"name": "Fares"}, {"name": "fraes", "maxCachedPartitions": 1}]);
    let rules = json!({"warehouse": "/w", "deny": ["/tmp/none"], "databases": [{"name": "trips", "tables": tables}]});
    let server = serve_with(&site, rules).set("--rules-refresh", "1s").start();
    let missing = |subjects| {
        wait_for("the missing rules", || {
            (server.status()["rules"]["missing"] == subjects).then_some(())
        });
    };
    let subject = "table trips.fraes at /w/trips.db/fraes";
    missing(json!([subject]));
    assert!(server.run(&["status"]).text().contains(&format!("{subject} does not exist")));
    let (rules, origin) = (site.path("rules.json"), site.origin());
    let (rules, origin) = (rules.to_str().unwrap(), origin.to_str().unwrap());
    for outcome in [
        server.run(&["rules", "show"]),
        server.run(&["warm", "--rules", rules]),
        ringcache(&["rules", "check", rules, "--origin", origin]),
    ] {
        let warning = format!("ringcache: warning: {subject} does not exist\n");
        assert_eq!((outcome.code, outcome.stderr), (Some(0), warning));
    }
    let warning = |path| server.run(&["rules", "explain", path, "--json"]).json()["warning"].take();
    assert_eq!(warning("/w/trips.db/fraes/dt=1/f"), format!("{subject} does not exist"));
    assert!(warning("/w/trips.db/fares/gone").is_null());

    site.file("/w/trips.db/fraes/f", 10);
    missing(json!([]));
    write_rules(&site, json!({"allow": ["/w", "/modles"]}));
    missing(json!(["/modles"]));
}

#[test]
fn the_estimate_of_a_warm_up_counts_pins_and_leaves_out_old_partitions() {
    let site = Site::new();
    sparse(&site, "/pinned/f", 32);
    sparse(&site, "/loose/f", 32);
    sparse(&site, "/w/trips.db/fares/dt=1/f", 500);
    sparse(&site, "/w/trips.db/fares/dt=2/f", 1);
    let mut rules = fares(1);
    rules["allow"] = json!(["/loose", {"prefix": "/pinned", "pin": true}]);
    let server = serve_with(&site, rules).set("--cache", site.cache("cache", "64MiB")).start();
    server.warm("/pinned");
    server.run(&["warm", "/loose"]).assert_fails(1, &["does not fit", "32.0 MiB is pinned"]);
    assert_eq!(server.origin_bytes(), 32 << 20);
    assert!(server.warm("/pinned").contains("32.0 MiB already on disk"));
    assert!(server.warm("trips.fares").starts_with("warmed 1 file: 1.0 MiB loaded"));
}

#[tokio::test]
async fn a_warm_up_that_fits_the_cluster_but_not_one_node_is_refused_before_any_write() {
    let site = Site::new();
    // On an address of their own, where no other test can take the ports meanwhile.
    let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
    let sockets = [(); 2].map(|()| TcpListener::bind((host.as_str(), 0)).unwrap());
    let addresses = sockets.map(|socket| socket.local_addr().unwrap().to_string());
    let nodes = [0, 1].map(|number| {
        let id = format!("n{number}");
        let serve = site.serve().set("--cache", site.cache(&id, "64MiB")).set("--node-id", id);
        serve.set("--cluster", addresses.join(",")).set("--listen", &addresses[number]).start()
    });
    wait_for("both nodes to be on the ring", || {
        let members = nodes[1].status()["cluster"]["members"].take();
        (members[0]["id"] == "n0" && members[0]["up"] == true && members[1]["id"] == "n1")
            .then_some(())
    });
    let ring = Client::connect(&addresses[1]).await.unwrap().ring().unwrap();
    let is_on_n0 = |path: &String| ring.holders(ring.position(path, 0)).next().unwrap().id == "n0";
    let paths = (0..).map(|number| format!("/t/{number}")).filter(is_on_n0);
    paths.take(70).for_each(|path| sparse(&site, &path, 1));
    nodes[1].run(&["warm", "/t"]).assert_fails(1, &["does not fit", "node n0"]);
    assert_eq!(nodes[0].origin_bytes() + nodes[1].origin_bytes(), 0);
}
