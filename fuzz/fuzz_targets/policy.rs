//! No rule set, trace, query count or audit log may panic its reader, and what the advisor makes
//! of a log must be a valid rule set.
#![no_main]

use ringcache_rules::advisor::{AuditLog, QueryCounts};
use ringcache_rules::rules::{Document, RuleSet};
use ringcache_rules::trace::TraceReader;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((reader, bytes)) = input.split_first() else { return };
    // Most inputs would otherwise never get past the header.
    let after = |start: &str| [start.as_bytes(), bytes].concat();
    match reader % 7 {
        0 => rules(bytes),
        1 => rules(&[&after(r#"{"allow": [""#)[..], br#""]}"#].concat()),
        2 => trace(bytes),
        3 => trace(&after("file,file_length,offset,length\n")),
        4 => drop(QueryCounts::parse(&after("table;queries;database;location\n")[..])),
        5 => audit(bytes),
        _ => audit(&as_records(bytes)),
    }
});

fn rules(text: &[u8]) {
    let Ok(document) = Document::parse(text) else { return };
    let again = Document::parse(document.to_json().as_bytes()).expect("its own output");
    assert_eq!(again.to_json(), document.to_json());
    let Ok(set) = RuleSet::new(&document, |_| None) else { return };
    for rule in set.rules() {
        assert_eq!(set.rule_for(rule.prefix.as_str()).map(|found| found.id), Some(rule.id));
    }
}

fn trace(text: &[u8]) {
    let Ok(mut reader) = TraceReader::new(text) else { return };
    while let Ok(Some(read)) = reader.next_read() {
        assert!(read.range().end <= read.file_length);
    }
}

/// Each line becomes the path of two opens, and now and then of a delete.
fn as_records(paths: &[u8]) -> Vec<u8> {
    let records = paths.split(|byte| *byte == b'\n').flat_map(|path| {
        let commands = ["open", "open", "delete"].into_iter().take(2 + path.len() % 2);
        commands.flat_map(move |it| {
            [b"cmd=", it.as_bytes(), b"\tsrc=/", path, b"\tdst=null\n"].concat()
        })
    });
    records.collect()
}

fn audit(text: &[u8]) {
    let mut log = AuditLog::new(None, RuleSet::default());
    if log.read(text).is_ok() {
        let advised = log.advise(3, None, |_| 1).to_document(&RuleSet::default()).to_json();
        let document = Document::parse(advised.as_bytes()).expect("valid advice");
        RuleSet::new(&document, |_| None).expect("consistent advice");
    }
}
