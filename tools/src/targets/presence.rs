//! Whether the origin has a path.

use ringcache_client::{Client, Code, Error};

/// Whether the origin has a file or a folder by this very name.
pub(super) async fn exists(client: &Client, path: &str) -> Result<bool, Error> {
    match client.stat(path).await {
        Err(error) if is_absent(&error) => Ok(false),
        entry => entry.map(|_| true),
    }
}

pub(super) fn is_absent(error: &Error) -> bool {
    use Code::{InvalidPath, NotDirectory, NotFound, UnknownOrigin};
    matches!(error.code(), Some(NotFound | NotDirectory | InvalidPath | UnknownOrigin))
}
