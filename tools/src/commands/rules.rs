use std::io::{self, Write};

use anyhow::{Context, Result, anyhow};
use ringcache_auth::ZookeeperArgs;
use ringcache_rules::rules::{Document, Explanation, Prefix, Rule, RuleSet};
use ringcache_server::{RulesNode, RulesSource};

use crate::connect::{ClientArgs, QueryArgs, about, runtime};
use crate::exit::usage;
use crate::output::{print_json, printable, warn};
use crate::rules::{Loaded, load, warn_missing};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say what a rule set does, or where it is wrong
    Check {
        /// A file, - for standard input, or zk://HOST:PORT/PATH/ID
        rules: RulesSource,
        #[command(flatten)]
        origins: Origins,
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
        origins: Origins,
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
pub struct Origins {
    /// Check it as a node with these origins would, and that its tables exist; may be repeated
    #[arg(long, value_name = "URI")]
    origin: Vec<String>,
    /// Who looks the tables up [default: the current user]
    #[arg(long, value_name = "NAME", env = "HADOOP_USER_NAME")]
    user: Option<String>,
}

#[derive(clap::Args)]
pub struct Explain {
    /// The path or URI of a file or a folder. It need not exist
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
        Command::Check { rules: source, origins, zookeeper } => {
            let Loaded { document, rules, .. } = load(&source, &zookeeper)?;
            let rules =
                origins.check(&document).with_context(|| source.to_string())?.unwrap_or(rules);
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
        Command::Push { rules: source, to, origins, zookeeper } => {
            let to = to.with_credentials(&zookeeper.credentials());
            let Loaded { text, document, rules } = load(&source, &zookeeper)?;
            origins.check(&document).with_context(|| source.to_string())?;
            let version = runtime()?.block_on(to.write(&text, &document.pack()));
            let version = version.map_err(|cause| anyhow!("{to}: {cause}"))?;
            writeln!(out, "{to} is at version {version}: {}", rules.summary())?;
        }
        Command::Show { rules: Some(rules), client } => {
            writeln!(out, "{}", load(&rules, &client.proof.zookeeper)?.document.to_json())?
        }
        Command::Show { rules: None, client } => {
            let (json, status) = client
                .run(async |client| Ok((client.rules_json().await?, client.status().await?)))?;
            writeln!(out, "{json}")?;
            status.rules.missing.iter().for_each(|subject| warn_missing(subject));
            let more = status.rules.missing_count.saturating_sub(status.rules.missing.len() as u64);
            if more > 0 {
                warn(&format!("nor do {more} more: see `ringcache rules check --origin`"));
            }
        }
    }
    Ok(())
}

impl Origins {
    /// The rules as a node with these origins would have them. `None` if none was given.
    fn check(&self, document: &Document) -> Result<Option<RuleSet>> {
        if self.origin.is_empty() {
            return Ok(None);
        }
        let connect = |uri: &String| ringcache_origin::connect(uri, &Default::default());
        let origins: Vec<_> = self.origin.iter().map(connect).collect::<Result<_, _>>()?;
        let rules = ringcache_server::check_rules(document, origins.clone())?;
        let user = self.user.clone().unwrap_or_else(|| ringcache_client::Options::default().user);
        let report = |rule: &Rule, failure: Option<&ringcache_origin::Error>| match failure {
            None => warn_missing(&rule.subject()),
            Some(cause) => warn(&format!("cannot tell whether {} exists: {cause}", rule.subject())),
        };
        runtime()?.block_on(ringcache_server::find_missing(&rules, origins, &user, report));
        Ok(Some(rules))
    }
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
        let explain = if path.ends_with('/') { RuleSet::explain_folder } else { RuleSet::explain };
        return Ok(explain(&rules, path.parse::<Prefix>().map_err(usage)?.as_str(), None));
    };
    let (runtime, origin) = (runtime()?, ringcache_origin::connect(origin, &Default::default())?);
    ringcache_server::explain_path(&document, origin, runtime.handle(), &client.user(), path)
        .map_err(anyhow::Error::msg)
}
