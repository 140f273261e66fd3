//! Each directory is read by Hadoop's own class too.

use std::fs;

use ringcache_testkit::{Outcome, command};

use super::Settings;

const KEYS: [&str; 5] = ["a", "b", "fs.defaultFS", "dfs.nameservices", "dfs.client.socket-timeout"];

fn set(key: &str, value: &str) -> String {
    format!("<property><name>{key}</name><value>{value}</value></property>")
}

fn conf(body: &str) -> String {
    format!(r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{body}</configuration>"#)
}

/// For `core-site.xml`. The `hdfs-site.xml` that follows it sets `b`.
fn bodies() -> Vec<String> {
    let values = [
        "nn1,<!-- nn3, -->nn2",
        "<!-- was simple -->kerberos",
        "x<![CDATA[<&]]>&amp;&#233;<?skip this?>y",
        "\r\n  nn1\r\n  nn2 , nn3\r\n",
        "",
        " ",
        "${b}${c}${b}",
        "${${d}}",
        "${unset}${b}",
        "${ b}${}$b${b}${b",
        "x${a}",
        "${fs.default.name}",
        "${env.CARGO_PKG_NAME} ${env.NO_SUCH_NAME:-hdfs://a-b} ${env.NO_SUCH_NAME-${b}}",
        "${env.CARGO_PKG_NAME:-no}${env.CARGO_PKG_AUTHORS:-empty}${env.CARGO_PKG_AUTHORS-no}",
        "${env.NO_SUCH_NAME}",
    ];
    let around = [set("a", "first"), set("c", " c "), set("d", "b"), set("fs.defaultFS", "f")];
    let values = values.map(|value| around.concat() + &set("a", value));
    let include =
        |href: &str, inner: &str| format!("<xi:include href='{href}'>{inner}</xi:include>");
    let fallback = format!("<xi:fallback>{}</xi:fallback>", set("a", "fallback"));
    let others = [
        "<property><name>b</name><value>kept</value><final>true</final></property>".into(),
        "<property><name>b</name><value>lost</value><final> true </final></property>".into(),
        "<property><name>b</name><value/><final>true</final></property>".into(),
        "<property name='b' value='kept' final='true'/><property name='a' value=''/>".into(),
        "<property name='b'><value>1</value><name> a\n</name><value>2</value></property>".into(),
        "<property><value>nameless</value></property><property><name>a</name></property>".into(),
        format!("<!-- {} --><group>{}</group>", set("a", "no"), conf(&set("a", "nested"))),
        set("fs.defaultFS", "new") + &set("fs.default.name", "old"),
        set("dfs.federation.nameservices", "x,y") + &set("dfs.socket.timeout", "5"),
        include("sub/one.xml", &fallback),
        include("sub/one.xml", "") + &set("a", "later"),
        include("sub/two.xml", ""),
        include("file://DIR/sub/one.xml", ""),
        include("DIR/sub/one.xml", ""),
        include("absent.xml", &fallback),
        include("absent.xml", ""),
        "<property>".into(),
    ];
    values.into_iter().chain(others).collect()
}

fn encoded() -> Vec<Vec<u8>> {
    let text =
        |encoding| format!("<?xml version='1.0' encoding='{encoding}'?>{}", conf(&set("a", "é")));
    let entity = format!("<!DOCTYPE configuration [<!ENTITY e 'x'>]>{}", conf(&set("a", "&e;y")));
    vec![
        text("ISO-8859-1").chars().map(|letter| letter as u8).collect(),
        format!("\u{feff}{}", text("UTF-8")).into(),
        format!("\u{feff}{}", text("UTF-16")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        entity.into(),
    ]
}

#[test]
fn every_value_is_the_one_that_hadoop_gives() {
    let root = tempfile::tempdir().unwrap();
    let directory = |number: usize| root.path().join(number.to_string());
    let located = |(number, body): (_, String)| {
        conf(&body.replace("DIR", directory(number).to_str().unwrap())).into_bytes()
    };
    let files: Vec<_> = bodies().into_iter().enumerate().map(located).chain(encoded()).collect();
    for (number, file) in files.iter().enumerate() {
        let write = |name, text: &[u8]| fs::write(directory(number).join(name), text).unwrap();
        fs::create_dir_all(directory(number).join("sub")).unwrap();
        write("core-site.xml", file);
        write("hdfs-site.xml", conf(&set("b", "B")).as_bytes());
        write("sub/one.xml", conf(&set("a", "included")).as_bytes());
        write("sub/two.xml", conf("<xi:include href='sub/one.xml'/>").as_bytes());
    }

    let mut hadoop = command(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/hdfs"));
    hadoop.args(["settings", &KEYS.join(",")]).args((0..files.len()).map(directory));
    let printed = Outcome::of(&mut hadoop).text();
    assert_eq!(printed.lines().count(), files.len());
    for (number, expected) in printed.lines().enumerate() {
        let ours = Settings::load(Some(&directory(number))).map_or("refused".into(), |settings| {
            let list = |key| settings.list(key).collect::<Vec<_>>().join(", ");
            let show = |key| format!("{}[{}]", settings.get(key).unwrap_or("null"), list(key));
            KEYS.map(show).concat().replace('\n', "\\n")
        });
        assert_eq!(ours, expected, "{}", String::from_utf8_lossy(&files[number]));
    }
}
