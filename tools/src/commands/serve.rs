use ringcache_server::ServeArgs;

use crate::exit::usage;
use crate::output::start_logging;

pub fn run(args: ServeArgs) -> anyhow::Result<()> {
    let loaded = args.load_with_source();
    start_logging(Some(loaded.as_ref().map_or(&args.flags, |(config, _)| config).log_format));
    loaded
        .and_then(|(config, source)| ringcache_server::run(&config, source))
        .map_err(|error| if error.is_usage() { usage(error) } else { error.into() })
}
