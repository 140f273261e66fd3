use ringcache_rules::advisor::{Advice, AuditLog, QueryCounts, Verdict};
use ringcache_rules::rules::{Decision, RuleSet};
use serde_json::{Value, json};

use crate::partitions::survey;
use crate::rules::rules;
use crate::shadow::{MIB, Observed};
use crate::trace::gzip;

pub fn line(command: &str, path: &str) -> String {
    format!(
        "2024-05-01 10:00:00,123 INFO FSNamesystem.audit: allowed=true\tugi=ana (auth:SIMPLE)\t\
         ip=/127.0.0.1\tcmd={command}\tsrc={path}\tdst=null\tperm=null\tproto=rpc\n"
    )
}

/// Each of `files` files in `folder` is opened `times` times.
pub fn opens(folder: &str, files: usize, times: usize) -> String {
    (0..files * times).map(|n| line("open", &format!("{folder}/f{}", n % files))).collect()
}

pub fn advise(log: &str, queries: Option<&str>, capacity_files: u64) -> Advice {
    let queries = queries.map(|text| QueryCounts::parse(text.as_bytes()).unwrap());
    let mut audit = AuditLog::new(queries, RuleSet::default());
    assert_eq!(audit.read(log.as_bytes()).unwrap(), None);
    audit.advise(capacity_files * MIB, None, |_| MIB)
}

fn verdicts(advice: &Advice) -> Vec<(&str, Verdict)> {
    advice.tables.iter().map(|it| (it.location.rsplit('/').next().unwrap(), it.verdict)).collect()
}

fn written(advice: &Advice) -> Value {
    let text = advice.to_document(&RuleSet::default()).to_json();
    rules(&text);
    serde_json::from_str(&text).unwrap()
}

#[test]
fn a_rolling_table_gets_as_many_partitions_as_are_read_at_a_time() {
    let mut log = opens("/w/trips.db/fares/dt=0", 10, 1);
    for day in 3..30 {
        log.extend((0..3).map(|age| opens(&format!("/w/trips.db/fares/dt={}", day - age), 10, 4)));
        log += &opens(&format!("/w/logs.db/raw/dt={day}"), 40, 1);
    }
    let advice = advise(&log, None, 1000);
    let fares = json!({"name": "trips", "tables": [{"name": "fares", "maxCachedPartitions": 3}]});
    assert_eq!(written(&advice), json!({"warehouse": "/w", "databases": [fares]}));
    assert_eq!(verdicts(&advice), [("fares", Verdict::Cache), ("raw", Verdict::NotReread)]);
    assert_eq!(advice.tables[0].cached_bytes, 30 * MIB);
    assert_eq!(advice.predicted_hit_rate, (27.0 * 120.0 - 290.0) / (10.0 + 27.0 * 160.0));
    assert_eq!(advise(&log, None, 25).tables[0].partitions, Some(2));
}

#[test]
fn a_table_must_be_hot_in_the_log_and_in_the_queries() {
    let log = opens("/w/d.db/both", 5, 100)
        + &opens("/w/d.db/etl", 5, 200)
        + &opens("/w/d.db/unread", 1, 2)
        + &opens("/ext/moved/sub", 5, 50);
    let expected = [
        ("both", Verdict::Cache),
        ("moved", Verdict::Cache),
        ("etl", Verdict::FewQueries),
        ("unread", Verdict::FewReads),
    ];
    for queries in [
        "table,queries,location\nd.both,900,\nd.etl,1,\nd.unread,800,\nd.x,500,hdfs://lake/ext/moved/\n",
        "\u{feff}Query Count;DB;Table Name\r\n\r\n400;D;Both\r\n500;;hive.d.both\r\n1;d;etl\r\n800;;unread\r\n500;;/ext/moved",
    ] {
        assert_eq!(verdicts(&advise(&log, Some(queries), 100)), expected, "{queries}");
    }
}

#[test]
fn a_table_that_changes_often_is_marked_down() {
    let churn: String = (0..40).map(|n| line("create", &format!("/w/d.db/busy/new{n}"))).collect();
    let reads = opens("/w/d.db/busy", 5, 11) + &opens("/w/d.db/calm", 5, 10);
    assert_eq!(verdicts(&advise(&reads, None, 5))[0], ("busy", Verdict::Cache));
    assert_eq!(
        verdicts(&advise(&(reads + &churn), None, 5)),
        [("calm", Verdict::Cache), ("busy", Verdict::NoRoom)]
    );
    for replaced in ["/w/d.db/t", "/w/d.db/t/dt=1", "/w/d.db/t/dt=1/f0"] {
        let log = (opens("/w/d.db/t/dt=1", 1, 1) + &line("delete", replaced)).repeat(9);
        assert_eq!(verdicts(&advise(&log, None, 5)), [("t", Verdict::NotReread)], "{replaced}");
    }
}

#[test]
fn a_table_too_large_gets_a_quota_and_nothing_hot_caches_nothing() {
    let advice = advise(&opens("/data/big", 100, 3), None, 50);
    assert_eq!(written(&advice), json!({"allow": [{"prefix": "/data/big", "quota": 50 * MIB}]}));
    assert_eq!(written(&advise(&opens("/data/big", 100, 1), None, 50)), json!({"deny": ["/"]}));
}

#[test]
fn unreadable_lines_are_counted_and_the_rest_is_used() {
    let good = opens("/d/caf\\u00E9 x", 1, 2).replace('\t', " ");
    let refused = line("open", "/d/secret/f").replace("=true", "=false");
    let cut = &line("open", "/d/t/f")[..110];
    let log = [
        good.as_bytes(),
        b"\n\xff\xfe\n",
        cut.as_bytes(),
        b"\n",
        &[b'x'; 200_000],
        b"\r\n",
        refused.as_bytes(),
    ]
    .concat();
    for bytes in [[gzip(&log[..50]), gzip(&log[50..])].concat(), log] {
        let mut audit = AuditLog::new(None, RuleSet::default());
        assert_eq!(audit.read(&bytes[..]).unwrap(), Some(4));
        assert_eq!((audit.lines, audit.opens, audit.unreadable_lines), (6, 2, 3));
        assert_eq!(verdicts(&audit.advise(MIB, None, |_| 1)), [("café x", Verdict::Cache)]);
    }
}

#[test]
fn live_advice_keeps_to_the_deny_list_and_counts_unread_partitions() {
    let mut observed = Observed::new(100 * MIB);
    for _ in 0..5 {
        for path in ["/w/d.db/t/dt=7/f", "/w/d.db/t/dt=5/f", "/w/secret.db/t/f"] {
            observed.read_whole(path, 4 * MIB);
        }
    }
    let operator = rules(r#"{"deny": ["/w/secret.db", "/w/d.db/t/dt=6"]}"#);
    let mut advice = Advice::from_shadow(&observed.shadow, 100 * MIB, &operator);
    assert_eq!(verdicts(&advice), [("t", Verdict::Cache), ("t", Verdict::Denied)]);
    assert_eq!(advice.tables[0].partitions, Some(2));

    let files: Vec<_> = (1..=8).map(|day| format!("dt={day}/f")).collect();
    advice.recount(|table, reader, keep| {
        assert_eq!((table, reader), ("/w/d.db/t", "ana"));
        Some(survey(&files, keep).0)
    });
    let advised = rules(&advice.to_document(&operator).to_json());
    assert!(
        matches!(advised.decide("/w/d.db/t/dt=5/f"), Decision::IfNewest(_, keep) if keep.partitions == 4)
    );
    assert!(matches!(advised.decide("/w/d.db/t/dt=6/f"), Decision::Pass));
}

#[test]
fn advice_keeps_the_settings_of_the_rules_that_it_replaces() {
    let mut observed = Observed::new(100 * MIB);
    for _ in 0..5 {
        for table in ["hr.db/people", "ads.db/clicks", "logs.db/raw", "web.db/hits"] {
            observed.read_whole(&format!("/w/{table}/dt=1/f"), 4 * MIB);
        }
    }
    let operator = rules(
        r#"{"allow": ["/", {"prefix": "/w/hr.db", "ttl": "1h", "quota": "30MB"},
            {"prefix": "/w/ads.db", "ttl": "2h"}, {"prefix": "/w/logs.db/raw/dt=1", "ttl": "3h"},
            {"prefix": "/dim", "pin": true}, {"prefix": "/dim/big", "pin": false}],
            "warehouse": "/w", "databases": [{"name": "old", "tables":
            [{"name": "t", "maxCachedPartitions": 7, "partitionDepth": 1, "pin": true}]}]}"#,
    );
    let advice = Advice::from_shadow(&observed.shadow, 100 * MIB, &operator);
    assert_eq!(advice.chosen().count(), 4);
    let advised = rules(&advice.to_document(&operator).to_json());
    let tables = ["hr.db/people", "ads.db/clicks", "logs.db/raw", "web.db/hits", "old.db/t"];
    let files = tables.map(|table| format!("/w/{table}/dt=1/f"));
    for file in files.iter().map(String::as_str).chain(["/dim/f", "/dim/big/f"]) {
        let settings = |set: &RuleSet| {
            let rule = set.rule_for(file).unwrap();
            let quota = rule.quota.map(|it| (set.rule(it.owner).prefix.clone(), it.bytes));
            (rule.ttl, rule.pin, quota)
        };
        assert_eq!(settings(&advised), settings(&operator), "{file}");
    }
    assert!(matches!(advised.decide("/w/old.db/t/a=1/f"),
        Decision::IfNewest(_, keep) if (keep.partitions, keep.depth) == (7, Some(1))));
    assert!(matches!(advised.decide("/w/web.db/unread/f"), Decision::Pass));
}

#[test]
fn partitions_that_do_not_tell_time_get_no_limit_and_stray_query_names_are_named() {
    let log = String::from_iter(
        ["br", "de", "us"].map(|it| opens(&format!("/w/l.db/geo/country={it}"), 5, 4)),
    );
    let table = &advise(&log, None, 1000).tables[0];
    assert_eq!(
        (table.verdict, table.partitions, table.cached_bytes),
        (Verdict::Cache, None, 15 * MIB)
    );

    let queries = QueryCounts::parse(&b"table,queries\nl.gone,1\nl.geo,5\nl.goe,9\n"[..]).unwrap();
    let mut audit = AuditLog::new(Some(queries), RuleSet::default());
    audit.read(log.as_bytes()).unwrap();
    assert_eq!(audit.unmatched_queries(), ["l.goe", "l.gone"]);
}
