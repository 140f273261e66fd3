use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use ringcache_client::Client;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// `ringcache serve` on free ports, killed on drop.
pub struct Node {
    pub client: Client,
    process: Child,
}

impl Node {
    pub async fn start(origin: &Path, cache: &Path, cache_bytes: u64) -> Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .args(["serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"])
            // The demo would rather show a slow disk than go around it.
            .args(["--disk-deadline", "60s"])
            // Little memory, so that the warm pass exercises the disk too.
            .args(["--memory", "64MiB", "--cores", "1", "--origin"])
            .arg(origin)
            .arg(format!("--cache={}:{cache_bytes}", cache.display()))
            .env("RUST_LOG", std::env::var("RUST_LOG").as_deref().unwrap_or("warn"))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start the server")?;
        let stdout = process.stdout.as_mut().expect("it was piped");
        let mut lines = BufReader::new(stdout).lines();
        while let Some(line) = lines.next_line().await? {
            if let Some(address) = line.strip_prefix("listening on ") {
                return Ok(Self { client: Client::connect(address).await?, process });
            }
        }
        bail!("the server did not start ({})", process.wait().await?)
    }

    pub async fn stop(mut self) -> Result<()> {
        drop(self.client);
        if let Some(pid) = self.process.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process(pid, Signal::TERM)?;
        }
        let status = self.process.wait().await?;
        ensure!(status.success(), "the server did not stop cleanly ({status})");
        Ok(())
    }
}
