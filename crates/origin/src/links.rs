/// What is known of a file's other names. Rules that go by path must hold under all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Links {
    /// Its URI with every symbolic link resolved, if it was reached through one.
    pub real_uri: Option<String>,
    /// It has names that cannot be found from this one, such as hard links.
    pub has_unknown_names: bool,
}
