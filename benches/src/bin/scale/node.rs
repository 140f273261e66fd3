//! A `ringcache serve` process on free loopback ports.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ringcache_client::Client;
use ringcache_engine::DiskConfig;

pub struct Node {
    pub client: Client,
    pub http: SocketAddr,
    pub rules: PathBuf,
    pub ready_after: Duration,
    /// The longest that a client waited to hear that the node was not ready.
    pub slowest_refusal: Duration,
    process: Process,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Node {
    pub async fn start(
        binary: &Path,
        work: &Path,
        origin: &Path,
        disks: &[DiskConfig],
    ) -> Result<Self> {
        let free_port = || TcpListener::bind("127.0.0.1:0")?.local_addr();
        let (listen, http) = (free_port()?.to_string(), free_port()?);
        let (rules, log) = (work.join("rules.json"), work.join("log"));
        std::fs::write(&rules, "{}")?;
        let mut serve = Command::new(binary);
        serve.args(["serve", "--memory=64MiB", "--listen", &listen, "--http", &http.to_string()]);
        serve.arg("--origin").arg(origin).arg("--rules").arg(&rules);
        serve.args(disks.iter().map(|it| format!("--cache={}:{}", it.name(), it.bytes)));
        let began = Instant::now();
        let spawned = serve.stdout(Stdio::null()).stderr(File::create(&log)?).spawn();
        let mut process = Process(spawned.with_context(|| format!("cannot run {binary:?}"))?);
        let mut slowest_refusal = Duration::ZERO;
        let client = loop {
            let asked = Instant::now();
            if let Ok(client) = Client::connect(&listen).await {
                break client;
            }
            slowest_refusal = slowest_refusal.max(asked.elapsed());
            ensure!(process.0.try_wait()?.is_none(), "{}", std::fs::read_to_string(&log)?);
            tokio::time::sleep(Duration::from_millis(20)).await;
        };
        Ok(Self { client, http, rules, ready_after: began.elapsed(), slowest_refusal, process })
    }

    pub async fn pages(&self) -> Result<u64> {
        Ok(self.client.status().await?.disks.iter().map(|disk| disk.pages).sum())
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        Ok(line.context("no RssAnon")?.trim_end_matches("kB").trim().parse::<u64>()? << 10)
    }
}

pub fn scrape(http: SocketAddr) -> Result<()> {
    let (mut socket, mut page) = (TcpStream::connect(http)?, String::new());
    socket.write_all(b"GET /metrics HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
    socket.read_to_string(&mut page)?;
    ensure!(page.contains("/db0/table0"), "the metrics name no table: {page:.200}");
    Ok(())
}
