use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use bytesize::ByteSize;
use humantime::parse_duration;
use ringcache_engine::DiskConfig;

pub(super) fn parse_cache(text: &str) -> Result<DiskConfig, String> {
    let parts = text.rsplit_once(':').filter(|(directory, _)| !directory.is_empty());
    let (directory, size) = parts.ok_or("write it as DIR:SIZE, such as /mnt/nvme/cache:500GB")?;
    Ok(DiskConfig { directory: directory.into(), bytes: size.trim().parse::<ByteSize>()?.0 })
}

/// Where to listen, from `HOST:PORT`.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let addresses = text.to_socket_addrs().map_err(|error| format!("{error}; write HOST:PORT"))?;
    // Clients default to 127.0.0.1, so that is what "localhost" should mean.
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("the name has no address".into())
}

pub(super) fn parse_domain(text: &str) -> Result<String, String> {
    let name = text.trim().trim_end_matches('.');
    let is_valid = name.split('.').all(|label| !label.is_empty() && is_plain_name(label));
    let advice = "give a host name alone, such as cache.example, with no scheme or port";
    if is_valid { Ok(name.into()) } else { Err(advice.into()) }
}

/// A parser of times from `least` to `most`.
pub(super) fn time_within(
    least: &'static str,
    most: &'static str,
) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let parse = |text| parse_duration(text).map_err(|error| error.to_string());
        let time = parse(text)?;
        let is_allowed = (parse(least)?..=parse(most)?).contains(&time);
        is_allowed.then_some(time).ok_or(format!("use {least} to {most}"))
    }
}

/// Safe in a host's name, and in a name in ZooKeeper.
pub(crate) fn is_plain_name(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
