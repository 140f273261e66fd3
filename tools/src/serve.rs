use ringcache_server::ServeArgs;

use crate::exit::usage;
use crate::output::start_logging;

pub fn run(args: ServeArgs) -> anyhow::Result<()> {
    let flag = args.log_format;
    let args = args.with_config_file();
    start_logging(args.as_ref().map_or(flag, |args| args.log_format));
    args.and_then(ringcache_server::run)
        .map_err(|error| if error.is_usage() { usage(error) } else { error.into() })
}
