//! The cost of a decision among 100,000 rules, over random paths so that few stay in the CPU's cache.

use std::convert::Infallible;
use std::time::Instant;

use ringcache_rules::partition::{Folder, Keep, Newest};
use ringcache_rules::rules::{Decision, Document, RuleSet};

use crate::Outcome;

const RULES: usize = 100_000;
const PATHS: usize = 1_000_000;

pub fn run() -> Outcome {
    let table = |n: usize| format!("/user/hive/warehouse/database_{}.db/table_{n}", n / 100);
    let prefixes = |from: usize| {
        (from..from + RULES / 4).map(|n| format!("{:?}", table(n))).collect::<Vec<_>>().join(",")
    };
    let databases = (RULES / 200..RULES / 100).map(|database| {
        let tables = (0..100).map(|n| {
            format!(r#"{{"name":"table_{}","maxCachedPartitions":100}}"#, database * 100 + n)
        });
        format!(
            r#"{{"name":"database_{database}","tables":[{}]}}"#,
            tables.collect::<Vec<_>>().join(",")
        )
    });
    let databases = databases.collect::<Vec<_>>().join(",");
    let text = format!(
        r#"{{"allow":[{}],"deny":[{}],"databases":[{databases}]}}"#,
        prefixes(0),
        prefixes(RULES / 4)
    );
    let began = Instant::now();
    let rules = RuleSet::new(&Document::parse(text.as_bytes())?, |_| None)?;
    println!(
        "{} rules loaded in {:.0?}, peak memory {:.0} MiB",
        rules.rules().len(),
        began.elapsed(),
        crate::peak_memory_mib()?
    );

    let day = |n: usize| format!("dt=2024-{:02}-{:02}", n / 28 + 1, n % 28 + 1);
    let newest = Newest::survey(Keep { partitions: 100, depth: Some(1) }, |_| {
        Ok::<_, Infallible>(Folder { folders: (0..336).map(day).collect(), has_files: false })
    })?;
    let mut random = fastrand::Rng::with_seed(6);
    for (name, tables) in [
        ("prefix rules", 0..RULES / 2),
        ("table rules", RULES / 2..RULES),
        ("no rule", RULES..2 * RULES),
    ] {
        let mut path = || {
            format!(
                "{}/{}/part-00017-c000.snappy.parquet",
                table(random.usize(tables.clone())),
                day(random.usize(..336))
            )
        };
        let paths: Vec<_> = (0..PATHS).map(|_| path()).collect();
        let began = Instant::now();
        let cached = paths.iter().filter(|path| match rules.decide(path) {
            Decision::Pass => false,
            Decision::Cache(_) => true,
            Decision::IfNewest(rule, _) => newest.standing(rule.below(path)).is_cached(),
        });
        let cached = cached.count();
        println!(
            "{name}: {:.2?} a decision, {cached} of {PATHS} cached",
            began.elapsed() / PATHS as u32
        );
    }
    Ok(())
}
