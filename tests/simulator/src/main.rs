use std::process::ExitCode;

use clap::Parser;
use ringcache_simulator::{Event, run};

/// Runs the engine on lying disks, and stops at the first seed that breaks a promise
#[derive(Parser)]
struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// Print every event
    #[arg(long)]
    trace: bool,
    /// Go on after a failure
    #[arg(long)]
    keep_going: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let (mut totals, mut failures) = ([0; Event::ALL.len()], 0);
    for seed in args.from..args.from.saturating_add(args.seeds) {
        match run(seed, args.trace) {
            Ok(outcome) => {
                Event::ALL.iter().for_each(|&it| totals[it as usize] += outcome.count(it))
            }
            Err(failure) => {
                println!("seed {seed}: {failure}");
                failures += 1;
                if !args.keep_going {
                    return ExitCode::FAILURE;
                }
            }
        }
    }
    for (event, total) in Event::ALL.iter().zip(totals) {
        println!("{total:>12}  {event:?}");
    }
    println!("{} seeds, {failures} failed", args.seeds);
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
