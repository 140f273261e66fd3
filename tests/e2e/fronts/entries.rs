//! Every name, time and size that an origin can hold comes through each interface unchanged, or costs
//! only its own entry and is reported.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use chrono::DateTime;
use ringcache_testkit::{Hdfs, Minio, Mounted, Outcome, S3, Serve, Server, command};
use rustix::fs::{CWD, Mode, mkfifoat};

use super::store::{Object, decode, serve_store};
use super::with_s3;
use crate::site::Site;

const DIRECTORY: u8 = 1;
const HDFS: u8 = 2;
const MINIO: u8 = 4;
/// What S3 can hold and MinIO cannot.
const STORE: u8 = 8;
const BUCKETS: u8 = MINIO | STORE;
const ALL: u8 = DIRECTORY | HDFS | BUCKETS;
const LAST_S3_SECOND: i64 = 253_402_300_799;

/// An entry of `/b/t`, and the origins that can hold it.
struct Row {
    name: Vec<u8>,
    origins: u8,
    length: u64,
    seconds: i64,
    kind: Kind,
    fate: Fate,
}

enum Kind {
    File,
    Link(&'static str),
    Pipe,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Unchanged,
    /// No interface lists it, and a report has these words.
    LeftOut(&'static str),
    /// Only an S3 listing that is not URL-encoded leaves it out.
    NotInXml,
    /// It stands for the folder of its name.
    Marker,
}

fn table() -> Vec<Row> {
    use Fate::{LeftOut, Marker, NotInXml, Unchanged};
    let row = |name: &[u8], origins, fate| Row {
        name: name.into(),
        origins,
        length: 3,
        seconds: 1_700_000_000,
        kind: Kind::File,
        fate,
    };
    let file = |name: &str, origins| row(name.as_bytes(), origins, Unchanged);
    let link = |name: &str, target, words| Row {
        kind: Kind::Link(target),
        ..row(name.as_bytes(), DIRECTORY, LeftOut(words))
    };
    vec![
        file("a b+c%20&#?=;<'\">", ALL),
        file(" spaces ", ALL),
        file("語é🦀\u{85}\u{202e}", ALL),
        file("...", ALL),
        file("-dash\\*", ALL),
        file("co:lon", DIRECTORY | BUCKETS),
        file(&"n".repeat(255), ALL),
        file(&"k".repeat(1000), STORE),
        file("new\nline\rand\ttab\x7f", DIRECTORY | HDFS),
        row(b"bell\x07", DIRECTORY | HDFS, NotInXml),
        row("not\u{ffff}".as_bytes(), DIRECTORY | HDFS, NotInXml),
        row(b"icon\r", STORE, LeftOut("icon\\r")),
        row(b"bell\x07", STORE, LeftOut("bell\\u{7}")),
        row(b"nul\0byte", HDFS, LeftOut("nul\\0byte")),
        row(b"latin\xe9", DIRECTORY, LeftOut("latin\\xe9")),
        row(b"/doubled", STORE, LeftOut("b/t//")),
        row(b"./dot", STORE, LeftOut("b/t/./")),
        row(b"../up", STORE, LeftOut("b/t/../")),
        row(b"", STORE, LeftOut("\"b/t/\"")),
        Row { length: 0, ..row(b"marked", STORE, Marker) },
        file("marked/f", STORE),
        file("both", STORE),
        row(b"both/f", STORE, LeftOut("\"both/\"")),
        Row { length: 0, ..file("empty", ALL) },
        Row { length: 5 << 40, ..file("huge", DIRECTORY | STORE) },
        Row { seconds: 0, ..file("1970", DIRECTORY | HDFS | STORE) },
        Row { seconds: -2_000_000_000, ..file("1906", DIRECTORY | STORE) },
        Row { seconds: 15_000_000_000, ..file("2445", DIRECTORY | HDFS | STORE) },
        Row { seconds: i64::MAX / 1000, ..file("doomsday", HDFS) },
        Row { kind: Kind::Pipe, ..row(b"pipe", DIRECTORY, LeftOut("it is a pipe")) },
        link("self", "self", "\"self\" is left out: its symbolic links form a loop"),
        link("up", "..", "\"up\" is left out: it is a link to a directory above"),
        link("dangling", "nowhere", "\"dangling\" is left out"),
        link("outside", "/", "\"outside\" is left out"),
    ]
}

#[test]
fn a_directorys_entries_come_through() {
    let site = Site::new();
    let folder = site.local("/b/t");
    fs::create_dir_all(&folder).unwrap();
    for (mark, row) in rows_of(DIRECTORY) {
        let path = folder.join(OsStr::from_bytes(&row.name));
        match row.kind {
            Kind::Link(target) => symlink(target, path).unwrap(),
            Kind::Pipe => mkfifoat(CWD, path, Mode::RWXU).unwrap(),
            Kind::File => {
                let file = File::create(path).unwrap();
                row.length.checked_sub(1).inspect(|at| file.write_all_at(&[mark], *at).unwrap());
                let distance = Duration::from_secs(row.seconds.unsigned_abs());
                let time =
                    if row.seconds < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance };
                file.set_modified(time).unwrap();
            }
        }
    }
    check_interfaces(DIRECTORY, site.serve());
}

#[test]
fn hdfss_entries_come_through() {
    let (site, hdfs) = (Site::new(), Hdfs::shared());
    for (mark, row) in rows_of(HDFS) {
        hdfs.write(&row.path(), &row.content(mark));
        hdfs.set_times(&row.path(), (row.seconds * 1000).cast_unsigned());
    }
    check_interfaces(HDFS, site.serve_hdfs(&hdfs));
}

#[test]
fn a_buckets_entries_come_through() {
    let (site, minio) = (Site::new(), Minio::shared());
    rows_of(MINIO).for_each(|(mark, row)| minio.put(&row.path(), &row.content(mark)));
    check_interfaces(MINIO, minio.reach(site.serve()).set("--origin", minio.uri()));

    let site = Site::new();
    let objects = rows_of(STORE).map(|(last_byte, row)| {
        (row.path()[1..].into(), Object { length: row.length, last_byte, seconds: row.seconds })
    });
    check_interfaces(STORE, serve_store(site.serve(), objects.collect()));
}

#[test]
fn directories_that_all_link_to_each_other_end_and_a_sparse_file_in_memory_is_not_read() {
    let site = Site::new();
    for from in 0..6 {
        site.file(&format!("/d/{from}/f"), 1);
        for to in (0..6).filter(|to| *to != from) {
            symlink(format!("../{to}"), site.local(&format!("/d/{from}/{to}"))).unwrap();
        }
    }
    let outcome = site.serve().start().run(&["warm", "/d/0"]);
    assert!(outcome.stderr.contains("behind 3 others"), "{}", outcome.stderr);
    assert!(outcome.text().starts_with(&format!("warmed {} files", 1 + 5 + 5 * 4 + 5 * 4 * 3)));

    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    File::create(memory.path().join("f")).unwrap().write_all_at(b"end", 1 << 50).unwrap();
    let server = site.serve().set("--origin", memory.path().display()).start();
    assert_eq!(server.run(&["ls", "/", "--json"]).json()[0]["length"], (1u64 << 50) + 3);
}

#[test]
fn the_longest_path_is_served_and_a_longer_one_costs_only_itself() {
    let site = Site::new();
    let folder = format!("{}/", "d".repeat(185)).repeat(22);
    let script = format!("mkdir -p {folder} && cd -P {folder} && echo 4095 > fit && echo > over");
    Outcome::of(command("sh").args(["-c", &script]).current_dir(site.origin())).bytes();
    let server = site.serve().start();
    assert_eq!(server.cat(&format!("/{folder}fit")), b"4095\n");
    let listed = server.run(&["ls", &format!("/{folder}")]);
    assert!(listed.stderr.contains("\"over\" is left out: the name is too long"));
    assert!(listed.text().ends_with(" fit\n"));
}

/// Each with the byte that its file ends in.
fn rows_of(origin: u8) -> impl Iterator<Item = (u8, Row)> {
    (1..).zip(table()).filter(move |(_, row)| row.origins & origin != 0)
}

impl Row {
    fn name(&self) -> String {
        String::from_utf8_lossy(&self.name).into()
    }

    fn path(&self) -> String {
        format!("/b/t/{}", self.name())
    }

    fn content(&self, mark: u8) -> Vec<u8> {
        (1..=self.length).map(|count| if count == self.length { mark } else { 0 }).collect()
    }
}

#[derive(Debug, PartialEq)]
struct Seen {
    length: u64,
    seconds: i64,
    last_byte: Option<u8>,
}

/// By path under `/b/t`.
type Files = BTreeMap<String, Seen>;

fn check_interfaces(origin: u8, serve: Serve) {
    let server = with_s3(serve).start();
    let (mut said, mut from_commands) = (String::new(), Files::new());
    through_commands(&server, "", &mut from_commands, &mut said);
    let mut interfaces = vec![
        ("commands", from_commands),
        ("S3", through_s3(&server, true)),
        ("S3 in plain XML", through_s3(&server, false)),
    ];
    if let Some(mounted) = Mounted::new(&server, &[]) {
        let mut files = Files::new();
        through_mount(&mounted.path("b/t"), "", &mut files);
        interfaces.push(("mount", files));
    }
    let log = server.log();
    for (interface, mut files) in interfaces {
        for (mark, row) in rows_of(origin) {
            let (name, seen) = (row.name(), files.remove(&row.name()));
            let expected = match row.fate {
                Fate::Marker => None,
                Fate::LeftOut(words) => {
                    assert!(said.contains(words) && log.contains(words), "no {words} in {said}");
                    None
                }
                Fate::NotInXml if interface == "S3 in plain XML" => {
                    assert!(log.contains(&format!("{:?} is left out", row.path())), "{log}");
                    None
                }
                Fate::Unchanged | Fate::NotInXml => {
                    let mut seconds = row.seconds;
                    if origin == MINIO {
                        // It sets the time itself.
                        seconds = seen.as_ref().map_or(0, |it| it.seconds.max(seconds));
                    } else if interface.starts_with("S3") && seconds > LAST_S3_SECOND {
                        assert!(log.contains(&format!("@{seconds}")), "{log}");
                        seconds = LAST_S3_SECOND;
                    }
                    let last_byte = (row.length > 0).then_some(mark);
                    Some(Seen { length: row.length, seconds, last_byte })
                }
            };
            assert_eq!(seen, expected, "{name:?} through {interface}");
        }
        assert_eq!(files, Files::new(), "through {interface}");
    }
}

fn through_commands(server: &Server, folder: &str, files: &mut Files, said: &mut String) {
    let outcome = server.run(&["ls", &format!("/b/t/{folder}"), "--json"]);
    *said += &outcome.stderr;
    let lines = server.run(&["ls", &format!("/b/t/{folder}")]).text();
    let entries = outcome.json();
    assert_eq!(lines.lines().count(), entries.as_array().unwrap().len(), "{lines}");
    for (entry, line) in entries.as_array().unwrap().iter().zip(lines.lines()) {
        let name = format!("{folder}{}", entry["name"].as_str().unwrap());
        if entry["is_directory"] == true {
            through_commands(server, &format!("{name}/"), files, said);
            continue;
        }
        let length = entry["length"].as_u64().unwrap();
        let seconds = entry["modified_ms"].as_i64().unwrap().div_euclid(1000);
        let shown = line.split_whitespace().nth(4).unwrap();
        let date = DateTime::parse_from_rfc3339(shown).map(|it| it.timestamp());
        assert!(date == Ok(seconds) || shown == format!("@{seconds}"), "{line}");
        let last_byte =
            server.cat_range(&format!("/b/t/{name}"), length.saturating_sub(1), 1).pop();
        files.insert(name, Seen { length, seconds, last_byte });
    }
}

fn through_s3(server: &Server, is_encoded: bool) -> Files {
    let (s3, encoding) = (S3::of(server), if is_encoded { "&encoding-type=url" } else { "" });
    let (mut files, mut token) = (Files::new(), Some(String::new()));
    while let Some(last) = token {
        let page =
            s3.get(&format!("/b?list-type=2&max-keys=5{encoding}&continuation-token={last}"));
        for ((key, size), time) in
            page.all("Key").iter().zip(page.all("Size")).zip(page.all("LastModified"))
        {
            let key = if is_encoded { decode(key) } else { key.clone() };
            let escaped: String = key.bytes().map(|byte| format!("%{byte:02X}")).collect();
            let mut reply = s3.with(&["--range", "-1"]).get(&format!("/b/{escaped}"));
            let time = DateTime::parse_from_rfc3339(&time).unwrap();
            assert_eq!(DateTime::parse_from_rfc2822(reply.header("last-modified")), Ok(time));
            let (length, seconds) = (size.parse().unwrap(), time.timestamp());
            files.insert(
                key["t/".len()..].into(),
                Seen { length, seconds, last_byte: reply.body.pop() },
            );
        }
        token = page.all("NextContinuationToken").pop();
    }
    files
}

fn through_mount(top: &Path, folder: &str, files: &mut Files) {
    for entry in fs::read_dir(top.join(folder)).unwrap().map(Result::unwrap) {
        let name = format!("{folder}{}", entry.file_name().to_str().unwrap());
        let found = entry.metadata().unwrap();
        if found.is_dir() {
            through_mount(top, &format!("{name}/"), files);
            continue;
        }
        let (file, mut last) = (File::open(entry.path()).unwrap(), [0]);
        let count = file.read_at(&mut last, found.len().saturating_sub(1)).unwrap();
        let last_byte = (count > 0).then_some(last[0]);
        files.insert(name, Seen { length: found.len(), seconds: found.mtime(), last_byte });
    }
}
