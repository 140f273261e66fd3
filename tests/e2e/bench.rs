//! That the benchmarks run and add up. How fast is not a test's business.

use serde_json::Value;

use crate::site::{MIB, Site, entries, ringcache};

#[track_caller]
fn assert_figures_agree(report: &Value, block: f64) {
    let figure = |key: &str| report[key].as_f64().expect(key);
    assert!(figure("ops") > 0.0 && figure("cpu_seconds_per_gb") >= 0.0, "{report}");
    assert!((figure("bytes_per_second") / figure("ops_per_second") - block).abs() < 0.01);
    assert!(0.0 < figure("p50_us") && figure("p50_us") <= figure("p99_us"), "{report}");
}

#[test]
fn bench_disk_compares_interfaces_and_touches_no_other_file() {
    let site = Site::new();
    let content = site.file("/mine", 8192);
    let directory = site.origin().display().to_string();
    let bench = |more: &str| {
        let words = format!("bench disk --size 4MiB --depth 3 --seconds 0.5 --json {more} --dir");
        ringcache(&words.split_whitespace().chain([&*directory]).collect::<Vec<_>>())
    };
    for op in ["read", "write"] {
        let first = bench(&format!("--op {op} --block 8KiB")).json();
        let others = first["compared"].as_array().into_iter().flatten();
        let reports: Vec<_> = [&first].into_iter().chain(others).collect();
        reports.iter().for_each(|report| assert_figures_agree(report, 8192.0));
        assert_eq!(reports.len(), if io_uring::IoUring::new(1).is_ok() { 3 } else { 1 });
    }
    assert_eq!(bench("--io pread").json()["name"], "pread read");
    bench("--block 4KB").assert_fails(2, &["4KiB"]);
    bench("--block 8MiB").assert_fails(2, &["--size"]);
    assert_eq!(entries(&site.origin()), [site.local("/mine")]);
    assert_eq!(std::fs::read(site.local("/mine")).unwrap(), content);
}

#[test]
fn bench_engine_reports_and_leaves_nothing() {
    let site = Site::new();
    let directory = site.origin().display().to_string();
    let words = "bench engine --size 8MiB --block 128KiB --depth 3 --seconds 0.5 --json --dir";
    let report = ringcache(&words.split(' ').chain([&*directory]).collect::<Vec<_>>()).json();
    assert_figures_agree(&report, 131_072.0);
    assert!(entries(&site.origin()).is_empty());
}

#[test]
fn bench_server_counts_what_the_server_counts() {
    let site = Site::new();
    site.file("/f", 4 * MIB + 1);
    let server = site.serve().start();
    server.warm("/f");
    let bench = |more: &str| {
        let words = format!("bench server --path /f --seconds 0.5 --json {more}");
        server.run(&words.split_whitespace().collect::<Vec<_>>())
    };
    let report = bench("--block 128KiB --depth 8 --connections 3 --threads 2").json();
    assert_figures_agree(&report, 131_072.0);
    for source in ["memory", "disk", "origin"] {
        assert_eq!(report["read_bytes"][source], server.read_bytes(source));
    }
    assert_eq!(report["ops"].as_u64().unwrap() << 17, server.metric("ringcache_read_bytes_total"));
    bench("--block 8MiB").assert_fails(2, &["/f", "--block"]);
    bench("--threads 3 --connections 2").assert_fails(2, &["--connections"]);
    assert_figures_agree(&bench("--depth 2 --connections 50").json(), 4096.0);
}
