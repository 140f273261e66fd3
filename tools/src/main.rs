//! The `ringcache` command: a module for each subcommand.

mod advise;
mod bench;
mod cat;
mod completions;
mod connect;
mod demo;
mod doctor;
mod drain;
mod exit;
mod ls;
mod mount;
mod nodes;
mod output;
mod progress;
mod purge;
mod replay;
mod rules;
mod serve;
mod stat;
mod status;
mod tail;
mod token;
mod top;
mod verify;
mod walk;
mod warm;
mod watch;

use std::process::ExitCode;

use clap::Parser;

/// An NVMe read cache for HDFS
#[derive(Parser)]
#[command(name = "ringcache", version)]
enum Command {
    /// Run a cache node
    Serve(Box<ringcache_server::ServeArgs>),
    /// Serve some files, read them cold, warm and after a restart, and report
    Demo(demo::Args),
    /// Write a file's bytes to standard output
    Cat(cat::Args),
    /// List a directory
    Ls(ls::Args),
    /// Describe a file or a directory
    Stat(stat::Args),
    /// Describe a cache node, or its cluster
    Status(status::Args),
    /// Watch a cache node's traffic, disks and tables
    Top(top::Args),
    /// Check the host, disks, origins and configuration that `serve` would use, and give fixes
    Doctor(Box<doctor::Args>),
    /// Load a file or a tree onto the cache's disks
    Warm(warm::Args),
    /// Drop a file or a tree from the cache
    Purge(purge::Args),
    /// Take a node out of its cluster, once the others have loaded what it holds
    Drain(drain::Args),
    /// Show the origin as a read-only file system, until a signal unmounts it
    Mount(mount::Args),
    /// Check, explain, store and show rule sets
    #[command(subcommand)]
    Rules(rules::Command),
    /// Rank tables and write a rule set, from a running node or an HDFS audit log
    Advise(advise::Args),
    /// Follow HDFS edit logs, and tell servers and other watchers what changed
    Tail(tail::Args),
    /// Print the changes under some paths as JSON lines
    Watch(watch::Args),
    /// Make a token or an S3 key for a user, add it to a credentials file, and print it; or revoke one
    Token(token::Args),
    /// Play a trace through the cache's policy, with no disk and no origin
    Replay(replay::Args),
    /// Check every page of a stopped cache directory, and report what is in it
    Verify(verify::Args),
    /// Measure a disk or a running node
    #[command(subcommand)]
    Bench(bench::Command),
    /// Print a script that completes these commands in a shell
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let command = Command::parse();
    match &command {
        // Its format may be in the configuration file.
        Command::Serve(_) => {}
        Command::Tail(args) => output::start_logging(args.log_format),
        _ => output::start_logging(None),
    }
    exit::report(match command {
        Command::Serve(args) => serve::run(*args),
        Command::Demo(args) => demo::run(args),
        Command::Cat(args) => cat::run(args),
        Command::Ls(args) => ls::run(args),
        Command::Stat(args) => stat::run(args),
        Command::Status(args) => status::run(args),
        Command::Top(args) => top::run(args),
        Command::Doctor(args) => doctor::run(*args),
        Command::Warm(args) => warm::run(args),
        Command::Purge(args) => purge::run(args),
        Command::Mount(args) => mount::run(args),
        Command::Drain(args) => drain::run(args),
        Command::Rules(command) => rules::run(command),
        Command::Advise(args) => advise::run(args),
        Command::Tail(args) => tail::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Token(args) => token::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Bench(command) => bench::run(command),
        Command::Completions(args) => completions::run(args),
    })
}
