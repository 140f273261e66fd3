use ringcache_server::ServeArgs;

use crate::exit::usage;
use crate::output::start_logging;

pub fn run(args: ServeArgs) -> anyhow::Result<()> {
    let config = args.load();
    start_logging(Some(config.as_ref().unwrap_or(&args.flags).log_format));
    config
        .and_then(|_| ringcache_server::run(args))
        .map_err(|error| if error.is_usage() { usage(error) } else { error.into() })
}
