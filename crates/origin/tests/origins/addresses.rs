//! URIs and Hadoop settings. Nothing here is ever contacted.

use std::sync::Arc;

use ringcache_origin::{Error, ErrorKind, Options, Origin, connect};

use crate::assert_fails;

const LAKE: &str = "<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://Lake</value></property>
  <property><name>dfs.ha.namenodes.Lake</name><value>a,b</value></property>
  <property><name>dfs.namenode.rpc-address.Lake.a</name><value>127.0.0.1:1</value></property>
  <property><name>dfs.namenode.rpc-address.Lake.b</name><value>127.0.0.1:2</value></property>
</configuration>";

fn configured(uri: &str, files: &[(&str, &str)]) -> Result<Arc<dyn Origin>, Error> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    connect(uri, &Options { hadoop_conf_dir: Some(directory.path().into()), ..Options::default() })
}

fn located(origin: &Arc<dyn Origin>, uri: &str) -> Option<String> {
    origin.locate(uri).map(|path| path.unwrap().to_string())
}

#[test]
fn an_hdfs_uri_has_one_canonical_form() {
    for (given, canonical) in [
        ("HDFS://NN.Example/A b//", "hdfs://nn.example:8020/A b"),
        ("hdfs://nn:9000/", "hdfs://nn:9000"),
        ("hdfs://[::1]", "hdfs://[::1]:8020"),
        ("hdfs://LAKE/x", "hdfs://lake/x"),
        ("hdfs://lake:8020", "hdfs://lake"),
        ("hdfs:///x", "hdfs://lake/x"),
    ] {
        assert_eq!(configured(given, &[("hdfs-site.xml", LAKE)]).unwrap().uri(), canonical);
    }
}

#[test]
fn a_full_uri_is_located_on_whole_components() {
    let origin = configured("hdfs://lake/data", &[("hdfs-site.xml", LAKE)]).unwrap();
    for (uri, path) in [
        ("hdfs://Lake/data/a%20b?c#d", Some("/a%20b?c#d")),
        ("hdfs://lake/data", Some("/")),
        ("hdfs:/data/a", Some("/a")),
        ("hdfs://localhost:2//data/a/", Some("/a")),
        ("hdfs://localhost:3/data/a", None),
        ("hdfs://lake/database", None),
        ("hdfs://lake", None),
        ("hdfs://pond/data/a", None),
        ("hdfs://lake:x/data/a", None),
        ("file:///data/a", None),
        ("/data/a", None),
    ] {
        assert_eq!(located(&origin, uri).as_deref(), path, "{uri}");
    }
    assert_fails(origin.locate("hdfs://lake/data/../x").unwrap(), ErrorKind::InvalidPath, "..");
}

#[test]
fn a_directory_is_located_by_its_real_name_or_the_given_one() {
    let temporary = tempfile::tempdir().unwrap();
    let base = temporary.path().canonicalize().unwrap().display().to_string();
    std::fs::create_dir(format!("{base}/real")).unwrap();
    std::os::unix::fs::symlink("real", format!("{base}/link")).unwrap();
    let origin = configured(&format!("file://{base}/link/"), &[]).unwrap();
    assert_eq!(origin.uri(), format!("file://{base}/real"));
    assert_eq!(located(&origin, &format!("file://{base}/real/a")).unwrap(), "/a");
    assert_eq!(located(&origin, &format!("file:{base}/link/a")).unwrap(), "/a");
    assert_eq!(located(&origin, &format!("file://{base}/really")), None);
}

#[test]
fn a_bad_origin_is_refused_with_its_cause() {
    for (uri, cause) in [
        ("ftp://host/a", "ftp:// is not supported"),
        ("file://data/a", "three slashes"),
        ("/no/such/directory", "No such file"),
        ("/dev/null", "not a directory"),
        ("hdfs://nn:port", "HOST:PORT"),
        ("hdfs://user@nn", "HOST:PORT"),
        ("hdfs:///a", "fs.defaultFS"),
        ("hdfs://nn/a/..", ".."),
    ] {
        assert_fails(configured(uri, &[]), ErrorKind::Misconfigured, cause);
    }
}

#[test]
fn settings_are_read_as_operators_write_them() {
    let spaced = LAKE.replace("a,b", "\n a ,\n b,\n").replace("<name>", "<name> ");
    let included = r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
        <property name="host" value="127.0.0.1"/>
        <xi:include href="lake.xml"/>
        <xi:include href="absent.xml"><xi:fallback/></xi:include></configuration>"#;
    for text in [&format!("\u{feff}{}", LAKE.replace('\n', "\r\n")), &spaced, included] {
        let files = [("hdfs-site.xml", text), ("lake.xml", &LAKE.replace("127.0.0.1", "${host}"))];
        let origin = configured("hdfs://lake", &files).unwrap();
        assert_eq!(located(&origin, "hdfs://127.0.0.1:2/a").as_deref(), Some("/a"), "{text}");
    }
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    let method = r#"<property name="hadoop.security.authentication" value="ldap"/>"#;
    let level = r#"<configuration><property name="hadoop.rpc.protection" value="secret"/>
        <property name="hadoop.security.authentication" value="KERBEROS"/></configuration>"#;
    for (text, cause) in [
        (&LAKE[..60], "hdfs-site.xml"),
        (&LAKE.replace("a,b", "a,c"), "dfs.namenode.rpc-address.Lake.c is not set"),
        (r#"<include href="hdfs-site.xml"/>"#, "includes nest"),
        (method, "must be simple or kerberos"),
        (level, "hadoop.rpc.protection is \"secret\""),
    ] {
        let origin = configured("hdfs://lake", &[("hdfs-site.xml", text)]);
        assert_fails(origin, ErrorKind::Misconfigured, cause);
    }
}
