use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ringcache_client::Client;
use ringcache_protocol::cluster::{DrainAction, DrainProgress, Member, MemberState};

use crate::connect::ClientArgs;
use crate::exit::usage;
use crate::output::{printable, size};

const POLL: Duration = Duration::from_millis(200);
/// By then every running client has asked for the ring again.
const CLIENTS_CATCH_UP: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// Its id or address, as `status` shows them [default: the one server in --server]
    node: Option<String>,
    /// Leave at once, without having other nodes load what it holds
    #[arg(long)]
    now: bool,
    /// Put the node back on the ring
    #[arg(long, conflicts_with = "now")]
    undo: bool,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    if args.node.is_none() && !args.client.names_one_server() {
        return Err(usage("name the node to drain, or give only its address in --server"));
    }
    args.client.run(async |client| {
        let node = match &args.node {
            Some(name) => args.client.connect_to(&find(&client, name).await?).await?,
            None => client,
        };
        let id = printable(&node.server().node_id);
        if args.undo {
            node.drain(DrainAction::Rejoin).await?;
            return Ok(writeln!(io::stdout(), "{id} is on the ring")?);
        }
        let progress =
            drain(&node, args.now).await.with_context(|| format!("cannot drain {id}"))?;
        let DrainProgress { handed_over_bytes, cached_bytes, failures, first_failure, .. } =
            progress;
        let (handed, cached) = (size(handed_over_bytes), size(cached_bytes));
        writeln!(
            io::stdout(),
            "drained {id}: handed over {handed} of {cached}; it can be stopped"
        )?;
        ensure!(
            failures == 0,
            "{failures} files or directories were not handed over, and will be read cold. \
             The first was {first_failure}"
        );
        Ok(())
    })
}

async fn find(client: &Client, name: &str) -> Result<Member> {
    let members = match client.ring() {
        Some(ring) => ring.view().members.clone(),
        None => vec![client.member().await?],
    };
    let member = members.into_iter().find(|member| member.id == name || member.address == name);
    member.with_context(|| format!("no node is called {name:?}: see `ringcache status`"))
}

async fn drain(node: &Client, now: bool) -> Result<DrainProgress> {
    let action = if now { DrainAction::LeaveNow } else { DrainAction::Begin };
    let mut progress = node.drain(action).await?;
    let bar = crate::progress::bytes("handing over", Some(progress.cached_bytes));
    while progress.state == MemberState::Draining {
        tokio::time::sleep(POLL).await;
        progress = node.drain(DrainAction::Ask).await?;
        bar.set_position(progress.handed_over_bytes);
    }
    bar.finish_and_clear();
    ensure!(progress.state == MemberState::Drained, "it was restarted, or put back on the ring");
    tokio::time::sleep(CLIENTS_CATCH_UP).await;
    let problem = node.status().await?.cluster.and_then(|cluster| cluster.problem);
    match problem {
        Some(problem) => anyhow::bail!("clients may not have heard that it has left: {problem}"),
        None => Ok(progress),
    }
}
