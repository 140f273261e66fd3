/// A URI as Hadoop writes them: literal text, in which `%`, `?` and `#` mean themselves.
pub(crate) struct Uri<'a> {
    /// In lower case.
    pub scheme: String,
    pub authority: &'a str,
    /// Empty, or starting with a slash.
    pub path: &'a str,
}

impl<'a> Uri<'a> {
    /// Splits `scheme://authority/path` or `scheme:/path`. A plain path gives `None`.
    pub fn split(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once(':')?;
        let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        if !is_scheme || !rest.starts_with('/') {
            return None;
        }
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        Some(Self { scheme: scheme.to_ascii_lowercase(), authority, path })
    }

    pub fn is_local_file(&self) -> bool {
        self.scheme == "file"
            && (self.authority.is_empty() || self.authority.eq_ignore_ascii_case("localhost"))
    }
}

/// As opposed to a plain path.
pub fn is_uri(text: &str) -> bool {
    !text.starts_with('/') && text.contains(":/")
}
