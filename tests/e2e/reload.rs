//! Changing a node while it runs.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use ringcache_client::{Client, Code, Member};
use ringcache_testkit::faults::skip;
use ringcache_testkit::{Hdfs, Outcome, Serve, Server, ZooKeeper, command, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, from_value, json};
use tokio::runtime::Runtime;

use crate::rules::{fares, is_cached, write_rules};
use crate::site::{MIB, PROGRAM, Site, assert_same, entries};

const PAGE: usize = 128 << 10;

fn configure(site: &Site, disks: &[(&str, &str)], rest: &str) {
    let disks: Vec<_> = disks.iter().map(|(name, size)| site.cache(name, size)).collect();
    fs::write(site.path("node.toml"), format!("cache = {disks:?}\n{rest}")).unwrap();
}

fn start(site: &Site) -> Server {
    let serve = site.serve().unset("--cache").set("--memory", "8MiB").set("--page-size", PAGE);
    serve.set("--config", site.path("node.toml").display()).start()
}

fn pages(server: &Server) -> Vec<u64> {
    let status = server.status();
    status["disks"].as_array().unwrap().iter().map(|it| it["pages"].as_u64().unwrap()).collect()
}

fn fetched_pages(server: &Server, path: &str, content: &[u8]) -> u64 {
    let before = server.origin_bytes();
    assert_same(&server.cat(path), content);
    (server.origin_bytes() - before) / PAGE as u64
}

#[test]
fn disks_that_are_added_grown_and_removed_cost_only_the_removed_pages() {
    let site = Site::new();
    let (first, second) = (site.file("/first", 16 * MIB), site.file("/second", 16 * MIB));
    configure(&site, &[("a", "32MiB")], "");
    let server = start(&site);
    server.warm("/first");

    configure(&site, &[("a", "64MiB"), ("b", "64MiB")], "");
    assert_eq!(server.run(&["reload"]).text(), "applied cache\n");
    assert_eq!(pages(&server), [0, 128]);
    assert_eq!(fetched_pages(&server, "/first", &first), 0);
    server.warm("/second");
    let on_b = pages(&server)[0];
    assert!((1..128).contains(&on_b) && site.path("b/ringcache.node").exists());

    configure(&site, &[("a/", "64MiB")], "");
    kill_process(Pid::from_raw(server.pid() as i32).unwrap(), Signal::HUP).unwrap();
    wait_for("the disk to go", || (pages(&server).len() == 1).then_some(()));
    assert_eq!(fetched_pages(&server, "/first", &first), 0);
    assert_eq!(fetched_pages(&server, "/second", &second), on_b);
    server.stop();
    assert_eq!(fetched_pages(&start(&site), "/first", &first), 0);
}

#[test]
fn a_disk_that_comes_back_has_not_missed_a_purge() {
    let site = Site::new();
    site.file("/secret", 4 * MIB);
    configure(&site, &[("a", "32MiB")], "");
    let server = start(&site);
    server.warm("/secret");
    configure(&site, &[("b", "32MiB")], "");
    server.run(&["reload"]).text();
    server.run(&["purge", "/secret"]).text();
    configure(&site, &[("a", "32MiB"), ("b", "32MiB")], "");
    server.run(&["reload"]).text();
    assert_eq!(pages(&server), [0, 0]);
}

#[test]
fn no_read_fails_while_disks_change() {
    let site = Site::new();
    let content = site.file("/f", 40 * MIB);
    configure(&site, &[("a", "32MiB")], "");
    let server = start(&site);
    std::thread::scope(|scope| {
        let changes = scope.spawn(|| {
            for round in 1..6 {
                let (size, other) = (format!("{}MiB", 32 + 2 * round), format!("b{}", round % 2));
                configure(&site, &[("a", &size), (&other, "32MiB")], "");
                server.run(&["reload"]).text();
                assert_same(&server.cat("/f"), &content);
            }
        });
        while !changes.is_finished() {
            assert_same(&server.cat("/f"), &content);
        }
    });
    assert_eq!(server.metric("ringcache_checksum_failures_total"), 0);
}

#[test]
fn a_bad_configuration_changes_nothing_and_a_setting_that_needs_a_restart_is_named() {
    let site = Site::new();
    configure(&site, &[("a", "32MiB")], "");
    let server = start(&site);
    for (disks, rest, cause) in [
        (&[("b", "32MiB")][..], "memroy = 1", "memroy"),
        (&[("b/typo", "32MiB"), ("b/other", "32MiB")], "", "parent"),
        (&[("b", "32MiB"), ("typo/c", "32MiB")], "", "parent"),
        (&[("b", "32MiB"), ("c", "100TiB")], "", "space"),
        (&[("b", "1MiB")], "", "cache size"),
        (&[("a", "100TiB"), ("b", "32MiB")], "", "space"),
    ] {
        configure(&site, disks, rest);
        server.run(&["reload"]).assert_fails(1, &["not reloaded", cause]);
        assert!(pages(&server).len() == 1 && !site.path("b").exists());
    }
    configure(
        &site,
        &[("a", "32MiB")],
        "max_connections = 9\nshadow-window = '1h'\nmemory = '1GiB'",
    );
    let expected = json!({"applied": ["max-connections"], "needs_restart": ["shadow-window"]});
    assert_eq!(server.run(&["reload", "--json"]).json(), expected);
}

fn write_settings(site: &Site, origins: &[&str], rest: &str) {
    configure(site, &[("a", "32MiB")], &format!("origin = {origins:?}\n{rest}"));
}

fn from_file(site: &Site) -> Serve {
    site.serve()
        .unset("--origin")
        .unset("--cache")
        .set("--config", site.path("node.toml").display())
}

fn uri(site: &Site) -> String {
    format!("file://{}", site.origin().display())
}

#[track_caller]
fn reload(server: &Server) -> Value {
    server.run(&["reload", "--json"]).json()
}

#[test]
fn origins_come_and_go_while_open_files_and_cached_pages_stay() {
    let (one, two, runtime) = (Site::new(), Site::new(), Runtime::new().unwrap());
    let (first, second) = (one.file("/f", 4 * MIB), two.file("/f", 3 * MIB));
    let unread = one.file("/unread", 2 * MIB);
    let in_two = format!("{}/f", uri(&two));
    write_settings(&one, &[&uri(&one)], "");
    let server = from_file(&one).set("--page-size", PAGE).start();
    server.warm("/f");
    let connect = || runtime.block_on(Client::connect(&server.address)).unwrap();
    let (busy, idle) = (connect(), connect());
    let open = runtime.block_on(busy.open("/unread")).unwrap();
    server.run(&["cat", &in_two]).assert_fails(1, &["none of this server's origins"]);

    write_settings(&one, &[&uri(&one), &uri(&two)], "");
    assert_eq!(reload(&server), json!({"applied": ["origin"], "needs_restart": []}));
    assert_eq!(fetched_pages(&server, "/f", &first), 0);
    assert_eq!(runtime.block_on(busy.stat(&in_two)).unwrap().length, second.len() as u64);
    server.warm(&in_two);

    write_settings(&one, &[&uri(&two)], "");
    reload(&server);
    assert_eq!(server.status()["origins"], json!([uri(&two)]));
    assert_eq!(fetched_pages(&server, "/f", &second), 0);
    server.run(&["cat", &format!("{}/f", uri(&one))]).assert_fails(1, &["none of this server's"]);
    assert_same(&runtime.block_on(open.read_at(0, u64::MAX)).unwrap(), &unread);
    // A plain path never changes its meaning within a connection.
    let refusal = runtime.block_on(busy.stat("/f")).unwrap_err();
    assert_eq!(refusal.code(), Some(Code::UnknownOrigin), "{refusal}");
    assert_eq!(runtime.block_on(idle.stat("/f")).unwrap().length, second.len() as u64);
    assert_eq!(idle.server().info.origins[0].uri, uri(&two));
}

#[test]
fn what_the_rules_deny_stays_out_of_the_cache_through_a_change_of_origins() {
    let (one, two, runtime) = (Site::new(), Site::new(), Runtime::new().unwrap());
    let (content, secret) = (two.file("/secret/f", MIB), format!("{}/secret", uri(&two)));
    let (file, rules) = (format!("{secret}/f"), one.path("rules.json"));
    fs::write(&rules, "{}").unwrap();
    write_settings(&one, &[&uri(&one)], "");
    let server = from_file(&one).set("--page-size", PAGE).set("--rules", rules.display()).start();
    let assert_denied = || {
        assert_eq!([0, 1].map(|_| fetched_pages(&server, &file, &content)), [8, 8]);
        assert_eq!(server.status()["rules"]["problem"], Value::Null);
    };

    // These are refused until their origin is there.
    fs::write(&rules, json!({"deny": [secret]}).to_string()).unwrap();
    wait_for("a refusal", || server.status()["rules"]["problem"].as_str().map(drop));
    write_settings(&one, &[&uri(&one), &uri(&two)], "");
    reload(&server);
    assert_denied();

    write_settings(&one, &[&uri(&one)], "");
    server.run(&["reload"]).assert_fails(1, &["not reloaded", "rules", "none of the origins"]);
    assert_denied();

    let client = runtime.block_on(Client::connect(&server.address)).unwrap();
    let open = runtime.block_on(client.open(&file)).unwrap();
    write_settings(&one, &[&uri(&two), &uri(&one)], "");
    reload(&server);
    assert_same(&runtime.block_on(open.read_at(0, u64::MAX)).unwrap(), &content);
    assert_denied();
}

#[test]
fn a_new_first_origin_has_newest_partitions_of_its_own() {
    let (one, two) = (Site::new(), Site::new());
    let [later, earlier] = ["09", "01"].map(|day| format!("/w/trips.db/fares/dt=2024-05-{day}/f"));
    one.file(&later, MIB);
    two.file(&earlier, MIB);
    write_settings(&one, &[&uri(&one)], "");
    let server = from_file(&one).set("--rules", write_rules(&one, fares(1))).start();
    assert!(is_cached(&server, &later));
    write_settings(&one, &[&uri(&two)], "");
    reload(&server);
    assert!(is_cached(&server, &earlier));
}

#[test]
fn a_mistake_anywhere_in_the_file_keeps_the_origins_disks_and_limits() {
    let (site, other) = (Site::new(), Site::new());
    let (both, gone) = ([uri(&site), uri(&other)], site.path("gone").display().to_string());
    write_settings(&site, &[&both[0]], "");
    let server = from_file(&site).start();
    for (disk, rest, cause) in [
        ("b", format!("origin = {:?}", [&both[0], &gone]), "gone"),
        ("b", "origin = 'ftp://host'".into(), "ftp"),
        ("b", "origin = []".into(), "--origin"),
        ("b", format!("origin = {both:?}\ncredentials = {gone:?}"), "gone"),
        ("b", format!("origin = {both:?}\nrules = {gone:?}"), "gone"),
        ("gone/b", format!("origin = {both:?}"), "parent"),
    ] {
        configure(&site, &[(disk, "32MiB")], &format!("{rest}\nmax-connections = 1"));
        server.run(&["reload"]).assert_fails(1, &["not reloaded", cause]);
        let _another = TcpStream::connect(&server.address).unwrap();
        assert_eq!(server.status()["origins"], json!([both[0]]));
        assert!(!site.path("b").exists());
    }
}

#[test]
fn an_hdfs_origin_that_is_added_is_tailed_and_a_bucket_or_directory_waits_for_a_restart() {
    let (site, one, two) = (Site::new(), Hdfs::shared(), Hdfs::shared());
    two.write("/f", b"old");
    let tailer = Serve::tailer(PROGRAM).set("--origin", one.cluster_uri());
    let tailer =
        tailer.set("--user", one.superuser()).env("HADOOP_CONF_DIR", one.conf_dir()).start();
    write_settings(&site, &[&one.uri()], "");
    let serve = from_file(&site).set("--tailer", &tailer.address).set("--max-staleness", "1h");
    let server = serve.env("HADOOP_CONF_DIR", one.conf_dir()).start();

    write_settings(&site, &[&one.uri(), &two.uri()], "");
    reload(&server);
    let file = format!("{}/f", two.uri());
    wait_for("an answer from memory", || {
        assert_eq!(server.cat(&file), b"old");
        (server.metric("ringcache_metadata_hits_total") > 0).then_some(())
    });
    two.write("/f", b"newer");
    wait_for("the change", || (server.run(&["cat", &file]).stdout == b"newer").then_some(()));

    // Every caller so far may read as anyone, which only HDFS itself would let them.
    write_settings(&site, &[&one.uri(), &uri(&site)], "max-handles = 99");
    assert_eq!(reload(&server), json!({"applied": ["max-handles"], "needs_restart": ["origin"]}));
    assert_eq!(server.status()["origins"], json!([one.uri(), two.uri()]));

    write_settings(&site, &[&one.uri()], "");
    reload(&server);
    assert_eq!(server.status()["tailers"].as_array().unwrap().len(), 1);
}

#[test]
fn limits_hold_from_the_reload_on() {
    let (site, runtime) = (Site::new(), Runtime::new().unwrap());
    let content = site.file("/f", 4 * MIB);
    write_settings(&site, &[&uri(&site)], "max-handles = 2");
    let server = from_file(&site).set("--page-size", PAGE).start();
    let client = runtime.block_on(Client::connect(&server.address)).unwrap();
    let open = || runtime.block_on(client.open("/f")).map_err(|error| error.code());
    let mut files = vec![open().unwrap(), open().unwrap()];
    assert_eq!(open().err(), Some(Some(Code::LimitExceeded)));

    let limits = "max-handles = 3\nmax-fetches = 1\nwrite-budget = '0B'\norigin-deadline = '9s'";
    write_settings(&site, &[&uri(&site)], limits);
    let applied = ["max-fetches", "max-handles", "origin-deadline", "write-budget"];
    assert_eq!(reload(&server), json!({"applied": applied, "needs_restart": []}));
    assert!(server.log().contains("3 open files and 1 fetches"), "{}", server.log());
    files.push(open().unwrap());
    assert_eq!(open().err(), Some(Some(Code::LimitExceeded)));
    assert_same(&runtime.block_on(files[0].read_at(0, u64::MAX)).unwrap(), &content);
    assert!(server.metric("ringcache_admission_refusals_total{reason=\"write_budget\"}") > 0);
    assert_eq!(reload(&server), json!({"applied": [], "needs_restart": []}));
}

#[test]
fn a_shorter_deadline_reaches_an_origin_that_hangs() {
    let (site, silent) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let origin = format!("hdfs://{}", silent.local_addr().unwrap());
    write_settings(&site, &[&origin], "origin-deadline = '1h'");
    let server = from_file(&site).start();
    write_settings(&site, &[&origin], "origin-deadline = '123ms'");
    reload(&server);
    server.run(&["cat", "/f"]).assert_fails(1, &["123ms"]);
}

#[test]
fn a_cluster_follows_its_nodes_disks_and_origins() {
    let (site, other, zookeeper) = (Site::new(), Site::new(), ZooKeeper::start());
    let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
    let ports = [0, 1].map(|_| TcpListener::bind((host.as_str(), 0)).unwrap());
    let addresses = ports.map(|port| port.local_addr().unwrap().to_string());
    let (content, sites) = (other.file("/f", MIB), [Site::new(), Site::new()]);
    for cluster in [addresses.join(","), format!("zk://{}/ring", zookeeper.address())] {
        let nodes = [0, 1].map(|number| {
            write_settings(&sites[number], &[&uri(&site)], "");
            let serve = from_file(&sites[number]).set("--listen", &addresses[number]);
            serve.set("--cluster", &cluster).set("--node-id", number).start()
        });
        let wait_for_ring = |mib: [usize; 2], has_problem: bool| {
            wait_for("the ring", || {
                let mut status = nodes[1].run(&["status", "--json", "--direct"]).json();
                let members: Vec<Member> = from_value(status["cluster"]["members"].take()).unwrap();
                let up =
                    members.iter().filter(|it| it.up).map(|it| it.capacity_bytes as usize / MIB);
                let is_so = status["cluster"]["problem"].is_string() == has_problem;
                (is_so && up.eq(mib.into_iter().filter(|it| *it > 0))).then_some(())
            })
        };
        wait_for_ring([32, 32], false);
        configure(&sites[0], &[("a", "48MiB")], &format!("origin = {:?}", uri(&site)));
        nodes[0].run(&["reload", "--direct"]).text();
        wait_for_ring([48, 32], false);

        write_settings(&sites[1], &[&uri(&other)], "");
        nodes[1].run(&["reload", "--direct"]).text();
        wait_for_ring([0, 32], true);
        write_settings(&sites[0], &[&uri(&other)], "");
        nodes[0].run(&["reload", "--direct"]).text();
        wait_for_ring([32, 32], false);
        assert_same(&nodes[0].cat("/f"), &content);
    }
}

/// In a mount namespace of its own, after `setup`. `None` if the test must be skipped.
fn in_namespace(serve: Serve, setup: &str) -> Option<Serve> {
    if !command("unshare").args(["--mount", "true"]).status().is_ok_and(|it| it.success()) {
        skip("it cannot make a mount namespace");
        return None;
    }
    Some(serve.through(&[
        "unshare",
        "--mount",
        "sh",
        "-ec",
        &format!("{setup}; exec \"$@\""),
        "sh",
    ]))
}

#[test]
fn a_disk_that_is_not_mounted_is_left_out_until_it_is() {
    let site = Site::new();
    let [point, etc] = ["nvme", "etc"].map(|name| site.path(name).display().to_string());
    [&point, &etc].into_iter().for_each(|directory| fs::create_dir(directory).unwrap());
    fs::write(site.path("etc/fstab"), format!("LABEL=nvme {point}/ xfs nofail 0 0\r\n")).unwrap();
    let setup = format!("cp /etc/passwd {etc}; mount --bind {etc} /etc");
    let serve = from_file(&site).set("--origin", uri(&site));
    let Some(serve) = in_namespace(serve, &setup) else { return };
    configure(&site, &[("nvme/cache", "32MiB")], "");
    serve.refusal().assert_fails(1, &["no disk is mounted at", &point]);

    configure(&site, &[("a", "32MiB"), ("nvme/cache", "32MiB")], "");
    let server = serve.start();
    let healthy = || {
        let status = server.status();
        status["disks"].as_array().unwrap().iter().filter(|it| it["healthy"] == true).count()
    };
    assert_eq!(healthy(), 1);
    let inside = |words: &[&str]| {
        let enter = ["--mount", "--target", &server.pid().to_string()];
        Outcome::of(command("nsenter").args(enter).args(words))
    };
    let doctor = [PROGRAM, "doctor", "--origin", &uri(&site), "--cache"];
    let doctor = inside(&[&doctor[..], &[site.cache("nvme/cache", "32MiB").as_str()]].concat());
    assert!(String::from_utf8_lossy(&doctor.stdout).contains("no disk is mounted at"));
    inside(&["mount", "-t", "tmpfs", "disk", &point]).text();
    wait_for("the disk to come", || (healthy() == 2).then_some(()));

    // A node remembers a mount that no file declares.
    fs::write(site.path("etc/fstab"), "").unwrap();
    inside(&["umount", "--lazy", &point]).text();
    configure(&site, &[("a", "32MiB"), ("nvme/other", "32MiB")], "");
    server.run(&["reload"]).assert_fails(1, &["no disk is mounted at"]);
    assert!(entries(&site.path("nvme")).is_empty());
}

#[test]
fn an_empty_directory_in_mnt_is_taken_for_a_mount_point() {
    let site = Site::new();
    if site.path("").metadata().unwrap().dev() != fs::metadata("/").unwrap().dev() {
        return eprintln!("the build directory is not on the root file system");
    }
    fs::create_dir_all(site.path("mnt/nvme0")).unwrap();
    let setup = format!("mount --bind {} /mnt", site.path("mnt").display());
    let serve = site.serve().set("--cache", "/mnt/nvme0/cache:32MiB");
    let Some(serve) = in_namespace(serve, &setup) else { return };
    serve.refusal().assert_fails(1, &["no disk is mounted at \"/mnt/nvme0\""]);
    fs::create_dir(site.path("mnt/nvme0/cache")).unwrap();
    serve.start();
}

#[test]
fn threads_are_pinned_only_when_the_processors_are_the_nodes_own() {
    let site = Site::new();
    let processors = |tasks: &str| {
        let status = fs::read_to_string(format!("{tasks}/status")).unwrap();
        status
            .lines()
            .find_map(|it| it.strip_prefix("Cpus_allowed_list:"))
            .unwrap()
            .trim()
            .to_owned()
    };
    let first_core = |serve: Serve| {
        let server = serve.start();
        let mut tasks = entries(format!("/proc/{}/task", server.pid()).as_ref()).into_iter();
        let is_core =
            |task: &PathBuf| fs::read(task.join("comm")).is_ok_and(|it| it == b"core-0\n");
        processors(tasks.find(is_core).unwrap().to_str().unwrap())
    };
    let all = processors("/proc/self");
    assert_eq!(first_core(site.serve()), all);
    assert_eq!(
        first_core(site.serve().set("--pin", "always")),
        all.split([',', '-']).next().unwrap()
    );
}
