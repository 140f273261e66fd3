use ringcache_server::ServeArgs;

use crate::exit::usage;

pub fn run(args: ServeArgs) -> anyhow::Result<()> {
    ringcache_server::run(args)
        .map_err(|error| if error.is_usage() { usage(error) } else { error.into() })
}
