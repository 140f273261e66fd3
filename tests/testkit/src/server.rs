//! A real `ringcache serve` process on free loopback ports.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use crate::{Outcome, command};

/// Only turns a hang into a failure; far above what a loaded machine needs.
const TIMEOUT: Duration = Duration::from_secs(120);

/// How to start a server. It can be started again and again, on the same cache.
#[derive(Clone, Debug)]
pub struct Serve {
    program: PathBuf,
    subcommand: &'static str,
    launcher: Vec<String>,
    flags: Vec<(String, Option<String>)>,
    environment: Vec<(String, OsString)>,
}

/// Killed on drop. Its log is printed if the test fails.
pub struct Server {
    pub address: String,
    pub http_address: String,
    program: PathBuf,
    process: Child,
    output: TempDir,
}

impl Serve {
    /// `program` is `env!("CARGO_BIN_EXE_ringcache")`. Add at least `--origin` and `--cache`.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        let (launcher, flags, environment) = Default::default();
        Self { program: program.into(), subcommand: "serve", launcher, flags, environment }
            .set("--listen", "127.0.0.1:0")
            .set("--http", "127.0.0.1:0")
            .set("--memory", "64MiB")
    }

    /// `ringcache tail` in place of `serve`. Add at least `--origin`.
    pub fn tailer(program: impl Into<PathBuf>) -> Self {
        Self { subcommand: "tail", ..Self::new(program) }.unset("--memory")
    }

    /// Replaces any earlier values of the flag.
    pub fn set(self, flag: &str, value: impl ToString) -> Self {
        self.unset(flag).also(flag, value)
    }

    /// Repeats a flag.
    pub fn also(mut self, flag: &str, value: impl ToString) -> Self {
        self.flags.push((flag.into(), Some(value.to_string())));
        self
    }

    /// Adds a flag that takes no value.
    pub fn switch(mut self, flag: &str) -> Self {
        self.flags.push((flag.into(), None));
        self
    }

    pub fn unset(mut self, flag: &str) -> Self {
        self.flags.retain(|(name, _)| name != flag);
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Starts it through a command that ends in `exec`, such as `unshare` or `setpriv`.
    pub fn through(mut self, launcher: &[&str]) -> Self {
        self.launcher = launcher.iter().map(|word| word.to_string()).collect();
        self
    }

    #[track_caller]
    pub fn start(&self) -> Server {
        match self.try_start() {
            Ok(server) => server,
            Err(outcome) => panic!("the server ended with {:?}: {}", outcome.code, outcome.stderr),
        }
    }

    /// For a server that must not start.
    #[track_caller]
    pub fn refusal(&self) -> Outcome {
        self.try_start().err().expect("the server should have refused to start")
    }

    pub fn try_start(&self) -> Result<Server, Outcome> {
        let output = TempDir::new().expect("a directory for the server's output");
        let file = |name| File::create(output.path().join(name)).expect("an output file");
        let process = self.command().stdout(file("stdout")).stderr(file("stderr")).spawn();
        let mut server = Server {
            address: String::new(),
            http_address: String::new(),
            program: self.program.clone(),
            process: process.expect("the server's program starts"),
            output,
        };
        let ended = wait_for("the server to start", || {
            if let (Some(address), Some(http)) =
                (server.said("listening on "), server.said("http on "))
            {
                (server.address, server.http_address) = (address, http);
                return Some(None);
            }
            server.process.try_wait().expect("the server's status").map(Some)
        });
        let Some(status) = ended else { return Ok(server) };
        let stdout = server.written("stdout").into();
        Err(Outcome { code: status.code(), stdout, stderr: server.log() })
    }

    fn command(&self) -> Command {
        let mut words = self.launcher.iter().map(Path::new).chain([self.program.as_path()]);
        let mut command = command(words.next().expect("there is a program"));
        command.args(words).arg(self.subcommand).envs(self.environment.iter().cloned());
        for (flag, value) in &self.flags {
            command.arg(flag).args(value);
        }
        command
    }
}

impl Server {
    /// A client command, such as `["cat", "/a"]`, aimed at this server.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = command(&self.program);
        command.args(args).args(["--server", &self.address]);
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    #[track_caller]
    pub fn cat(&self, path: &str) -> Vec<u8> {
        self.run(&["cat", path]).bytes()
    }

    #[track_caller]
    pub fn cat_range(&self, path: &str, offset: u64, length: u64) -> Vec<u8> {
        let (offset, length) = (offset.to_string(), length.to_string());
        self.run(&["cat", path, "--offset", &offset, "--length", &length]).bytes()
    }

    #[track_caller]
    pub fn warm(&self, path: &str) -> String {
        self.run(&["warm", path]).text()
    }

    #[track_caller]
    pub fn status(&self) -> serde_json::Value {
        self.run(&["status", "--json"]).json()
    }

    /// One of the disks' figures, over all of them.
    pub fn on_disks(&self, key: &str) -> u64 {
        let status = self.status();
        status["disks"].as_array().unwrap().iter().map(|disk| disk[key].as_u64().unwrap()).sum()
    }

    /// The status code and the body, from the `--http` port.
    pub fn get(&self, path: &str) -> (u16, String) {
        http_get(&self.http_address, path)
    }

    /// The sum of the series that are `name`, with or without labels. There must be one.
    #[track_caller]
    pub fn metric(&self, name: &str) -> u64 {
        let (_, page) = self.get("/metrics");
        let values = page.lines().filter_map(|line| {
            let rest = line.strip_prefix(name).filter(|rest| rest.starts_with([' ', '{']))?;
            rest.rsplit(' ').next()?.parse::<f64>().ok()
        });
        let Some(sum) = values.reduce(|sum, value| sum + value) else {
            panic!("no {name} in:\n{page}")
        };
        sum as u64
    }

    #[track_caller]
    pub fn origin_bytes(&self) -> u64 {
        self.metric("ringcache_origin_bytes_total")
    }

    /// Bytes sent to readers from `memory`, `disk`, `l2` or `origin`.
    #[track_caller]
    pub fn read_bytes(&self, source: &str) -> u64 {
        self.metric(&format!("ringcache_read_bytes_total{{source=\"{source}\"}}"))
    }

    #[track_caller]
    pub fn s3_address(&self) -> String {
        self.said("s3 on ").expect("a server with --s3")
    }

    pub fn log(&self) -> String {
        self.written("stderr")
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Sends SIGTERM and checks that the server ends well.
    #[track_caller]
    pub fn stop(mut self) {
        let status = self.end(Signal::TERM);
        assert!(status.success(), "the server ended with {status}");
    }

    /// Sends SIGTERM and does not wait.
    pub fn ask_to_stop(&self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).expect("the server still runs");
    }

    /// `kill -STOP`: its sockets stay open, and nothing more comes out of them.
    pub fn freeze(&self) {
        let pid = Pid::from_child(&self.process);
        kill_process(pid, Signal::STOP).expect("the server still runs");
        // Its threads run on until one of them has taken the signal.
        waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).expect("a server that stops");
    }

    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.process), Signal::CONT).expect("the server still runs");
    }

    /// `kill -9`.
    pub fn kill(mut self) {
        self.end(Signal::KILL);
    }

    fn end(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.process), signal).expect("the server still runs");
        wait_for("the server to end", || self.process.try_wait().expect("the server's status"))
    }

    /// The rest of the first whole line of standard output that starts so.
    fn said(&self, start: &str) -> Option<String> {
        let stdout = self.written("stdout");
        let mut lines = stdout.split_inclusive('\n');
        lines.find_map(|line| Some(line.strip_prefix(start)?.strip_suffix('\n')?.into()))
    }

    fn written(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(stream)).unwrap_or_default())
            .into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("the log of the server at {}:\n{}", self.address, self.log());
        }
    }
}

/// The status code and the body.
pub fn http_get(address: &str, path: &str) -> (u16, String) {
    let mut socket = TcpStream::connect(address).expect("the HTTP port");
    socket.set_read_timeout(Some(TIMEOUT)).expect("a timeout");
    let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    socket.write_all(request.as_bytes()).expect("an HTTP request");
    let mut response = String::new();
    socket.read_to_string(&mut response).expect("an HTTP response");
    let (head, body) = response.split_once("\r\n\r\n").expect("an HTTP head");
    (head.split(' ').nth(1).and_then(|code| code.parse().ok()).expect("a code"), body.into())
}

/// Polls until there is a value. Use it in place of a sleep.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
