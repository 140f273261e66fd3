//! Benchmarks. All keep a fixed number of random operations in flight and print the same figures.

mod disk;
mod engine;
mod load;
mod report;
mod server;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Random direct I/O on a scratch file: what the disk can do
    Disk(disk::Args),
    /// Random checksummed reads from disk through the engine, with no socket
    Engine(engine::Args),
    /// Random reads of one file through a running node
    Server(server::Args),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Disk(args) => disk::run(args),
        Command::Engine(args) => engine::run(args),
        Command::Server(args) => server::run(args),
    }
}
