use std::io::{self, Write};

use anyhow::{Context, Result, anyhow};
use ringcache_auth::ZookeeperArgs;
use ringcache_rules::rules::{Explanation, Prefix};
use ringcache_server::{RulesNode, RulesSource};

use crate::connect::{ClientArgs, QueryArgs, about};
use crate::exit::usage;
use crate::output::{print_json, printable};
use crate::rules::{Loaded, load, runtime};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say what a rule set does, or where it is wrong
    Check {
        /// A file, - for standard input, or zk://HOST:PORT/PATH/ID
        rules: RulesSource,
        /// Check it as a node with these origins would; may be repeated
        #[arg(long, value_name = "URI")]
        origin: Vec<String>,
        #[command(flatten)]
        zookeeper: ZookeeperArgs,
    },
    /// Say whether a path is cached, and why
    Explain(Explain),
    /// Check a rule set and store it in ZooKeeper
    Push {
        /// A file, - for standard input, or another set in ZooKeeper
        rules: RulesSource,
        #[arg(value_name = "zk://HOST:PORT/PATH/ID")]
        to: RulesNode,
        #[command(flatten)]
        zookeeper: ZookeeperArgs,
    },
    /// Print a stored rule set, or the one that a server is using
    Show {
        /// A file or zk://HOST:PORT/PATH/ID [default: ask the server]
        rules: Option<RulesSource>,
        #[command(flatten)]
        client: ClientArgs,
    },
}

#[derive(clap::Args)]
pub struct Explain {
    /// A file's path or URI. It need not exist
    path: String,
    /// Use this rule set [default: ask the server]
    #[arg(long, value_name = "FILE|zk://…")]
    rules: Option<RulesSource>,
    /// With --rules, where to list partitions
    #[arg(long, value_name = "URI", requires = "rules")]
    origin: Option<String>,
    #[command(flatten)]
    query: QueryArgs,
}

pub fn run(command: Command) -> Result<()> {
    let mut out = io::stdout().lock();
    match command {
        Command::Check { rules: source, origin, zookeeper } => {
            let Loaded { document, mut rules, .. } = load(&source, &zookeeper)?;
            if !origin.is_empty() {
                let connect = |uri: &String| ringcache_origin::connect(uri, &Default::default());
                let origins = origin.iter().map(connect).collect::<Result<_, _>>()?;
                rules = ringcache_server::check_rules(&document, origins)
                    .with_context(|| source.to_string())?;
            }
            writeln!(out, "{}", rules.summary())?;
            for rule in rules.rules() {
                writeln!(out, "{}", printable(&rules.describe(rule)))?;
            }
        }
        Command::Explain(args) if args.query.json => print_json(&explain(&args)?)?,
        Command::Explain(args) => {
            explain(&args)?
                .to_string()
                .lines()
                .try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        }
        Command::Push { rules, to, zookeeper } => {
            let to = to.with_credentials(&zookeeper.credentials());
            let Loaded { text, document, rules } = load(&rules, &zookeeper)?;
            let version = runtime()?.block_on(to.write(&text, &document.pack()));
            let version = version.map_err(|cause| anyhow!("{to}: {cause}"))?;
            writeln!(out, "{to} is at version {version}: {}", rules.summary())?;
        }
        Command::Show { rules: Some(rules), client } => {
            writeln!(out, "{}", load(&rules, &client.proof.zookeeper)?.document.to_json())?
        }
        Command::Show { rules: None, client } => {
            writeln!(out, "{}", client.run(async |client| Ok(client.rules_json().await?))?)?;
        }
    }
    Ok(())
}

fn explain(Explain { path, rules, origin, query }: &Explain) -> Result<Explanation> {
    let client = &query.client;
    let Some(rules) = rules else {
        let json =
            client.run(async |client| client.explain_json(path).await.map_err(about(path)))?;
        return Ok(serde_json::from_str(&json)?);
    };
    let Loaded { document, rules, .. } = load(rules, &client.proof.zookeeper)?;
    let Some(origin) = origin else {
        return Ok(rules.explain(path.parse::<Prefix>().map_err(usage)?.as_str(), None));
    };
    let (runtime, origin) = (runtime()?, ringcache_origin::connect(origin, &Default::default())?);
    ringcache_server::explain_path(&document, origin, runtime.handle(), &client.user(), path)
        .map_err(anyhow::Error::msg)
}
