//! The dashboard and the alerts, in a real Prometheus that scrapes a real node and tailer.

use std::fs::{self, File};
use std::process::{Child, Command};

use ringcache_testkit::{Outcome, command, http_get, wait_for};
use serde_json::Value;

use super::deployment::Deployment;
use super::{in_repository, read};

const DASHBOARD_VARIABLES: [(&str, &str); 3] =
    [("$__rate_interval", "1m"), ("$__range", "1h"), ("$instance", ".+")];

struct Prometheus {
    process: Child,
    address: String,
}

fn program(name: &str) -> Command {
    let mut script = command(in_repository("scripts/prometheus"));
    script.arg(name);
    script
}

impl Prometheus {
    /// With the shipped configuration, only faster.
    fn start(Deployment { site, node, tailer, guarded, .. }: &Deployment) -> Self {
        let config = read("deploy/prometheus/prometheus.yml")
            .replace(
                "127.0.0.1:7461",
                &format!("{}\", \"{}", node.http_address, guarded.http_address),
            )
            .replace("[]", &format!("[{:?}]", tailer.http_address))
            .replace("15s", "1s");
        fs::write(site.path("prometheus.yml"), config + "global: {evaluation_interval: 1s}")
            .unwrap();
        fs::write(site.path("alerts.yml"), read("deploy/prometheus/alerts.yml")).unwrap();
        let mut server = program("prometheus");
        server.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
        server.arg("--web.listen-address=127.0.0.1:0").current_dir(site.path(""));
        let process = server.stderr(File::create(site.path("log")).unwrap()).spawn().unwrap();
        let mut prometheus = Self { process, address: String::new() };
        prometheus.address = wait_for("Prometheus to start", || {
            let log = fs::read_to_string(site.path("log")).unwrap();
            assert!(prometheus.process.try_wait().unwrap().is_none(), "{log}");
            let address = log.split_once("\"Listening on\"")?.1.split_once("address=")?.1;
            log.contains("Server is ready").then_some(address.split_whitespace().next()?.into())
        });
        prometheus
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (code, body) = http_get(&self.address, &format!("/api/v1/{path}"));
        assert_eq!(code, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    /// Whether the query gives a number.
    #[track_caller]
    fn answers(&self, query: &str) -> bool {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let found = self.get(&format!("query?query={encoded}"));
        found["result"].as_array().unwrap().iter().any(|series| series["value"][1] != "NaN")
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Each `ringcache_NAME{LABELS}` in a query.
fn selectors(query: &str) -> impl Iterator<Item = &str> {
    query.match_indices("ringcache_").map(|(start, _)| {
        let rest = &query[start..];
        let name = rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len());
        &rest[..if rest[name..].starts_with('{') { rest.find('}').unwrap() + 1 } else { name }]
    })
}

#[test]
fn every_query_finds_data_and_an_outage_raises_its_alerts() {
    let deployment = Deployment::start();
    let prometheus = Prometheus::start(&deployment);
    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/dashboard.json")).unwrap();
    let targets = each(&dashboard["panels"]).flat_map(|panel| each(&panel["targets"]));
    let mut queries: Vec<_> = targets.map(|it| it["expr"].as_str().unwrap().to_owned()).collect();
    for (variable, value) in DASHBOARD_VARIABLES {
        queries.iter_mut().for_each(|query| *query = query.replace(variable, value));
    }
    // An alert finds nothing while all is well, but each series that it looks at must be there.
    let rules = || {
        let found = prometheus.get("rules");
        each(&found["groups"]).flat_map(|group| each(&group["rules"])).cloned().collect::<Vec<_>>()
    };
    for holder in rules().iter().chain(each(&dashboard["templating"]["list"])) {
        queries.extend(selectors(holder["query"].as_str().unwrap()).map(String::from));
    }
    assert!(queries.len() > 50, "{queries:#?}");
    for query in queries {
        wait_for(&query, || {
            let answered = prometheus.answers(&query);
            if !answered {
                deployment.read();
                std::thread::sleep(std::time::Duration::from_millis(500));
            }
            answered.then_some(())
        });
    }

    let raises = |expected: &[&str]| {
        wait_for(&format!("the alerts {expected:?}"), || {
            let rules = rules();
            let raised = rules.iter().filter(|it| it["state"] != "inactive").map(|it| &it["name"]);
            (rules.iter().all(|it| it["health"] == "ok") && raised.eq(expected)).then_some(())
        })
    };
    raises(&[]);
    deployment.tailer.kill();
    fs::write(deployment.site.path("rules.json"), "{").unwrap();
    raises(&["RingcacheDown", "RingcacheRulesNotReloaded", "RingcacheNoCurrentTailer"]);
}

#[test]
fn every_alert_fires_for_a_sick_node_and_none_for_a_sound_one() {
    let cases = "tests/e2e/operating/alerts.yml";
    let outcome =
        Outcome::of(program("promtool").args(["test", "rules"]).arg(in_repository(cases)));
    assert_eq!(
        outcome.code,
        Some(0),
        "{}{}",
        String::from_utf8_lossy(&outcome.stdout),
        outcome.stderr
    );
    let alerts = |path, mark| read(path).matches(mark).count();
    assert_eq!(alerts(cases, "alertname=\""), alerts("deploy/prometheus/alerts.yml", "- alert:"));
}
