//! What `ls`, `stat` and `status` print.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::site::Site;

#[test]
fn ls_shows_directories_of_any_size_and_single_files() {
    let site = Site::new();
    let names: Vec<_> = (0..2100).map(|number| format!("part-{number:04}")).collect();
    names.iter().for_each(|name| site.write(&format!("/many/{name}"), b""));
    fs::create_dir(site.local("/none")).unwrap();
    let server = site.serve().start();

    let listing = server.run(&["ls", "/many/", "--json"]).json();
    assert!(listing.as_array().unwrap().iter().map(|entry| &entry["name"]).eq(&names));
    assert_eq!(server.run(&["ls", "/none", "--json"]).json(), json!([]));
    assert_eq!(server.run(&["ls", "/many/part-0007", "--json"]).json(), json!([listing[7]]));
    let top = server.run(&["ls", "/"]).text();
    let kinds_and_names = top.lines().map(|line| (&line[..1], line.rsplit(' ').next().unwrap()));
    assert_eq!(kinds_and_names.collect::<Vec<_>>(), [("d", "many"), ("d", "none")]);
}

#[test]
fn names_cannot_drive_the_terminal() {
    let site = Site::new();
    let name = "a\x1b[2J\nb\u{202e}é";
    site.write(name, b"x");
    let server = site.serve().start();
    let (path, shown) = (format!("/{name}"), r"a\u{1b}[2J\nb\u{202e}é");
    assert!(server.run(&["ls", "/"]).text().ends_with(&format!(" {shown}\n")));
    assert!(server.run(&["stat", &path]).text().contains(shown));
    let missing = server.run(&["cat", &format!("{path}-missing")]);
    assert!(missing.code == Some(1) && !missing.stderr.contains(['\x1b', '\u{202e}']));
    assert_eq!(server.run(&["ls", "/", "--json"]).json()[0]["name"], name);
}

#[test]
fn stat_and_status_describe_a_file_and_the_node() {
    let site = Site::new();
    site.file("/d/f", 12_345);
    fs::set_permissions(site.local("/d/f"), fs::Permissions::from_mode(0o640)).unwrap();
    let server = site.serve().set("--node-id", "node-7").start();
    let file = server.run(&["stat", "/d/f", "--json"]).json();
    assert_eq!(
        json!([file["length"], file["mode"], file["cacheable"]]),
        json!([12_345, "0640", true])
    );
    assert!(server.run(&["stat", "/d/f"]).text().contains("-rw-r-----"));
    let directory = server.run(&["stat", "/d", "--json"]).json();
    assert_eq!(json!([directory["is_directory"], directory["version"]]), json!([true, null]));

    server.warm("/d");
    assert_eq!(server.status()["origin_bytes"], 12_345);
    let text = server.run(&["status"]).text();
    assert!(text.contains("node-7") && text.contains("pages: 1,"), "{text}");
}
