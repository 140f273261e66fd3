//! The syntax of the credentials file. Any text in it may be a misplaced secret, so a message
//! gives a line's number and never its content.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

const KINDS: [(&str, Kind, &[&str]); 4] = [
    ("token", Kind::Token, &["user", "sha256", "admin", "acts_for"]),
    ("local", Kind::Local, &["user", "admin", "acts_for"]),
    ("s3_key", Kind::S3Key, &["user", "id", "secret"]),
    ("grant", Kind::Grant, &["user", "read"]),
];

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Token,
    Local,
    S3Key,
    Grant,
}

/// A mistake, and where in the text it lies.
pub(crate) type SyntaxError = Spanned<String>;

/// One `[[kind]]` and its keys.
pub(crate) struct Entry<'a> {
    pub kind: Kind,
    span: Range<usize>,
    values: Vec<(&'static str, Spanned<DeValue<'a>>)>,
    /// From each key to the end of its value.
    pairs: Vec<Range<usize>>,
}

pub(crate) fn entries(text: &str) -> Result<Vec<Entry<'_>>, SyntaxError> {
    let document = DeTable::parse(text)
        .map_err(|error| error_at(error.span().unwrap_or_default(), error.message()))?;
    let mut entries = Vec::new();
    for (name, value) in document.into_inner() {
        let expected = "expected [[token]], [[local]], [[s3_key]] or [[grant]]";
        let found = KINDS.iter().find(|(known, ..)| is_spelling_of(known, name.get_ref()));
        let &(name, kind, keys) = found.ok_or_else(|| error_at(name.span(), expected))?;
        for item in one_or_many(&value) {
            let DeValue::Table(table) = item.get_ref() else {
                return Err(error_at(item.span(), expected));
            };
            let mut entry =
                Entry { kind, span: item.span(), values: Vec::new(), pairs: Vec::new() };
            for (key, value) in table {
                let known = keys.iter().find(|known| is_spelling_of(known, key.get_ref()));
                let known = known.filter(|known| entry.get(known).is_none()).ok_or_else(|| {
                    error_at(key.span(), format!("[[{name}]] takes {}, once each", keys.join(", ")))
                })?;
                entry.values.push((known, value.clone()));
                entry.pairs.push(key.span().start..value.span().end);
            }
            entries.push(entry);
        }
    }
    entries.sort_by_key(|entry| entry.span.start);
    Ok(entries)
}

impl<'a> Entry<'a> {
    pub fn text(&self, key: &str) -> Result<String, SyntaxError> {
        text(key, self.get(key).ok_or_else(|| self.error_at(key, "is missing"))?)
    }

    pub fn list(&self, key: &str) -> Result<Vec<String>, SyntaxError> {
        self.get(key).into_iter().flat_map(one_or_many).map(|item| text(key, item)).collect()
    }

    pub fn flag(&self, key: &str) -> Result<bool, SyntaxError> {
        let flag = self.get(key).map_or(Some(false), |value| value.get_ref().as_bool());
        flag.ok_or_else(|| self.error_at(key, "must be true or false, without quotes"))
    }

    /// Where it lies in the text: its header or its braces, and its keys.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.pairs.iter().chain([&self.span]).cloned()
    }

    pub fn error_at(&self, key: &str, complaint: &str) -> SyntaxError {
        let span = self.get(key).map_or(self.span.clone(), Spanned::span);
        error_at(span, format!("{key} {complaint}"))
    }

    fn get(&self, key: &str) -> Option<&Spanned<DeValue<'a>>> {
        self.values.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }
}

fn text(key: &str, value: &Spanned<DeValue<'_>>) -> Result<String, SyntaxError> {
    let text = value.get_ref().as_str().map(str::trim).filter(|text| !text.is_empty());
    text.map(Into::into)
        .ok_or_else(|| error_at(value.span(), format!("{key} needs text in quotes")))
}

fn one_or_many<'v, 'a>(value: &'v Spanned<DeValue<'a>>) -> &'v [Spanned<DeValue<'a>>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |items| &items[..])
}

fn is_spelling_of(known: &str, written: &str) -> bool {
    written.replace('-', "_").eq_ignore_ascii_case(known)
}

fn error_at(span: Range<usize>, message: impl Into<String>) -> SyntaxError {
    Spanned::new(span, message.into())
}
