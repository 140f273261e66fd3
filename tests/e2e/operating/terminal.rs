//! `top`, progress and completions. `script` supplies the terminal.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use ringcache_testkit::{Outcome, command, wait_for};

use crate::site::{MIB, PROGRAM, Site, ringcache};

/// The words are the shell's, and run in the site's directory.
fn on_a_terminal(site: &Site, words: &str) -> Command {
    let mut script = command("script");
    let line = format!("stty rows 30 cols 100; exec \"$PROGRAM\" {words}");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    script.envs([("PROGRAM", PROGRAM), ("TERM", "xterm"), ("SHELL", "/bin/sh")]);
    script.current_dir(site.path(""));
    script
}

#[test]
fn top_prints_one_screen_into_a_pipe_with_names_as_text() {
    let site = Site::new();
    site.file("/t\x1b[2J/f", 3 * MIB);
    let server = site.serve().set("--node-id", "node-7").start();
    server.warm("/");
    (0..3).for_each(|_| drop(server.cat("/t\x1b[2J/f")));
    let screen = wait_for("the table", || {
        Some(server.run(&["top", "--interval", "100ms"]).text()).filter(|it| it.contains("9.0 MiB"))
    });
    for expected in ["node-7", "100.0% since the start", "6.0 MiB kept off", r"/t\u{1b}[2J"] {
        assert!(screen.contains(expected), "no {expected:?} in:\n{screen}");
    }
    server.run(&["top", "--interval", "0s"]).assert_fails(2, &["100ms to 1h"]);
}

#[test]
fn top_outlasts_its_node_and_gives_the_terminal_back() {
    let site = Site::new();
    let server = site.serve().start();
    let words = format!("top --interval 100ms --timeout 1s --server {}", server.address);
    let screen = File::create(site.path("screen")).unwrap();
    let mut top =
        on_a_terminal(&site, &words).stdin(Stdio::piped()).stdout(screen).spawn().unwrap();
    let shows = |text: &str| {
        let screen =
            || String::from_utf8_lossy(&fs::read(site.path("screen")).unwrap()).into_owned();
        wait_for(text, || screen().contains(text).then_some(()));
    };
    shows("quits");
    server.kill();
    shows("ANSWER");
    top.stdin.as_ref().unwrap().write_all(b"q").unwrap();
    // Leaving the alternate screen.
    shows("\x1b[?1049l");
    assert!(top.wait().unwrap().success());
}

#[test]
fn long_commands_show_progress_on_a_terminal_and_nowhere_else() {
    let site = Site::new();
    site.file("/f", MIB);
    fs::write(site.path("trace"), "file,file_length,offset,length\n/f,9,0,9\n/f,9,0,9\n").unwrap();
    let server = site.serve().start();
    let shows = |activity: &str, words: &str| {
        let screen = Outcome::of(&mut on_a_terminal(&site, words)).text();
        assert!(screen.contains(activity), "{words}: {screen:?}");
        let piped = Outcome::of(command(PROGRAM).args(words.split(' ')).current_dir(site.path("")));
        assert!(!piped.stderr.contains(activity), "{words}: {}", piped.stderr);
    };
    let at = format!("--server {}", server.address);
    shows("listing", &format!("warm / {at}"));
    shows("measuring", &format!("bench server --path /f --seconds 0.01 {at}"));
    shows("purging", &format!("purge / {at}"));
    server.stop();
    shows("verifying", "verify cache");
    shows("reading", "replay trace --capacity 1GiB");
    shows("reading", "advise --trace trace --capacity 1GiB");
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = ringcache(&["completions", "bash"]).text();
    let complete = "source \"$0\"; COMP_WORDS=(\"$@\") COMP_CWORD=$(($# - 1))
        _ringcache ringcache \"${@: -1}\" \"${@: -2:1}\"; echo \"${COMPREPLY[@]}\"";
    let site = Site::new();
    fs::write(site.path("completions"), script).unwrap();
    for (typed, expected) in [("ringcache doc", "doctor\n"), ("ringcache top --i", "--interval\n")]
    {
        let mut bash = command("bash");
        bash.args(["-c", complete]).arg(site.path("completions")).args(typed.split(' '));
        assert_eq!(Outcome::of(&mut bash).text(), expected);
    }
    let version = ringcache(&["--version"]).text();
    assert_eq!(version, concat!("ringcache ", env!("CARGO_PKG_VERSION"), "\n"));
}
