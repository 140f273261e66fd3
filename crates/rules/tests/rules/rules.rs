use std::io::Read;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringcache_rules::partition::Newest;
use ringcache_rules::rules::{Decision, Document, MAX_RULES, RuleSet, below};

use crate::trace::{gzip, utf16};

const EXAMPLE: &str = r#"{"allow": ["/warehouse/ads.db"], "deny": ["/warehouse/ads.db/tmp"],
 "warehouse": "/warehouse",
 "databases": [{"name": "trips", "tables": [{"name": "fares", "maxCachedPartitions": 100}]}]}"#;

fn load(text: impl Read + Send) -> Result<RuleSet, String> {
    let document = Document::parse(text).map_err(|error| error.to_string())?;
    RuleSet::new(&document, |_| None).map_err(|error| error.to_string())
}

pub fn rules(text: &str) -> RuleSet {
    load(text.as_bytes()).unwrap()
}

fn cached(rules: &RuleSet, path: &str) -> bool {
    !matches!(rules.decide(path), Decision::Pass)
}

#[test]
fn the_longest_prefix_decides_on_whole_components() {
    let set = rules(EXAMPLE);
    for (path, expected) in [
        ("/warehouse/ads.db", true),
        ("/warehouse/ads.db/tmp2/a", true),
        ("/warehouse/ads.db/tmp/a", false),
        ("/warehouse/ads.db2/a", false),
        ("/warehouse/trips.db/fares/dt=1/a", true),
        ("/warehouse/trips.db/fares_old/a", false),
        ("/", false),
    ] {
        assert_eq!(cached(&set, path), expected, "{path}");
    }
}

#[test]
fn deny_wins_a_tie_and_a_deny_list_alone_caches_the_rest() {
    assert!(!cached(&rules(r#"{"allow": ["/a/"], "deny": ["//a"]}"#), "/a/f"));
    let set = rules(r#"{"deny": ["/a"]}"#);
    assert!(!cached(&set, "/a/f") && cached(&set, "/b/f"));
    assert!(cached(&rules("{}"), "/a/f"));
}

#[test]
fn off_and_observe_cache_nothing_in_the_server_or_a_client() {
    for mode in ["off", "Observe"] {
        let set = rules(&format!(r#"{{"mode": "{mode}", "allow": ["/a"]}}"#));
        assert!(!cached(&set, "/a/f"));
        let plain = set.to_plain(|_| None::<Newest>);
        assert!(!plain.cache_unlisted && plain.allow.is_empty());
    }
}

#[test]
fn tables_are_found_by_location_and_in_either_case() {
    let set = rules(
        r#"{"databases": [{"name": "Trips", "tables": [{"name": "Fares"},
                {"name": "x", "location": "HDFS://lake/ext/x/"}]},
            {"name": "whole"}, {"name": "moved", "location": "file:/m", "tables": [{"name": "t"}]}]}"#,
    );
    for path in [
        "/user/hive/warehouse/trips.db/fares/f",
        "/user/hive/warehouse/Trips.db/Fares/f",
        "hdfs://lake/ext/x/f",
        "/user/hive/warehouse/whole.db/any/f",
        "file:///m/t/f",
    ] {
        assert!(cached(&set, path), "{path}");
    }
    assert!(!cached(&set, "/user/hive/warehouse/trips.db/x/f") && !cached(&set, "/ext/x/f"));
}

#[test]
fn limits_reach_down_to_the_rules_below() {
    let set = rules(
        r#"{"allow": [{"prefix": "/a", "quota": "1GiB", "ttl": "6h", "pin": true}, "/a/b/c",
            {"prefix": "/a/d", "ttl": "1m", "pin": false}, "/a-b"], "deny": ["/a/b"]}"#,
    );
    let limits = |path| {
        let rule = set.rule_for(path).unwrap();
        (
            rule.quota.map(|quota| (set.rule(quota.owner).prefix.as_str(), quota.bytes)),
            rule.ttl,
            rule.pin,
        )
    };
    let (quota, hours) = (Some(("/a", 1 << 30)), Some(Duration::from_hours(6)));
    assert_eq!(limits("/a/b/c/f"), (quota, hours, true));
    assert_eq!(limits("/a/d/f"), (quota, Some(Duration::from_mins(1)), false));
    assert_eq!(limits("/a-b/f"), (None, None, false));
}

#[test]
fn rules_read_the_same_however_they_were_saved() {
    let meaning = |bytes: &[u8]| Document::parse(bytes).unwrap().to_json();
    let texts = [
        format!("\u{feff}{EXAMPLE}\n\n"),
        EXAMPLE.replace('\n', "\r\n"),
        EXAMPLE.replace('\n', "\r"),
        EXAMPLE.replace("allow", "ALLOW").replace("maxCachedPartitions", "max_cached_partitions"),
        EXAMPLE.replace("100", "\"100\"").replace("\"trips\"", "\" trips \""),
        EXAMPLE.replace("100", "100.0, \"comment\": [1]").replace('/', "\\/"),
        meaning(EXAMPLE.as_bytes()),
    ];
    for bytes in
        texts.map(String::into_bytes).into_iter().chain([utf16(EXAMPLE), gzip(EXAMPLE.as_bytes())])
    {
        assert_eq!(meaning(&bytes), meaning(EXAMPLE.as_bytes()));
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_cause() {
    for (text, message) in [
        ("", "line 1: the JSON is empty"),
        ("{\n\"allow\": [\"/a\",]}", "line 2: not valid JSON: trailing comma"),
        ("{}\n{}", "line 2: not valid JSON: trailing characters"),
        ("{\r\"alow\": []}", "line 2: unknown key \"alow\"; use mode, allow"),
        ("{\"allow\": [],\r\n\"Allow\": []}", "line 2: \"Allow\" is given twice"),
        ("{\"allow\": \"/a\"}", "line 1: invalid type: string \"/a\", expected a list"),
        ("{\"deny\": [\n\"a\"\n]}", "line 2: \"a\" is not an absolute path"),
        ("{\"deny\": [\"/a/*\"]}", "line 1: \"/a/*\" has a wildcard"),
        ("{\"deny\": [\"/a/../b\"]}", "line 1: \"/a/../b\" contains \"..\""),
        ("{\"allow\": [{\"ttl\": \"1h\"}]}", "line 1: the entry that ends here has no \"prefix\""),
        ("{\"allow\": [{\"prefix\": \"/a\", \"ttl\": 5}]}", "line 1: ttl: \"5\" is not a time"),
        ("{\"allow\": [{\"prefix\": \"/a\", \"ttl\": \"5M\"}]}", "line 1: ttl: \"5M\" could be"),
        (
            "{\"allow\": [{\"prefix\": \"/a\", \"quota\": \"big\"}]}",
            "line 1: quota: \"big\" is not",
        ),
        ("{\"mode\": \"maybe\"}", "line 1: mode: \"maybe\" is not on"),
        (&EXAMPLE.replace("100", "-1\n"), "line 3: maxCachedPartitions: \"-1\" is not a whole"),
        ("{\"mode\": \"x\"\n\n}", "line 1: mode"),
        (&EXAMPLE.replace("100", "null"), "line 3: invalid type: null"),
        (
            "{\"allow\": [{\"prefix\": \"/a\", \"pin\": true},\n{\"prefix\": \"/a/\", \"ttl\": \"1h\"}]}",
            "line 2: /a has other settings on line 1",
        ),
    ] {
        let error = load(text.as_bytes()).unwrap_err();
        assert!(error.starts_with(message), "{text:?} gave {error:?}");
    }
}

#[test]
fn too_many_rules_are_refused() {
    let text = format!("{{\"deny\": [{}\"/\"]}}", "\"/\",".repeat(MAX_RULES));
    assert!(load(text.as_bytes()).unwrap_err().contains("more than 250000 rules"));
}

#[test]
fn an_explanation_names_the_deciding_rule() {
    let set = rules(EXAMPLE);
    assert_eq!(
        set.explain("/warehouse/ads.db/tmp/a", None).to_string(),
        "not cached: the longest matching prefix is denied\nline 1: deny /warehouse/ads.db/tmp"
    );
    let table = set.explain("/warehouse/trips.db/fares/dt=1/a", None);
    assert_eq!(table.cached, None);
    assert!(
        table.rule.unwrap().starts_with("line 3: table trips.fares at /warehouse/trips.db/fares")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn matching_agrees_with_a_scan_of_every_rule(
        allow in prop::collection::vec("/|(/[aé]{1,2}){1,3}", 0..6),
        deny in prop::collection::vec("/|(/[aé]{1,2}){1,3}", 0..6),
        path in "(/[aé]{1,2}){1,5}",
    ) {
        let set = rules(&serde_json::json!({"allow": allow, "deny": deny}).to_string());
        let longest = |list: &[String]| list.iter().filter(|it| below(it, &path).is_some()).map(String::len).max();
        let expected = match (longest(&allow), longest(&deny)) {
            (None, None) => allow.is_empty(),
            (allowed, denied) => allowed > denied,
        };
        prop_assert_eq!(cached(&set, &path), expected);
    }
}
