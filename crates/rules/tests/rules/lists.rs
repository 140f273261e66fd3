use ringcache_rules::List;

use crate::trace::gzip;

fn names(text: &[u8], verbatim: bool) -> Result<Vec<String>, String> {
    let mut list = List::new(text, verbatim).unwrap();
    let names = std::iter::from_fn(|| list.next_name().transpose());
    names.collect::<Result<_, _>>().map_err(|error| error.to_string())
}

#[test]
fn a_list_gives_the_same_names_however_it_was_saved() {
    let utf16 = "\u{feff}/a b/é\r\nd.t\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        "/a b/é\nd.t",
        "\u{feff}/a b/é\r\n\r\n\u{feff}d.t\r\n",
        "/a b/é\rd.t\r",
        "# tonight\n  /a b/é\t\n,,\n\u{a0}d.t \n \n",
        "\"$path\"\n\"/a b/é\"\n\"\"\n'd.t'\n",
    ];
    for text in texts.map(Vec::from).into_iter().chain([utf16, gzip(texts[0].as_bytes())]) {
        assert_eq!(names(&text, false).unwrap(), ["/a b/é", "d.t"], "{text:?}");
    }
    assert_eq!(names(b"\"/a /\"\"b\"\", \"\n", false).unwrap(), ["/a /\"b\", "]);
    assert_eq!(names(b"/a /b, \n", true).unwrap(), ["/a /b, "]);
}

#[test]
fn a_line_that_may_be_more_than_a_name_is_refused() {
    let listed = b"drwxr-xr-x   - ann hive   0 2024-01-01 10:00 /t";
    let long = [b'/'; 70_000];
    for line in [&b"/a /b"[..], b"/a,/b", b"/a;", b"/a\t12", b"/a\0/b", b"/caf\xe9", listed, &long]
    {
        let refusal = names(&[b"/good\n", line].concat(), false).unwrap_err();
        assert!(refusal.starts_with("line 2: "), "{refusal}");
    }
}
