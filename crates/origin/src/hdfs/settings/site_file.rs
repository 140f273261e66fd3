//! The properties of one of Hadoop's XML files, in the order in which Hadoop meets them.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use roxmltree::{Document, Node, ParsingOptions};

use crate::Error;

const MAX_INCLUDE_DEPTH: usize = 20;

pub(super) struct Property {
    pub key: String,
    /// An empty element sets nothing, but may still make the key final.
    pub value: Option<String>,
    pub is_final: bool,
}

/// A file that does not exist has none.
pub(super) fn read(directory: &Path, name: &str) -> Result<Vec<Property>, Error> {
    let file = directory.join(name);
    if file.exists() { read_file(directory, &file, 0) } else { Ok(Vec::new()) }
}

fn read_file(directory: &Path, file: &Path, depth: usize) -> Result<Vec<Property>, Error> {
    let refuse = |cause: String| Error::misconfigured(format!("{}: {cause}", file.display()));
    if depth > MAX_INCLUDE_DEPTH {
        return Err(refuse(format!("includes nest more than {MAX_INCLUDE_DEPTH} deep")));
    }
    let bytes = std::fs::read(file).map_err(|error| refuse(error.to_string()))?;
    let (text, ..) = declared_encoding(&bytes).unwrap_or(UTF_8).decode(&bytes);
    let options = ParsingOptions { allow_dtd: true, ..Default::default() };
    let document =
        Document::parse_with_options(&text, options).map_err(|error| refuse(error.to_string()))?;

    let (mut properties, mut unvisited) = (Vec::new(), vec![document.root_element()]);
    while let Some(node) = unvisited.pop() {
        match (node.tag_name().name(), node.attribute("href")) {
            ("property", _) => properties.extend(property(node)),
            ("include", Some(href)) if href.contains("://") && !href.starts_with("file:") => {
                return Err(refuse(format!("it includes {href}, and only files can be included")));
            }
            ("include", Some(href)) => {
                // Hadoop looks on its class path, so not beside a file that is itself included.
                let included = directory.join(href.trim_start_matches("file:"));
                match elements(node, "fallback").next().filter(|_| !included.exists()) {
                    Some(fallback) => unvisited.push(fallback),
                    None => properties.extend(read_file(directory, &included, depth + 1)?),
                }
            }
            _ => unvisited.extend(node.children().rev()),
        }
    }
    Ok(properties)
}

fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let declaration = bytes.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    let (_, rest) = str::from_utf8(declaration).ok()?.split_once("encoding")?;
    Encoding::for_label(rest.split(['"', '\'']).nth(1)?.as_bytes())
}

/// Of a field that is given twice, the last counts, and an element comes after an attribute.
fn property(node: Node) -> Option<Property> {
    let text = |element: Node| -> String {
        element.descendants().filter(Node::is_text).filter_map(|it| it.text()).collect()
    };
    let field = |name: &'static str| {
        let written = elements(node, name).map(text).filter(|text| !text.is_empty()).last();
        written.or(node.attribute(name).map(Into::into))
    };
    Some(Property {
        key: field("name")?.trim().into(),
        value: field("value"),
        is_final: field("final").is_some_and(|text| text == "true"),
    })
}

fn elements<'a, 'b>(node: Node<'a, 'b>, name: &str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}
