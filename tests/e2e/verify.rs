//! `ringcache verify` on volumes that a real server wrote.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use ringcache_testkit::Outcome;
use serde_json::{Value, json};

use crate::site::{MIB, Site, ringcache};

const BLOCK: u64 = 4096;

struct Stopped {
    site: Site,
    volume: File,
}

impl Stopped {
    /// Four pages in two folders.
    fn new() -> Self {
        let site = Site::new();
        site.file("/t/large/a", 2 * MIB + 5);
        site.file("/t/sm\u{1b}all/b", 7);
        let serve = site.serve().set("--cache", site.cache("cache", "64MiB"));
        let server = serve.start();
        server.warm("/t");
        server.kill();
        let volume =
            File::options().read(true).write(true).open(site.path("cache/ringcache.volume"));
        Self { volume: volume.unwrap(), site }
    }

    fn verify(&self, flags: &[&str]) -> Outcome {
        ringcache(&[&["verify", self.site.path("cache").to_str().unwrap()], flags].concat())
    }

    fn damage_report(&self) -> Value {
        let outcome = self.verify(&["--json"]);
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains("damaged"),
            "{}",
            outcome.stderr
        );
        serde_json::from_slice(&outcome.stdout).unwrap()
    }

    fn image(&self) -> Vec<u8> {
        fs::read(self.site.path("cache/ringcache.volume")).unwrap()
    }

    fn offsets_of(&self, magic: &[u8]) -> Vec<u64> {
        let image = self.image();
        let blocks = (0..image.len() as u64).step_by(BLOCK as usize);
        blocks.filter(|&offset| image[offset as usize..].starts_with(magic)).collect()
    }

    fn flip(&self, offset: u64) {
        let mut byte = [0];
        self.volume.read_exact_at(&mut byte, offset).unwrap();
        self.volume.write_all_at(&[byte[0] ^ 1], offset).unwrap();
    }
}

#[test]
fn an_intact_volume_is_described_and_left_unchanged() {
    let stopped = Stopped::new();
    let before = stopped.image();
    let report = stopped.verify(&["--json"]).json();
    assert_eq!([&report["intact"], &report["damage"]], [&json!(true), &json!([])]);
    assert_eq!([&report["pages"], &report["bytes"]], [4, 2 * MIB + 12]);
    assert_eq!([&report["volume"]["format"], &report["volume"]["page_bytes"]], [1, MIB]);
    let folders = &report["folders"];
    assert_eq!([&folders[0]["bytes"], &folders[1]["bytes"]], [2 * MIB + 5, 7]);
    assert!(folders[0]["path"].as_str().unwrap().ends_with("/t/large"));

    let text = stopped.verify(&[]).text();
    assert!(text.contains("/t/large") && !text.contains('\u{1b}'), "{text}");
    assert!(before == stopped.image());
}

#[test]
fn one_flipped_bit_is_found_in_each_kind_of_structure() {
    let stopped = Stopped::new();
    let [header, summary] = [b"RINGCENT", b"RINGCSUM"].map(|magic| stopped.offsets_of(magic)[0]);
    let superblocks = stopped.offsets_of(b"RINGCVOL");
    for (offset, within, words, pages) in [
        (header, 20, "damaged header", 1),
        (header, BLOCK + 2, "damaged data", 1),
        (summary, 0, "summary block", 0),
        (summary, 100, "summary block", 0),
        (superblocks[0], 30, "superblock", 0),
        (superblocks[1], 30, "superblock", 0),
        (BLOCK, 9000, "purge table", 0),
    ] {
        stopped.flip(offset + within);
        let report = stopped.damage_report();
        let counts = [&report["damaged_pages"], &report["damaged_structures"]];
        assert_eq!(counts, [pages, 1 - pages], "{report}");
        assert_eq!(report["damage"][0]["offset"], offset);
        assert!(report["damage"][0]["problem"].as_str().unwrap().contains(words), "{report}");
        stopped.flip(offset + within);
    }
    assert_eq!(stopped.verify(&["--json"]).json()["intact"], true);
}

#[test]
fn a_volume_that_was_cut_short_is_damaged() {
    let stopped = Stopped::new();
    for bytes in [20 * MIB as u64, 100, 0] {
        stopped.volume.set_len(bytes).unwrap();
        let report = stopped.damage_report();
        assert_eq!([&report["volume"], &report["pages"]], [&Value::Null, &json!(0)]);
    }
}

#[test]
fn a_running_a_missing_and_a_newer_volume_are_refused() {
    let stopped = Stopped::new();
    for offset in stopped.offsets_of(b"RINGCVOL") {
        stopped.volume.write_all_at(&3u32.to_le_bytes(), offset + 12).unwrap();
    }
    stopped.verify(&[]).assert_fails(1, &["format version 3"]);

    let site = Site::new();
    let verify = || ringcache(&["verify", site.path("cache").to_str().unwrap()]);
    verify().assert_fails(1, &["cannot find the volume"]);
    let _server = site.serve().start();
    verify().assert_fails(1, &["in use"]);
}
