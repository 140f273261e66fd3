//! Rules hold for a file under each of its names.

use std::fs;
use std::os::unix::fs::symlink;

use ringcache_testkit::{Hdfs, Server, random_bytes, wait_for};
use serde_json::json;

use crate::rules::{is_cached, serve_with, table, write_rules};
use crate::site::{MIB, Site, ringcache};

fn wait_for_pages(server: &Server, pages: u64) {
    wait_for("the pages to go", || (server.metric("ringcache_disk_pages") == pages).then_some(()));
}

#[test]
fn a_deny_holds_through_links_and_when_it_is_written_with_one() {
    let site = Site::new();
    ["/hr/f", "/pay/f", "/later/f", "/open/f"].iter().for_each(|path| drop(site.file(path, 1000)));
    symlink("hr", site.local("/latest")).unwrap();
    symlink("pay", site.local("/salaries")).unwrap();
    symlink("open", site.local("/public")).unwrap();
    site.file("/hr/linked", 1000);
    fs::hard_link(site.local("/hr/linked"), site.local("/open/linked")).unwrap();
    let server = serve_with(&site, json!({"deny": ["/hr", "/salaries", "/next"]})).start();
    for path in ["/latest/f", "/pay/f", "/salaries/f", "/open/linked"] {
        assert!(!is_cached(&server, path), "{path}");
    }
    assert!(server.run(&["rules", "explain", "/latest/f"]).text().starts_with("not cached"));
    assert!(is_cached(&server, "/public/f"));

    server.warm("/later");
    symlink("later", site.local("/next")).unwrap();
    wait_for("the new link", || (!is_cached(&server, "/later/f")).then_some(()));
    wait_for_pages(&server, 1);
}

#[test]
fn a_second_name_leaves_pages_under_the_first_names_quota() {
    let site = Site::new();
    ["/q/soft", "/q/hard"].iter().for_each(|path| drop(site.file(path, MIB)));
    site.file("/other/own", 1);
    symlink("../q/soft", site.local("/other/soft")).unwrap();
    fs::hard_link(site.local("/q/hard"), site.local("/other/hard")).unwrap();
    let rules = json!({"allow": ["/", {"prefix": "/q", "quota": "8MiB"}]});
    let server = serve_with(&site, rules).start();
    server.warm("/q");
    assert!(is_cached(&server, "/other/soft") && is_cached(&server, "/other/hard"));
    assert_eq!(["/q", "/other"].map(|it| table(&server, it, "disk_bytes")), [2 << 20, 0]);
}

#[test]
fn a_rule_may_be_written_as_the_file_systems_path_or_above_overlapping_origins() {
    let site = Site::new();
    ["/w/hr/f", "/w/open/f", "/x/f"].iter().for_each(|path| drop(site.file(path, 1000)));
    let (inner, outer) = (site.local("/w"), site.origin());
    let uri = |path: &str| format!("file://{}{path}", outer.display());
    let serve = |rules| {
        let serve = serve_with(&site, rules).set("--origin", inner.display());
        serve.also("--origin", outer.display()).start()
    };
    std::os::unix::fs::symlink(&inner, site.path("link")).unwrap();
    let [own, linked] = [inner.clone(), site.path("link")].map(|it| format!("{}/hr", it.display()));
    for deny in [own, linked, uri("/w/hr"), "/hr".into()] {
        let server = serve(json!({"deny": [deny]}));
        assert!(!is_cached(&server, "/hr/f") && !is_cached(&server, &uri("/w/hr/f")), "{deny}");
        assert!(is_cached(&server, "/open/f"), "{deny}");
        server.stop();
    }
    let server = serve(json!({"deny": [uri("")]}));
    assert!(!is_cached(&server, "/open/f") && !is_cached(&server, &uri("/x/f")));
}

#[test]
fn a_deny_under_no_origin_is_refused_unless_it_is_said_to_be_for_other_nodes() {
    let site = Site::new();
    site.file("/f", 1000);
    let stray = json!({"deny": ["hdfs://lake/hr"]});
    let advice = ["line 1", "can match nothing", r#""otherOrigins": ["hdfs://lake"]"#];
    let refusal = serve_with(&site, stray.clone()).refusal().stderr;
    assert!(advice.iter().all(|words| refusal.contains(words)), "{refusal}");
    let (rules, origin) = (write_rules(&site, &stray), site.origin().display().to_string());
    ringcache(&["rules", "check", &rules]).text();
    ringcache(&["rules", "check", &rules, "--origin", &origin]).assert_fails(1, &advice);

    let shared = json!({"deny": ["hdfs://lake/hr", "/not/yet"], "otherOrigins": ["hdfs://lake"]});
    let server = serve_with(&site, shared).start();
    assert!(is_cached(&server, "/f"));
    write_rules(&site, stray);
    let problem = || server.status()["rules"]["problem"].as_str().map(str::to_owned);
    assert!(wait_for("the reload to be refused", problem).contains("can match nothing"));
}

#[test]
fn snapshots_share_their_files_rules_and_leave_its_live_pages_alone() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    for (seed, path) in (0..).zip(["/w/pii/f", "/w/pay/f", "/w/t/f"]) {
        hdfs.write(path, &random_bytes(seed, 1000));
    }
    hdfs.snapshot("/w", "s");
    hdfs.write("/w/t/f", &random_bytes(9, 2000));
    let rules = write_rules(&site, json!({"deny": ["/w/pii", "/w/.snapshot/s/pay"]}));
    let server = site.serve_hdfs(&hdfs).set("--rules", rules).start();
    for path in ["/w/.snapshot/s/pii/f", "/w/pay/f"] {
        assert!(!is_cached(&server, path), "{path}");
    }
    server.warm("/w/t/f");
    server.warm("/w/.snapshot/s/t/f");
    assert_eq!(table(&server, "/w/t", "disk_bytes"), 3000);
    hdfs.delete("/w/t/f");
    assert_eq!(server.run(&["purge", "/w/t/f", "--json"]).json()["disk_bytes"], 3000);

    write_rules(&site, json!({"deny": [format!("{}/w/t", hdfs.root())]}));
    wait_for("a deny by HDFS's own path", || {
        (!is_cached(&server, "/w/.snapshot/s/t/f")).then_some(())
    });
}

#[test]
fn pages_follow_a_folder_that_is_moved_under_a_deny_and_never_opened() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    ["/staging/day/f", "/kept/f"].iter().for_each(|path| hdfs.write(path, path.as_bytes()));
    hdfs.mkdirs("/pii");
    let serve =
        site.serve_hdfs(&hdfs).set("--rules", write_rules(&site, json!({"deny": ["/pii"]})));
    let server = serve.set("--rules-refresh", "1s").start();
    server.warm("/");
    hdfs.rename("/staging/day", "/pii/day");
    wait_for_pages(&server, 1);
}

#[tokio::test]
async fn an_open_handle_stops_caching_at_a_new_deny() {
    let site = Site::new();
    site.file("/t/f", 1000);
    let server = serve_with(&site, json!({})).start();
    let client = ringcache_client::Client::connect(&server.address).await.unwrap();
    let file = client.open("/t/f").await.unwrap();
    server.warm("/t/f");
    write_rules(&site, json!({"deny": ["/t"]}));
    wait_for("the sweep", || (server.metric("ringcache_memory_tier_bytes") == 0).then_some(()));
    wait_for_pages(&server, 0);
    for reads in 2..=3 {
        file.read_at(0, 1000).await.unwrap();
        assert_eq!(server.origin_bytes(), reads * 1000);
    }
}
