//! Whom a NameNode must prove to be. Otherwise anyone with a key in the realm could pose as one.
//!
//! Realms are not compared: the Kerberos library picks one by the host's name.

use regex::Regex;

use crate::Error;
use crate::hdfs::settings::Settings;

const KEY: &str = "dfs.namenode.kerberos.principal";

pub(super) enum Principal {
    Any,
    Name(String),
    Pattern(String, Regex),
}

impl Principal {
    pub fn of(settings: &Settings) -> Result<Self, Error> {
        let Some(glob) = settings.get(&format!("{KEY}.pattern")).filter(|it| !it.is_empty()) else {
            return Ok(settings.get(KEY).map_or(Self::Any, |name| Self::Name(name.into())));
        };
        let malformed = || Error::misconfigured(format!("{KEY}.pattern {glob:?} is not a glob"));
        Ok(Self::Pattern(glob.into(), compile(glob).ok_or_else(malformed)?))
    }

    pub fn check(&self, service: &str, host: &str) -> Result<(), String> {
        let found = format!("{service}/{host}");
        match self {
            Self::Name(expected) => {
                let name = expected.split('@').next().unwrap_or_default();
                let is_it = name.replace("_HOST", host).eq_ignore_ascii_case(&found);
                is_it.then_some(()).ok_or(format!("it is {found}, but {KEY} is {expected}"))
            }
            Self::Pattern(glob, pattern) if !pattern.is_match(&found) => {
                Err(format!("it is {found}, but {KEY}.pattern is {glob}"))
            }
            _ => Ok(()),
        }
    }
}

/// A glob as Hadoop reads one, less its realms.
fn compile(glob: &str) -> Option<Regex> {
    let (mut pattern, mut depth, mut realm_at) = (String::new(), 0, None);
    let mut characters = glob.chars();
    while let Some(character) = characters.next() {
        if matches!(character, ',' | '}') && realm_at == Some(depth) {
            realm_at = None;
        }
        depth += i32::from(character == '{') - i32::from(character == '}');
        match character {
            _ if realm_at.is_some() => {}
            '@' => realm_at = Some(depth),
            '*' => pattern += ".*",
            '?' => pattern += ".",
            '{' => pattern += "(?:",
            ',' if depth > 0 => pattern += "|",
            '}' => pattern += ")",
            '!' | '^' if pattern.ends_with('[') => pattern += "^",
            '[' | ']' | '-' => pattern.push(character),
            '\\' => pattern += &regex::escape(&characters.next()?.to_string()),
            other => pattern += &regex::escape(&other.to_string()),
        }
    }
    Regex::new(&format!("^{pattern}$")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_glob_over_the_service_and_the_host() {
        for (glob, matches) in [
            ("*", true),
            ("nn/*@{A,B}.COM", true),
            ("{hdfs/*@A,nn/m?.lake@B}", true),
            ("nn/m[0-9].lake", true),
            ("nn/m[!0-9].lake", false),
            ("hdfs/*@A", false),
            ("nn/m1", false),
            ("nn/m..lake", false),
        ] {
            assert_eq!(compile(glob).unwrap().is_match("nn/m1.lake"), matches, "{glob}");
        }
        assert!(compile("{nn/*").is_none());
    }
}
