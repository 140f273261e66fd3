use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use ringcache_client::{Event, Notice, Servers, TxId, WatchOptions, Watcher};
use serde_json::{Value, json};

const HEARTBEAT_PAUSE: Duration = Duration::from_millis(900);

#[derive(clap::Args)]
pub struct Args {
    /// Files or trees: absolute under the tailer's first origin, or full URIs in one nameservice
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<String>,
    /// Of several, one is used until it fails
    #[arg(long, value_name = "ADDR[,ADDR…]")]
    #[arg(default_value = ringcache_protocol::DEFAULT_TAILER_ADDRESS)]
    tailer: Servers,
    /// Resume after this transaction: the txid of the last heartbeat [default: start now]
    #[arg(long, value_name = "TXID")]
    after: Option<u64>,
    #[command(flatten)]
    proof: ringcache_auth::CredentialArgs,
}

pub fn run(args: Args) -> Result<()> {
    let mut options = WatchOptions::default();
    (options.prefixes, options.after) = (args.paths, args.after.map(TxId));
    options.credentials = args.proof.credentials();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut watcher = Watcher::connect(args.tailer, options).await?;
        let (mut last_heartbeat, mut is_cut_off) = (None::<Instant>, false);
        loop {
            let notice = watcher.next().await;
            if let (Err(error), false) = (&notice, is_cut_off) {
                tracing::warn!("{error}; still trying");
            }
            is_cut_off = notice.is_err();
            let line = match notice {
                Ok(Notice::Event(event)) => describe(event),
                Ok(Notice::Resync { position, reason }) => {
                    json!({"type": "resync", "txid": position.0, "reason": reason.name()})
                }
                Ok(Notice::Heartbeat(heartbeat))
                    if last_heartbeat.is_none_or(|at| at.elapsed() > HEARTBEAT_PAUSE) =>
                {
                    last_heartbeat = Some(Instant::now());
                    let lag_ms = heartbeat.current_as_of.map(|at| at.elapsed().as_millis() as u64);
                    json!({"type": "heartbeat", "txid": heartbeat.position.0, "lag_ms": lag_ms})
                }
                _ => continue,
            };
            writeln!(io::stdout(), "{line}")?;
        }
    })
}

fn describe(event: Event) -> Value {
    let mut line = json!({"type": event.kind.name(), "txid": event.txid.0, "path": event.path});
    for (key, value) in [
        ("to", event.to.map(Value::from)),
        ("length", event.length.map(Value::from)),
        ("directory", event.creates_directory.then_some(true.into())),
    ] {
        if let Some(value) = value {
            line[key] = value;
        }
    }
    line
}
