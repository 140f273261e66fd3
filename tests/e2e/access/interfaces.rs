//! One permission, on every way in, with Kerberos behind the node and tokens in front of it.

use std::fs;

use ringcache_testkit::{FileOptions, Hdfs, Mounted, Outcome, S3, random_bytes};

use super::run_with;
use crate::kerberos::log_in;
use crate::site::{MIB, Site, assert_same, ringcache};

/// The mount goes by this host's accounts, and every host has these two.
const OWNER: &str = "daemon";
const STRANGER: &str = "nobody";
const PATH: &str = "/bucket/secret";

/// Reads the file as a user. `None` if that is denied.
type Interface<'a> = &'a (dyn Fn(&str) -> Option<Vec<u8>> + Sync);

fn unless_denied(outcome: Outcome) -> Option<Vec<u8>> {
    if outcome.stderr.to_lowercase().contains("permission denied") {
        assert!(outcome.stdout.is_empty());
        return None;
    }
    Some(outcome.bytes())
}

#[test]
fn a_warm_private_file_is_denied_to_another_user_on_every_interface_at_once() {
    let (site, hdfs) = (Site::new(), Hdfs::kerberos());
    let content = random_bytes(1, 2 * MIB + 5);
    let private = FileOptions { owner: Some(OWNER), mode: Some(0o600), ..Default::default() };
    hdfs.write_with(PATH, &content, private);
    let credentials = site.named("credentials");
    for user in [OWNER, STRANGER] {
        hdfs.add_principal(user, 3600);
        site.token(user, &[]);
        let key = ringcache(&["token", user, "--s3", "--credentials", &credentials]).text();
        fs::write(site.path(&format!("{user}.s3")), key).unwrap();
    }
    let engine = site.token("engine", &["--acts-for", "*"]);
    let serve = log_in(site.serve(), &hdfs, "ringcache").unset("--allow-unauthenticated");
    let server = site.guarded(serve).set("--s3", "127.0.0.1:0").start();
    let Some(mounted) = Mounted::new(&server, &["--token-file", &engine]) else { return };

    let protocol = |user: &str| {
        unless_denied(run_with(&server, &site.named(&format!("{user}.token")), &["cat", PATH]))
    };
    let jar = |user: &str| {
        let mut shell = hdfs.shell_with_jar(user, &server);
        shell.arg(format!("-Dfs.ringcache.token.file={engine}"));
        unless_denied(Outcome::of(shell.args(["-cat", &format!("{}{PATH}", hdfs.uri())])))
    };
    let s3 = |user: &str| {
        let key = fs::read_to_string(site.path(&format!("{user}.s3"))).unwrap();
        let reply = S3::of(&server).signed(&key).get(PATH);
        if reply.status == 200 {
            return Some(reply.body);
        }
        reply.assert_error(403, "AccessDenied");
        None
    };
    let mount = |user: &str| unless_denied(mounted.shell(user, &format!("cat .{PATH}")));
    let interfaces: [Interface; 4] = [&protocol, &jar, &s3, &mount];

    assert_same(&protocol(OWNER).unwrap(), &content);
    let fetched = server.origin_bytes();
    std::thread::scope(|scope| {
        for read in &interfaces {
            scope.spawn(|| assert_same(&read(OWNER).expect("its owner may"), &content));
            scope.spawn(|| assert!(read(STRANGER).is_none()));
        }
    });
    assert_eq!(server.origin_bytes(), fetched);
    let served = server.metric("ringcache_read_bytes_total");
    assert!(served >= 5 * content.len() as u64, "one of them went around the node");

    hdfs.chown(PATH, STRANGER);
    interfaces.iter().for_each(|read| assert!(read(OWNER).is_none()));
}
