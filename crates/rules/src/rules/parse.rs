//! JSON to [`Document`], streaming. Keys match in any letter case, with or without `_` and `-`.

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Document, MAX_RULES};
use crate::InputError;
use crate::input::decoded;

pub const MAX_RULES_BYTES: usize = 32 << 20;

impl Document {
    /// Reads JSON, plain or gzip.
    pub fn parse(input: impl Read + Send) -> Result<Self, InputError> {
        let progress = Progress { line: Cell::new(1), entries: Cell::new(0) };
        let input = io::BufReader::new(decoded(input)?).bytes();
        let text = Counted { input, progress: &progress, bytes: 0, previous: 0 };
        let mut json = serde_json::Deserializer::from_reader(text);
        let parsed = progress.entry::<Self>().deserialize(&mut json);
        parsed.and_then(|document| json.end().map(|()| document)).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            let cause = match error.classify() {
                serde_json::error::Category::Eof => "the JSON is empty or cut short".to_owned(),
                serde_json::error::Category::Syntax => {
                    format!("not valid JSON: {cause} in column {}", error.column())
                }
                _ => cause.to_owned(),
            };
            // Column 0 is just past the end of the line before.
            let line = match error.line() {
                0 => progress.line.get().into(),
                line => (line - usize::from(error.column() == 0)).max(1) as u64,
            };
            InputError::at(line, cause)
        })
    }
}

/// How far the parser has read. serde has no positions of its own, except in errors.
pub(super) struct Progress {
    line: Cell<u32>,
    entries: Cell<usize>,
}

impl Progress {
    fn entry<T>(&self) -> One<'_, T> {
        One(self, std::marker::PhantomData)
    }

    pub(super) fn list<'de, T: Entry, M: MapAccess<'de>>(
        &self,
        map: &mut M,
    ) -> Result<Vec<T>, M::Error> {
        map.next_value_seed(Many(self.entry()))
    }
}

struct Counted<'a, R> {
    input: io::Bytes<R>,
    progress: &'a Progress,
    bytes: usize,
    previous: u8,
}

impl<R: io::BufRead> Read for Counted<'_, R> {
    /// A byte at a time, so that the line is the parser's. Every line end becomes one LF.
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Some(slot) = into.first_mut() else { return Ok(0) };
        let Some(byte) = self.input.next().transpose()? else { return Ok(0) };
        self.bytes += 1;
        if self.bytes > MAX_RULES_BYTES {
            return Err(io::Error::other(format!("the rules are over {MAX_RULES_BYTES} bytes")));
        }
        *slot = match (std::mem::replace(&mut self.previous, byte), byte) {
            (b'\r', b'\n') => b' ',
            (_, b'\r') => b'\n',
            _ => byte,
        };
        self.progress.line.update(|line| line + u32::from(*slot == b'\n'));
        Ok(1)
    }
}

/// Something written as an object, or as a path alone.
pub(super) trait Entry: Sized {
    const EXPECTED: &str;
    /// The first is required, unless this is the whole document.
    const KEYS: &[&str];
    const NEEDS_FIRST_KEY: bool = true;

    fn new(line: u32) -> Self;

    fn set_path(&mut self, _path: &str) -> Result<(), String> {
        Err(format!("found text, but expected {}", Self::EXPECTED))
    }

    fn set<'de, M: MapAccess<'de>>(
        &mut self,
        key: &str,
        map: &mut M,
        progress: &Progress,
    ) -> Result<(), M::Error>;
}

struct One<'a, T>(&'a Progress, std::marker::PhantomData<T>);
struct Many<'a, T>(One<'a, T>);

impl<'de, T: Entry> DeserializeSeed<'de> for One<'_, T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<T, D::Error> {
        if self.0.entries.replace(self.0.entries.get() + 1) > MAX_RULES {
            return Err(Error::custom(format!("there are more than {MAX_RULES} rules")));
        }
        json.deserialize_any(self)
    }
}

impl<'de, T: Entry> Visitor<'de> for One<'_, T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(T::EXPECTED)
    }

    fn visit_str<E: Error>(self, path: &str) -> Result<T, E> {
        let mut entry = T::new(self.0.line.get());
        entry.set_path(path).map_err(E::custom)?;
        Ok(entry)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<T, M::Error> {
        fn letters(key: &str) -> impl Iterator<Item = u8> {
            key.bytes().filter(|byte| !b"_- ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
        }
        let mut entry = T::new(self.0.line.get());
        let mut seen = 0u32;
        while let Some(written) = map.next_key::<String>()? {
            match T::KEYS.iter().position(|key| letters(key).eq(letters(&written))) {
                Some(index) if seen & 1 << index != 0 => {
                    return Err(Error::custom(format!("{written:?} is given twice")));
                }
                Some(index) => {
                    seen |= 1 << index;
                    entry.set(T::KEYS[index], &mut map, self.0)?;
                }
                None if written.eq_ignore_ascii_case("comment") => {
                    map.next_value::<IgnoredAny>()?;
                }
                None => {
                    let known = T::KEYS.join(", ");
                    return Err(Error::custom(format!("unknown key {written:?}; use {known}")));
                }
            }
        }
        if T::NEEDS_FIRST_KEY && seen & 1 == 0 {
            return Err(Error::custom(format!("the entry that ends here has no {:?}", T::KEYS[0])));
        }
        Ok(entry)
    }
}

impl<'de, T: Entry> DeserializeSeed<'de> for Many<'_, T> {
    type Value = Vec<T>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Vec<T>, D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, T: Entry> Visitor<'de> for Many<'_, T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list in [ ]")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Vec<T>, S::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = list.next_element_seed(self.0.0.entry())? {
            entries.push(entry);
        }
        entries.shrink_to_fit();
        Ok(entries)
    }
}

/// A string, number or boolean, given to `read` as text: `100` and `"100"` mean the same.
struct Scalar<'a, F> {
    key: &'a str,
    read: F,
}

impl<'de, T, F: FnOnce(&str) -> Result<T, String>> DeserializeSeed<'de> for Scalar<'_, F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<T, D::Error> {
        json.deserialize_any(self)
    }
}

impl<T, F: FnOnce(&str) -> Result<T, String>> Visitor<'_> for Scalar<'_, F> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "one value for {:?}", self.key)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<T, E> {
        (self.read)(value.trim()).map_err(|cause| E::custom(format!("{}: {cause}", self.key)))
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
}

pub(super) fn value<'de, T, M: MapAccess<'de>>(
    key: &str,
    map: &mut M,
    read: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, M::Error> {
    map.next_value_seed(Scalar { key, read })
}
