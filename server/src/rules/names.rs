//! The names of a file. Its own URI has no snapshot in it, and one spelling of its file system
//! whichever origin it is reached through. The engine's labels are such URIs. Rules know a file by
//! its plain path if it is under the first origin, and otherwise by that URI.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use ringcache_origin::{Origin, OriginPath};
use ringcache_rules::rules::{Prefix, below};

pub(super) const SNAPSHOTS: &str = ".snapshot";
const LOCAL: &str = "file://";

/// Its clones follow a change of the origins.
#[derive(Clone)]
pub(crate) struct Names(Arc<ArcSwap<Roots>>);

#[derive(Clone)]
struct Roots {
    origins: Vec<Arc<dyn Origin>>,
    /// The own URI of each origin's root.
    roots: Vec<String>,
    epoch: u64,
}

impl Names {
    pub fn new(origins: Vec<Arc<dyn Origin>>) -> Self {
        let own = |origin: &Arc<dyn Origin>| {
            without_snapshots(&with_known_file_system(&origins, origin.uri())).into_owned()
        };
        let roots = origins.iter().map(own).collect();
        Self(Arc::new(ArcSwap::from_pointee(Roots { origins, roots, epoch: 0 })))
    }

    pub(super) fn replace(&self, other: &Self) {
        let (old, new) = (self.0.load(), other.0.load());
        let is_respelt = |(origin, root): (&Arc<dyn Origin>, &String)| {
            new.pairs().any(|(kept, own)| kept.uri() == origin.uri() && own != root)
        };
        let renames = old.origins[0].uri() != new.origins[0].uri() || old.pairs().any(is_respelt);
        self.0
            .store(Arc::new(Roots { epoch: old.epoch + u64::from(renames), ..Roots::clone(&new) }));
    }

    /// Changes whenever a file's name may have.
    pub fn epoch(&self) -> u64 {
        self.0.load().epoch
    }

    pub fn origins(&self) -> Vec<Arc<dyn Origin>> {
        self.0.load().origins.clone()
    }

    /// The own URI of the path `/`.
    pub fn root(&self) -> String {
        self.0.load().roots[0].clone()
    }

    pub fn name_of<'a>(&self, uri: &'a str) -> &'a str {
        let now = self.0.load();
        match rest_under(now.origins[0].uri(), uri).or_else(|| rest_under(&now.roots[0], uri)) {
            Some("") => "/",
            Some(path) => path,
            None => uri,
        }
    }

    pub fn uri_of<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if name.starts_with('/') {
            format!("{}{}", self.0.load().origins[0].uri(), name.trim_end_matches('/')).into()
        } else {
            name.into()
        }
    }

    /// `uri` starts as one of the origins' does.
    pub fn own_uri<'a>(&self, uri: &'a str) -> Cow<'a, str> {
        let respelt = self.0.load().pairs().find_map(|(origin, root)| {
            let rest = rest_under(origin.uri(), uri).filter(|_| origin.uri() != root)?;
            Some(format!("{root}{rest}"))
        });
        match respelt {
            Some(uri) => without_snapshots(&uri).into_owned().into(),
            None => without_snapshots(uri),
        }
    }

    /// The own URI of what rules call `name`.
    pub fn label_uri(&self, name: &str) -> String {
        self.own_uri(&self.uri_of(name)).into_owned()
    }

    /// What rules call the file at `uri`.
    pub fn own_name(&self, uri: &str) -> String {
        self.name_of(&self.own_uri(uri)).to_owned()
    }

    /// The name of a label's folder, and whether it is really a file's: versions that only a
    /// snapshot has are filed below the file's own name, so that they do not replace the live one.
    pub fn of_folder(&self, folder: &str) -> (String, bool) {
        let file = folder.strip_suffix(SNAPSHOTS).and_then(|it| it.strip_suffix('/'));
        let file = file.filter(|_| is_hdfs(folder));
        (self.own_name(file.unwrap_or(folder)), file.is_some())
    }

    pub fn locate(&self, text: &str) -> Option<(Arc<dyn Origin>, OriginPath)> {
        if text.starts_with('/') {
            return Some((self.0.load().origins[0].clone(), OriginPath::parse(text).ok()?));
        }
        self.0
            .load()
            .origins
            .iter()
            .find_map(|origin| Some((origin.clone(), origin.locate(text)?.ok()?)))
    }

    /// The name of a path or URI however it was spelt, if it is under an origin.
    pub fn respell(&self, text: &str) -> Option<String> {
        let (origin, path) = self.locate(text)?;
        Some(self.own_name(&format!("{}{}", origin.uri(), path.as_prefix())))
    }

    /// The own URIs of all that a rule or a purge may mean by `text`, the literal meaning first.
    /// It blocks if that is in a local directory.
    pub fn meanings(&self, text: &str) -> Vec<String> {
        let literal = match self.locate(text) {
            Some((origin, path)) => format!("{}{}", origin.uri(), path.as_prefix()),
            None => with_known_file_system(&self.0.load().origins, text),
        };
        let mut uris = vec![self.own_uri(&literal).into_owned()];
        uris.extend(self.as_file_systems_own(text));
        let targets: Vec<_> = uris.iter().filter_map(|uri| link_target(uri)).collect();
        uris.extend(targets.into_iter().filter(|uri| self.reaches(uri)));
        // The file system's own path may lead into a root through a link, as `--origin` may.
        let is_own_path = text.starts_with('/') && self.is_local("/");
        let linked = is_own_path.then(|| link_target(&format!("{LOCAL}{text}"))).flatten();
        let is_within =
            |uri: &String| self.0.load().roots.iter().any(|root| below(root, uri).is_some());
        uris.extend(linked.filter(|uri| is_within(uri) && !uris.contains(uri)));
        uris
    }

    pub fn spellings(&self, prefix: &Prefix) -> Vec<Prefix> {
        let meanings = self.meanings(prefix.as_str());
        meanings.iter().filter_map(|uri| self.name_of(uri).parse().ok()).collect()
    }

    /// Whether some file of an origin is under this own URI.
    pub fn reaches(&self, uri: &str) -> bool {
        self.0.load().roots.iter().any(|root| below(root, uri).or(below(uri, root)).is_some())
    }

    /// Where each origin has the tree at this own URI, or its part of that tree.
    pub fn in_origins(&self, uri: &str) -> Vec<(Arc<dyn Origin>, OriginPath)> {
        let find = |(origin, root): (&Arc<dyn Origin>, &String)| {
            let rest = below(root, uri).or(below(uri, root).map(|_| ""))?;
            Some((origin.clone(), OriginPath::parse(&format!("/{rest}")).ok()?))
        };
        self.0.load().pairs().filter_map(find).collect()
    }

    /// Whether this name lies in a directory origin, or holds one.
    pub fn is_local(&self, name: &str) -> bool {
        self.uri_of(name).starts_with(LOCAL)
    }

    /// A plain path, read as the first origin's file system would, if that falls within a root.
    /// Above a local root it is not: `/tmp` is a folder of most origins, and holds many too.
    fn as_file_systems_own(&self, text: &str) -> Option<String> {
        let root = self.root();
        let file_system = split(&root).0;
        let uri = format!("{file_system}{}", OriginPath::parse(text).ok()?.as_prefix());
        let uri = without_snapshots(&uri).into_owned();
        let meets = |root: &String| {
            let above = is_hdfs(root) && uri != file_system && below(&uri, root).is_some();
            root != file_system && (above || below(root, &uri).is_some())
        };
        (root != file_system && self.0.load().roots.iter().any(meets)).then_some(uri)
    }
}

impl Roots {
    fn pairs(&self) -> impl Iterator<Item = (&Arc<dyn Origin>, &String)> {
        self.origins.iter().zip(&self.roots)
    }
}

pub(super) fn is_in_snapshot(uri: &str) -> bool {
    is_hdfs(uri) && uri.split('/').any(|name| name == SNAPSHOTS)
}

fn is_hdfs(uri: &str) -> bool {
    uri.starts_with("hdfs://")
}

/// Leaves a `.snapshot` at the end: that is all snapshots, and not the live files.
fn without_snapshots(uri: &str) -> Cow<'_, str> {
    if !is_in_snapshot(uri) {
        return uri.into();
    }
    let (mut names, mut kept) = (uri.split('/'), Vec::new());
    while let Some(name) = names.next() {
        match name == SNAPSHOTS {
            true => kept.extend(names.next().is_none().then_some(SNAPSHOTS)),
            false => kept.push(name),
        }
    }
    kept.join("/").into()
}

/// Empty, or starting with a slash.
fn rest_under<'a>(root: &str, uri: &'a str) -> Option<&'a str> {
    uri.strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Into `scheme://authority` and the path.
pub(super) fn split(uri: &str) -> (&str, &str) {
    let authority = uri.find("://").map_or(0, |at| at + 3);
    uri.split_at(uri[authority..].find('/').map_or(uri.len(), |slash| authority + slash))
}

/// Spells the file system as the first origin does that is in it.
fn with_known_file_system(origins: &[Arc<dyn Origin>], uri: &str) -> String {
    let (written, path) = split(uri);
    let known = origins.iter().find_map(|origin| {
        let (file_system, root) = split(origin.uri());
        origin.locate(&format!("{written}{root}/")).map(|_| file_system)
    });
    format!("{}{path}", known.unwrap_or(written))
}

/// Resolves the symbolic links in as much of a local path as exists. `None` if it has none.
pub(super) fn link_target(uri: &str) -> Option<String> {
    let path = Path::new(uri.strip_prefix(LOCAL)?);
    let real = path.ancestors().find_map(|known| {
        let mut real = known.canonicalize().ok()?;
        real.extend(path.strip_prefix(known).ok()?);
        Some(real)
    })?;
    (real != path).then(|| Some(format!("{LOCAL}{}", real.to_str()?.trim_end_matches('/'))))?
}
