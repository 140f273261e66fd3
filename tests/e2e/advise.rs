use std::fs;

use ringcache_testkit::wait_for;
use serde_json::json;

use crate::rules::{fares, is_cached, serve_with};
use crate::site::{MIB, Site, ringcache};

#[test]
fn live_advice_covers_reads_that_were_only_observed() {
    let site = Site::new();
    let day = |day: u32| format!("/w/trips.db/fares/day={day}/f");
    (1..=9).for_each(|number| drop(site.file(&day(number), MIB)));
    site.file("/w/logs.db/raw/f", 2 * MIB);
    let server = serve_with(&site, json!({"mode": "observe"})).start();
    assert!(server.run(&["advise"]).stderr.contains("has seen no reads"));
    server.cat("/w/logs.db/raw/f");
    // Nobody reads day 9, but it takes one of the places.
    [8, 7, 8, 7, 8, 7].into_iter().for_each(|number| drop(server.cat(&day(number))));
    let advised = server.run(&["advise"]);
    assert!(advised.stderr.contains("not read again"), "{}", advised.stderr);
    assert_eq!(advised.json(), fares(3));
    let predicted = server.run(&["advise", "--json"]).json()["predicted_hit_rate"].as_f64();
    assert!((predicted.unwrap() - 0.5).abs() < 0.01, "{predicted:?}");
    assert_eq!(server.run(&["advise", "--capacity", "1MiB", "--json"]).json()["rules"], fares(2));
}

#[test]
fn a_trace_gives_advice_and_hit_rates_at_other_sizes() {
    let site = Site::new();
    let reads = "hot/f,41943040,0,41943040\n".repeat(4);
    fs::write(site.path("t.csv"), format!("file,file_length,offset,length\n{reads}")).unwrap();
    let trace = site.path("t.csv").display().to_string();
    let report = ringcache(&["advise", "--json", "--capacity", "64MiB", "--trace", &trace]).json();
    assert_eq!(report["rules"], json!({"allow": ["/hot"]}));
    let rate = |size: usize| report["predictions"][size]["byte_hit_rate"].as_f64().unwrap();
    assert!(rate(0) < 0.4 && rate(2) == 0.75, "{report}");
}

#[test]
fn auto_mode_follows_the_advice_within_the_deny_list() {
    let site = Site::new();
    ["/hot/f", "/secret/f", "/cold/f"].into_iter().for_each(|path| drop(site.file(path, MIB)));
    let rules = json!({"mode": "auto", "allow": ["/own"], "deny": ["/secret"]});
    let server = serve_with(&site, rules).set("--shadow-window", "3m").start();
    wait_for("the hot table to be cached", || {
        assert!(!is_cached(&server, "/secret/f"));
        is_cached(&server, "/hot/f").then_some(())
    });
    let active = json!({"mode": "auto", "allow": ["/own", "/hot"], "deny": ["/secret"]});
    assert_eq!(server.run(&["rules", "show"]).json(), active);
}

#[test]
fn an_audit_log_and_query_counts_give_rules_before_any_deployment() {
    let site = Site::new();
    let mut log = String::from("not a record\n");
    for path in ["/w/trips.db/fares/day=1/f", "/w/etl.db/steps/f"] {
        site.file(path, 1000);
        log += &format!(
            "allowed=true\tugi=ana\tip=/127.0.0.1\tcmd=open\tsrc={path}\tdst=null\tperm=null\n"
        )
        .repeat(10);
    }
    let [log, queries] =
        [("audit.log", log.as_str()), ("queries.csv", "Table;Queries\ntrips.fares;50\n")].map(
            |(name, text)| {
                fs::write(site.path(name), text).unwrap();
                site.path(name).display().to_string()
            },
        );
    let origin = site.origin().display().to_string();
    let args = [
        "advise",
        "--json",
        "--capacity",
        "1MB",
        "--audit-log",
        &log,
        "--queries",
        &queries,
        "--origin",
        &origin,
    ];
    let report = ringcache(&args).json();
    assert_eq!((&report["rules"], &report["unreadable_lines"]), (&fares(1), &json!(1)));
    assert_eq!(
        (&report["tables"][0]["cached_bytes"], &report["predicted_hit_rate"]),
        (&json!(1000), &json!(0.45))
    );
    assert_eq!(report["tables"][1]["verdict"], "few_queries");
}
