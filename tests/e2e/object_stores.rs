//! Buckets as origins, against a real MinIO. `gs://` reaches it through GCS's XML interface.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use ringcache_client::{Client, Code};
use ringcache_testkit::{Minio, Serve, Server, random_bytes};

use crate::reading::check_ends_of_files;
use crate::site::{MIB, Site, assert_same};

fn serve_s3(site: &Site, minio: &Minio) -> Serve {
    minio.reach(site.serve()).set("--origin", minio.uri())
}

fn serve_gcs(site: &Site, minio: &Minio) -> Serve {
    site.serve()
        .set("--origin", minio.uri().replace("s3:", "gs:"))
        .env("GOOGLE_BASE_URL", format!("http://{}", minio.address()))
        .env("GOOGLE_BEARER_TOKEN", "unused")
        .env("GOOGLE_SKIP_SIGNATURE", "true")
}

/// With a slash after each directory.
async fn names(server: &Server, path: &str) -> Vec<String> {
    let client = Client::connect(&server.address).await.unwrap();
    let names = client.list(path).map_ok(|it| it.name + if it.is_directory { "/" } else { "" });
    names.try_collect().await.unwrap()
}

#[tokio::test]
async fn the_ends_of_objects_read_the_same_cold_and_warm() {
    let (site, minio) = (Site::new(), Minio::shared());
    let make_file = |path: &str, length| {
        let content = random_bytes(1, length);
        minio.put(path, &content);
        content
    };
    check_ends_of_files(serve_s3(&site, &minio), make_file).await;
}

#[tokio::test]
async fn an_overwritten_object_is_new_to_an_open_and_never_mixed_into_a_handle() {
    for serve in [serve_s3, serve_gcs] {
        let (site, minio) = (Site::new(), Minio::shared());
        let [old, new] = [1, 2].map(|seed| random_bytes(seed, 3 * MIB));
        let server = serve(&site, &minio).start();
        let client = Client::connect(&server.address).await.unwrap();
        minio.put("/f", &old);
        let file = client.open("/f").await.unwrap();
        assert_same(&file.read_at(0, 10).await.unwrap(), &old[..10]);
        let cold_read = async || file.read_at(2 << 20, 10).await.unwrap_err().code();

        minio.put("/f", &new);
        assert_eq!(cold_read().await, Some(Code::FileChanged));
        assert_same(&server.cat("/f"), &new);
        let fetched = server.origin_bytes();
        assert_same(&server.cat("/f"), &new);
        assert_eq!(server.origin_bytes(), fetched);
        minio.put("/f", b"short");
        assert_eq!(cold_read().await, Some(Code::FileChanged));
        minio.delete("/f");
        assert_eq!(cold_read().await, Some(Code::FileChanged));
        server.run(&["cat", "/f"]).assert_fails(1, &["/f", "no such file"]);
    }
}

#[tokio::test]
async fn keys_are_files_and_prefixes_are_directories() {
    let minio = Minio::shared();
    let odd = ["100%25 a+b", "dt=2024-01-01 00%3A00", "q?x#y&z", "é~<*>"];
    odd.iter().for_each(|name| minio.put(&format!("/t/{name}"), name.as_bytes()));
    minio.put("/t/empty/", b"");
    minio.put("/t/é~/deep/f", b"deep");
    for serve in [serve_s3, serve_gcs] {
        let site = Site::new();
        let server = serve(&site, &minio).start();
        assert_eq!(names(&server, "/").await, ["t/"]);
        assert_eq!(names(&server, "/t").await, [odd[0], odd[1], "empty/", odd[2], "é~/", odd[3]]);
        assert_eq!(names(&server, "/t/empty").await, [""; 0]);
        server.warm("/");
        odd.iter().for_each(|it| assert_eq!(server.cat(&format!("/t/{it}")), it.as_bytes()));
        assert_eq!(server.read_bytes("origin"), 0);
        server.run(&["cat", "/t"]).assert_fails(1, &["is a directory"]);
        server.run(&["ls", "/t/emp"]).assert_fails(1, &["no such file"]);
        server.run(&["cat", &format!("/{}", "k".repeat(1024))]).assert_fails(1, &["1024 bytes"]);
    }
    let site = Site::new();
    let server = serve_s3(&site, &minio).start();
    assert_eq!(server.cat(&format!("{}/t/é~/deep/f", minio.uri().replace("s3:", "s3a:"))), b"deep");
}

#[tokio::test]
async fn a_directory_that_the_store_lists_a_page_late_keeps_its_place() {
    let (site, minio) = (Site::new(), Minio::shared());
    // The store has "p/" after every "p-…".
    let mut expected: Vec<_> = (0..1003).map(|number| format!("p-{number:04}")).collect();
    std::thread::scope(|scope| {
        for some in expected.chunks(256) {
            scope.spawn(|| some.iter().for_each(|name| minio.put(&format!("/{name}"), b"")));
        }
    });
    minio.put("/p/f", b"");
    minio.put("/q/f", b"");
    expected.insert(0, "p/".into());
    expected.push("q/".into());
    assert_eq!(names(&serve_s3(&site, &minio).start(), "/").await, expected);
}

#[test]
fn a_wrong_key_bucket_or_endpoint_is_named() {
    let (site, minio) = (Site::new(), Minio::shared());
    let serve = serve_s3(&site, &minio);
    minio.put("/f", b"there");
    let server = serve.clone().env("AWS_SECRET_ACCESS_KEY", "a-wrong-secret").start();
    server.run(&["cat", "/f"]).assert_fails(1, &["/f", "403", "keys"]);
    server.run(&["ls", "/"]).assert_fails(1, &["SignatureDoesNotMatch"]);
    assert!(!server.log().contains("a-wrong-secret"));
    assert!(server.metric("ringcache_bucket_refusals_total") >= 2);
    drop(server);
    let from_files = serve.clone().env("AWS_REGION", "us-east-1\r\n").env("AWS_SESSION_TOKEN", "");
    assert_eq!(from_files.start().cat("/f"), b"there");
    let garbled = serve.clone().env("AWS_ACCESS_KEY_ID", "two\nlines");
    garbled.start().run(&["cat", "/f"]).assert_fails(1, &["stray characters"]);
    let server = serve.clone().set("--origin", "s3://absent").start();
    server.run(&["cat", "/f"]).assert_fails(1, &["s3://absent", "no such bucket"]);
    serve.clone().set("--origin", "s3:///a").refusal().assert_fails(1, &["s3://BUCKET"]);
    serve.env("AWS_ENDPOINT_URL", minio.address()).refusal().assert_fails(1, &["not a URL"]);
}

/// An HTTP server on loopback. It keeps the head of each request.
struct Mock {
    address: String,
    heads: Arc<Mutex<String>>,
}

impl Mock {
    /// `reply` gives a status line's end with any headers, and a body.
    fn start<B: std::fmt::Display>(reply: impl Fn(&str) -> (String, B) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock =
            Self { address: listener.local_addr().unwrap().to_string(), heads: Arc::default() };
        let heads = mock.heads.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let lines = BufReader::new(&socket).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                heads.lock().unwrap().push_str(&head);
                let (status, body) = reply(&head);
                let _ = write!(socket, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}");
            }
        });
        mock
    }
}

#[test]
fn the_metadata_service_is_asked_only_after_an_opt_in() {
    let lent = r#"{"access_token": "lent", "expires_in": 3600, "AccessKeyId": "lent",
        "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}"#;
    for (origin, signature) in [("s3://b", "Credential=lent/"), ("gs://b", "Bearer lent")] {
        let site = Site::new();
        let mock = Mock::start(move |head| match head.split(' ').nth(1).unwrap_or_default() {
            path if path.starts_with("/b") => ("403 Forbidden".into(), ""),
            path if path.ends_with("/role") || path.starts_with("/compute") => {
                ("200 OK".into(), lent)
            }
            _ => ("200 OK".into(), "role"),
        });
        // Every address that the clients could use is the mock's.
        let mut serve = site.serve().env("HOME", site.path("home"));
        for name in ["AWS_METADATA_ENDPOINT", "AWS_ENDPOINT_URL", "GOOGLE_BASE_URL"] {
            serve = serve.env(name, format!("http://{}", mock.address));
        }
        serve = serve.env("GCE_METADATA_HOST", &mock.address).env("GCE_METADATA_IP", &mock.address);

        let words = [origin, "no credentials", "--cloud-metadata"];
        serve.clone().set("--l2", origin).refusal().assert_fails(2, &words);
        let serve = serve.set("--origin", origin);
        serve.refusal().assert_fails(1, &words);
        let anonymous =
            serve.clone().env("AWS_SKIP_SIGNATURE", "true").env("GOOGLE_SKIP_SIGNATURE", "true");
        anonymous.start().run(&["cat", "/f"]).assert_fails(1, &["403"]);
        let heads = std::mem::take(&mut *mock.heads.lock().unwrap());
        assert!(
            heads.starts_with("HEAD /b/f ") && heads.matches("HTTP/1.1").count() == 1,
            "{heads}"
        );

        serve.switch("--cloud-metadata").start().run(&["cat", "/f"]).assert_fails(1, &["403"]);
        assert!(mock.heads.lock().unwrap().contains(signature));
    }
}

#[test]
fn a_body_that_stops_short_is_an_error_and_nothing_of_it_is_kept() {
    let (site, minio) = (Site::new(), Minio::shared());
    let mock = Mock::start(|head| {
        let object = "ETag: \"e\"\r\nContent-Range: bytes 0-9/10";
        match head.starts_with("HEAD") {
            true => (format!("200 OK\r\n{object}\r\nContent-Length: 10"), ""),
            false => (format!("206 Partial\r\n{object}\r\nContent-Length: 4"), "0123"),
        }
    });
    let endpoint = format!("http://{}", mock.address);
    let server = serve_s3(&site, &minio).env("AWS_ENDPOINT_URL", endpoint).start();
    for _again in 0..2 {
        let outcome = server.run(&["cat", "/f"]);
        outcome.assert_fails(1, &["/f", "ended at byte 4"]);
        assert!(outcome.stdout.is_empty());
    }
}

/// MinIO refuses such keys.
#[tokio::test]
async fn a_stray_key_costs_only_itself_and_an_empty_object_hides_no_folder() {
    const ROWS: [&str; 6] = ["raw//", "raw/a", "raw/b\tc", "raw/t", "raw/t/", "raw/z"];
    let mock = Mock::start(|head| {
        let query =
            head.split(' ').nth(1).unwrap_or_default().split_once('?').unwrap_or_default().1;
        let asked: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let prefix = asked.get("prefix").cloned().unwrap_or_default();
        let after = asked.get("continuation-token").or(asked.get("start-after"));
        let mut rest = ROWS
            .iter()
            .filter(|row| row.starts_with(&*prefix) && after.is_none_or(|after| ***row > **after));
        let most = asked.get("max-keys").map_or(1000, |it| it.parse().unwrap());
        let page: Vec<_> = rest.by_ref().take(most).collect();
        let row = |key: &&&str| match key.ends_with('/') {
            true => format!("<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"),
            false => format!(
                "<Contents><Key>{key}</Key><Size>0</Size>\
                 <LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
            ),
        };
        let token = rest.next().map(|_| {
            format!("<NextContinuationToken>{}</NextContinuationToken>", page[page.len() - 1])
        });
        let rows: String = page.iter().map(row).chain(token).collect();
        ("200 OK".into(), format!("<ListBucketResult>{rows}</ListBucketResult>"))
    });
    let site = Site::new();
    let serve = site.serve().set("--origin", "s3://b").env("AWS_ACCESS_KEY_ID", "k");
    let serve = serve.env("AWS_SECRET_ACCESS_KEY", "s").env("AWS_REGION", "us-east-1");
    let server = serve.env("AWS_ENDPOINT_URL", format!("http://{}", mock.address)).start();
    assert_eq!(names(&server, "/raw").await, ["a", "t/", "z"]);
    assert!(server.log().contains("raw//"));
}
