//! What a node has learnt outlasts it.

use std::fs;

use ringcache_testkit::{Server, wait_for};

use crate::site::{MIB, Site, assert_same};

const CHECKPOINT: &str = "cache/ringcache.checkpoint";

/// Once a checkpoint has been made of all that has happened.
fn kill_later(site: &Site, server: Server) {
    for _begun_since in 0..2 {
        let before = fs::read(site.path(CHECKPOINT)).ok();
        server.cat("/tick");
        wait_for("a checkpoint", || (fs::read(site.path(CHECKPOINT)).ok() != before).then_some(()));
    }
    server.kill();
}

#[test]
fn a_tables_habit_and_the_advisors_history_outlast_a_kill() {
    let site = Site::new();
    site.file("/tick", 1);
    let serve = site.serve().set("--cache", site.cache("cache", "64MiB")).set("--memory", "8MiB");
    let day = |server: &Server, day: usize| {
        let [daily, etl] = ["daily", "etl"].map(|table| format!("/l.db/{table}/dt={day}/f"));
        site.file(&daily, 16 * MIB);
        site.file(&etl, 64 * MIB);
        let before = server.origin_bytes();
        [&daily, &etl, &daily].iter().for_each(|path| drop(server.cat(path)));
        (server.origin_bytes() - before) as usize / MIB
    };
    let server = serve.start();
    (0..4).for_each(|number| _ = day(&server, number));
    let advice = |server: &Server| server.run(&["advise", "--json"]).json()["tables"][0].clone();
    let before = advice(&server);
    kill_later(&site, server);

    let server = serve.start();
    assert_eq!((&before["location"], advice(&server)), (&"/l.db/daily".into(), before.clone()));
    // With so little memory, a page may be gone before the disk is ready for it.
    assert_eq!(day(&server, 4), 16 + 64 + server.metric("ringcache_skipped_fills_total") as usize);
    assert!(server.metric("ringcache_disk_written_bytes_total") < 24 * MIB as u64);
}

#[test]
fn the_write_budgets_debt_outlasts_a_stop_and_a_kill() {
    for kills in [false, true] {
        let site = Site::new();
        for (path, length) in [("/tick", 1), ("/warmed", 20 * MIB), ("/read", MIB)] {
            site.file(path, length);
        }
        let serve = site.serve().set("--write-budget", "100MiB");
        let server = serve.start();
        server.warm("/warmed");
        if kills {
            kill_later(&site, server)
        } else {
            server.stop()
        }
        let server = serve.start();
        server.cat("/read");
        assert_eq!(server.metric("ringcache_admission_refusals_total{reason=\"write_budget\"}"), 1);
    }
}

#[test]
fn a_missing_or_damaged_checkpoint_costs_no_page_and_is_replaced() {
    let site = Site::new();
    let content = site.file("/f", 3 * MIB);
    let server = site.serve().start();
    server.warm("/f");
    server.stop();
    let good = fs::read(site.path(CHECKPOINT)).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for damaged in [None, Some(&[][..]), Some(&good[..50]), Some(&good[9..]), Some(&flipped)] {
        fs::remove_file(site.path(CHECKPOINT)).unwrap();
        damaged.inspect(|bytes| fs::write(site.path(CHECKPOINT), bytes).unwrap());
        let server = site.serve().start();
        assert_same(&server.cat("/f"), &content);
        assert_eq!(server.origin_bytes(), 0);
        server.stop();
        let now = fs::read(site.path(CHECKPOINT)).unwrap();
        assert!(now.starts_with(b"ringcache checkpoint") && Some(&now[..]) != damaged);
    }
}
