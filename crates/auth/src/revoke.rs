//! Deleting tokens and keys. Only their own text is cut out, so comments and layout stay.

use std::ops::Range;
use std::path::PathBuf;

use ringcache_client::read_secret_file;

use crate::credential_store::CredentialStore;
use crate::entry::{Entry, Kind, entries};
use crate::file;

/// As many as the audit log shows.
const HASH_DIGITS: usize = 8;

#[derive(clap::Args, Clone, Debug)]
#[non_exhaustive]
pub struct RevokeArgs {
    /// Delete every token and S3 key of this user
    #[arg(required_unless_present = "id")]
    pub user: Option<String>,
    /// Only this one: an S3 key's id, or at least the first 8 digits of a token's sha256
    #[arg(long)]
    pub id: Option<String>,
    /// The servers' credentials file
    #[arg(long, value_name = "FILE")]
    pub credentials: PathBuf,
}

impl RevokeArgs {
    /// Returns a line for each entry that it deleted, and for what the user still has.
    pub fn revoke(&self) -> Result<Vec<String>, String> {
        let path = &self.credentials;
        let _lock = file::lock(path)?;
        let text = read_secret_file(path)?;
        let credentials = CredentialStore::parse(path, &text)
            .map_err(|cause| format!("nothing was revoked, as the file has a mistake: {cause}"))?;
        let all = entries(&text).unwrap_or_default();
        let (revoked, kept): (Vec<_>, Vec<_>) = all.iter().partition(|entry| self.selects(entry));
        if revoked.is_empty() {
            return Err(format!("nothing was revoked: {path:?} has no such token or S3 key"));
        }
        let rest = without(&text, revoked.iter().flat_map(|entry| entry.spans()));
        if !entries(&rest)
            .is_ok_and(|left| left.iter().map(name).eq(kept.iter().copied().map(name)))
        {
            return Err(format!("nothing was revoked: delete the entry from {path:?} by hand"));
        }
        file::replace(path, &rest).map_err(|error| format!("cannot write {path:?}: {error}"))?;

        let mut lines: Vec<_> = revoked.iter().map(|it| format!("revoked {}", name(it))).collect();
        let user = self.user.as_ref().filter(|_| self.id.is_none()).map(|user| user.to_lowercase());
        let alike = kept.iter().filter(|it| matches!(it.kind, Kind::Token | Kind::S3Key));
        let alike = alike.filter(|it| it.text("user").ok().map(|name| name.to_lowercase()) == user);
        lines.extend(alike.map(|it| format!("kept {}, as names differ by case", name(it))));
        if let (Some(user), None) = (&self.user, &self.id)
            && (credentials.grants.contains_key(user) || credentials.locals.contains_key(user))
        {
            lines.push(format!(
                "kept the [[grant]] and [[local]] entries of {user:?}, which hold on the Unix \
                 socket and for engines that act for that user"
            ));
        }
        Ok(lines)
    }

    fn selects(&self, entry: &Entry<'_>) -> bool {
        let value = |key| entry.text(key).unwrap_or_default();
        let has_id = match (entry.kind, self.id.as_deref().map(str::trim)) {
            (Kind::Local | Kind::Grant, _) => false,
            (_, None) => true,
            (Kind::S3Key, Some(id)) => value("id") == id,
            (Kind::Token, Some(id)) => {
                id.len() >= HASH_DIGITS
                    && value("sha256").to_lowercase().starts_with(&id.to_lowercase())
            }
        };
        has_id && self.user.as_ref().is_none_or(|user| value("user") == user.trim())
    }
}

fn name(entry: &Entry<'_>) -> String {
    let value = |key| entry.text(key).unwrap_or_default();
    let what = match entry.kind {
        Kind::Token => format!("token {:.HASH_DIGITS$}", value("sha256").to_lowercase()),
        Kind::S3Key => format!("S3 key {}", value("id")),
        Kind::Local => "[[local]]".into(),
        Kind::Grant => "[[grant]]".into(),
    };
    format!("{what} of {:?}", value("user"))
}

/// Each span takes along the comma after it, and its line if nothing else is on it.
fn without(text: &str, spans: impl Iterator<Item = Range<usize>>) -> String {
    const BLANK: [char; 3] = [' ', '\t', '\r'];
    let mut spans: Vec<_> = spans.collect();
    spans.sort_by_key(|span| span.start);
    let (mut kept, mut position) = (String::new(), 0);
    for span in spans {
        // An inline table's keys have gone with it.
        let Some(before) = text.get(position..span.start) else { continue };
        kept += before;
        let mut rest = &text[span.end..];
        rest = rest.trim_start().strip_prefix(',').unwrap_or(rest);
        let unindented = kept.trim_end_matches(BLANK);
        if (unindented.is_empty() || unindented.ends_with('\n'))
            && let Some(next_line) = rest.trim_start_matches(BLANK).strip_prefix('\n')
        {
            kept.truncate(unindented.len());
            rest = next_line;
        }
        position = text.len() - rest.len();
    }
    kept + &text[position..]
}
