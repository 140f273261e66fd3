//! Directories and object stores see only the server, so there a user reads by granted prefixes.

use std::collections::BTreeSet;

use ringcache_rules::rules::below;

/// How a path stands to a user's grants.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    Inside,
    /// It is seen only as the way to these entries of it.
    Above(BTreeSet<String>),
    Outside,
}

impl Coverage {
    /// All are canonical URIs.
    pub fn of(uri: &str, granted: impl Iterator<Item = String>) -> Self {
        let mut children = BTreeSet::new();
        for prefix in granted {
            if below(&prefix, uri).is_some() {
                return Self::Inside;
            }
            children.extend(
                below(uri, &prefix).and_then(|rest| rest.split('/').next()).map(Into::into),
            );
        }
        if children.is_empty() { Self::Outside } else { Self::Above(children) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_whole_components_and_shows_only_the_way_to_it() {
        let reach =
            |uri| Coverage::of(uri, ["s3://b/w/ads/x", "s3://b/w/hr"].map(Into::into).into_iter());
        let above =
            |names: &[&str]| Coverage::Above(names.iter().map(|it| it.to_string()).collect());
        assert_eq!(
            [reach("s3://b/w/hr"), reach("s3://b/w/hr/a")],
            [Coverage::Inside, Coverage::Inside]
        );
        assert_eq!([reach("s3://b/"), reach("s3://b/w")], [above(&["w"]), above(&["ads", "hr"])]);
        for uri in ["s3://b/w/hr2", "s3://b/w/h", "s3://b/w/ads/y", "s3://bb/w/hr", "s3://b/W/hr"] {
            assert_eq!(reach(uri), Coverage::Outside, "{uri}");
        }
    }
}
