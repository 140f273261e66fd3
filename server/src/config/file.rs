//! The configuration file's keys are the flags, and go through the same parsers.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use toml::{Spanned, Value};

use super::settings::Config;
use crate::Error;

const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// The keys of a file that no flag overrides, with their values as they are written.
type Keys = BTreeMap<String, Vec<String>>;

/// A command line that holds a [`Config`]'s flags.
#[derive(Clone)]
pub struct ServeArgs {
    /// Without the file.
    pub flags: Config,
    matches: ArgMatches,
}

/// Where a node's settings came from, for a reload.
pub struct Source {
    args: ServeArgs,
    /// What the file said of the settings that are in force.
    pub(crate) keys: Keys,
}

impl Source {
    pub(crate) fn read_again(&self) -> Result<(Config, Keys), Error> {
        self.args.load_with_keys()
    }
}

impl ServeArgs {
    /// A flag or an environment variable wins over the file, and the file over a default.
    pub fn load(&self) -> Result<Config, Error> {
        Ok(self.load_with_keys()?.0)
    }

    /// There is no source without a file.
    pub fn load_with_source(&self) -> Result<(Config, Option<Source>), Error> {
        let (config, keys) = self.load_with_keys()?;
        Ok((config, self.flags.config.is_some().then(|| Source { args: self.clone(), keys })))
    }

    fn load_with_keys(&self) -> Result<(Config, Keys), Error> {
        let Some(path) = &self.flags.config else { return Ok((self.flags.clone(), Keys::new())) };
        let invalid = |cause| Error::Usage(format!("{path:?}: {cause}"));
        let ((mut config, mut keys), mut given) =
            (read_config(path).map_err(invalid)?, self.matches.clone());
        for id in self.matches.ids().map(clap::Id::as_str) {
            if self.matches.value_source(id) == Some(ValueSource::DefaultValue) {
                given.try_clear_id(id).expect("one of its own ids");
            } else {
                keys.remove(&id.replace('_', "-"));
            }
        }
        config.update_from_arg_matches(&given).map_err(|error| invalid(error.to_string()))?;
        Ok((config, keys))
    }
}

impl Args for ServeArgs {
    fn augment_args(command: Command) -> Command {
        Config::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Config::augment_args_for_update(command)
    }
}

impl FromArgMatches for ServeArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self { flags: Config::from_arg_matches(matches)?, matches: matches.clone() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

fn read_config(path: &Path) -> Result<(Config, Keys), String> {
    let text =
        File::open(path).and_then(|file| io::read_to_string(file.take(MAX_CONFIG_BYTES + 1)));
    match text.map_err(|error| format!("cannot read it as UTF-8 text: {error}"))? {
        text if text.len() as u64 > MAX_CONFIG_BYTES => Err("it is larger than 1 MiB".into()),
        text => parse_config(&text),
    }
}

fn parse_config(text: &str) -> Result<(Config, Keys), String> {
    let table: BTreeMap<Spanned<String>, Value> =
        toml::from_str(text).map_err(|error| error.to_string())?;
    let command = Config::augment_args(Command::new("serve").no_binary_name(true));
    let known: Vec<_> = command
        .get_arguments()
        .filter_map(|it| it.get_long())
        .filter(|it| *it != "config")
        .collect();
    let parse = |flags: &[String]| {
        let matches = command.clone().try_get_matches_from(flags);
        matches.and_then(|matches| Config::from_arg_matches(&matches))
    };
    let (mut flags, mut keys) = (Vec::new(), Keys::new());
    for (key, value) in table {
        let line = text[..key.span().start].matches('\n').count() + 1;
        let name = key.get_ref().to_lowercase().replace('_', "-");
        if !known.contains(&name.as_str()) {
            let (key, known) = (key.get_ref(), known.join(", "));
            return Err(format!("line {line}: unknown key {key:?}. The keys are {known}"));
        }
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        let before = flags.len();
        flags.extend(values.into_iter().filter_map(|value| match value {
            Value::Boolean(on) => on.then(|| format!("--{name}")),
            Value::String(text) => Some(format!("--{name}={}", text.trim())),
            other => Some(format!("--{name}={other}")),
        }));
        keys.insert(name, flags[before..].to_vec());
        if let Err(error) = parse(&flags) {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            return Err(format!("line {line}: {cause}"));
        }
    }
    Ok((parse(&flags).map_err(|error| error.to_string())?, keys))
}

#[cfg(test)]
mod tests {
    use ringcache_engine::DiskConfig;

    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean =
            "origin = [\"/data\"]\ncache = [\"/c:d:1GiB\"]\npage-size = \"2MiB\"\ncores = 2\n";
        let messy = "\u{feff}# ours\r\nOrigin=' /data '\r\n\r\ncache=\"/c:d: 1 gib\"\r\n\
                     PAGE_SIZE = 2097152\r\ncores = \"2\"\r\nallow_remote = false";
        let clean = parse_config(clean).unwrap().0;
        assert_eq!(clean.cache, [DiskConfig { directory: "/c:d".into(), bytes: 1 << 30 }]);
        assert_eq!(format!("{:?}", parse_config(messy).unwrap().0), format!("{clean:?}"));
    }

    #[test]
    fn a_flag_wins_over_the_file_and_the_file_over_a_default() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "memory = '2GiB'\npage-size = '2MiB'\nallow-remote = true\nreplicas = 3";
        std::fs::write(&file, text).unwrap();
        let flags = ["serve", "--memory", "1GiB", "--config", file.path().to_str().unwrap()];
        let matches = ServeArgs::augment_args(Command::new("serve")).get_matches_from(flags);
        let config = ServeArgs::from_arg_matches(&matches).unwrap().load().unwrap();
        assert_eq!((config.memory_bytes(), config.page_size.0), (1 << 30, 2 << 20));
        assert_eq!((config.allow_remote, config.cluster.replicas), (true, 3));
        assert_eq!(config.listen.port(), 7460);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("cores = 1\nmemroy = \"1GiB\"", "line 2: unknown key \"memroy\""),
            ("\n\nmemory = \"lots\"", "line 3: invalid value 'lots' for '--memory"),
            ("page_size = 1\npage-size = 2", "cannot be used multiple times"),
            ("memory = 1GiB", "line 1"),
        ] {
            let error = parse_config(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
