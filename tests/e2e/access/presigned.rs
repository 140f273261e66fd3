//! Opens that the bucket judges by the reader's own credentials, against a real MinIO.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::TcpListener;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::signer::Signer;
use ringcache_protocol::{Code, FEATURE_PRESIGNED, List, Open, PresignedUrl, Request};
use ringcache_testkit::{Minio, Outcome, command, random_bytes};

use super::audit_lines;
use crate::site::{MIB, Site, assert_same};
use crate::wire::{Wire, target};

/// A session that MinIO lets read only under `folder`.
fn session(minio: &Minio, folder: &str) -> AmazonS3Builder {
    let (endpoint, objects) = (format!("http://{}", minio.address()), &minio.uri()[5..]);
    let policy = serde_json::json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow",
        "Action": ["s3:GetObject"], "Resource": [format!("arn:aws:s3:::{objects}{folder}/*")]}]});
    let mut curl = command("curl");
    curl.args(["-qsS", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:sts", &endpoint])
        .args(["--user", "ringcache-test:ringcache-test-secret"])
        .args(["--data", "Action=AssumeRole&Version=2011-06-15"])
        .args(["--data-urlencode", &format!("Policy={policy}")]);
    let reply = Outcome::of(&mut curl).text();
    let value = |name| {
        let (_, rest) = reply.split_once(&format!("<{name}>")).unwrap_or_else(|| panic!("{reply}"));
        rest.split('<').next().unwrap().to_owned()
    };
    AmazonS3Builder::new()
        .with_endpoint(&endpoint)
        .with_allow_http(true)
        .with_bucket_name("tests")
        .with_access_key_id(value("AccessKeyId"))
        .with_secret_access_key(value("SecretAccessKey"))
        .with_token(value("SessionToken"))
}

async fn sign(session: &AmazonS3Builder, minio: &Minio, path: &str) -> String {
    #[allow(deprecated, reason = "the provider that the workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let key = Path::parse(format!("{}{path}", &minio.uri()["s3://tests/".len()..])).unwrap();
    let (store, life) = (session.clone().build().unwrap(), Duration::from_secs(600));
    store.signed_url("GET".parse().unwrap(), &key, life).await.unwrap().into()
}

fn presigned(minio: &Minio, path: &str, url: &str) -> Open {
    let uri = minio.uri().replace("s3:", "s3a:") + path;
    Open { presigned: PresignedUrl(url.into()), ..Open::new(target(&uri), 0) }
}

#[tokio::test]
async fn the_bucket_decides_who_reads_hits_too_and_no_token_is_needed() {
    const PATH: &str = "/hr/dt=1/a+b é%41";
    let (site, minio) = (Site::new(), Minio::shared());
    let [old, new] = [1, 2].map(|seed| random_bytes(seed, MIB + 5));
    for path in [PATH, "/ads/copy"] {
        minio.put(path, &old);
    }
    minio.put("/hr/empty", b"");
    site.token("ops", &["--admin"]);
    let serve = minio.reach(site.guarded(site.serve())).set("--origin", minio.uri());
    let server = serve.set("--audit-log", site.named("audit")).env("RUST_LOG", "trace").start();
    let (hr, ads) = (session(&minio, "/hr"), session(&minio, "/ads"));
    assert_eq!(Wire::connect(&server, 0).err().unwrap().code, Code::Unauthenticated);
    let mut wire = Wire::connect(&server, FEATURE_PRESIGNED).unwrap();
    assert_eq!(wire.features, FEATURE_PRESIGNED);

    let url = sign(&hr, &minio, PATH).await;
    let first = wire.open(presigned(&minio, PATH, &url)).unwrap();
    assert_eq!((first.length, first.etag.len()), (old.len() as u64, 32));
    assert_same(&wire.read(&first, 0, first.length), &old);
    let again = wire.open(presigned(&minio, PATH, &url)).unwrap();
    assert_same(&wire.read(&again, 0, again.length), &old);
    assert_eq!(server.origin_bytes(), first.length);
    let empty = sign(&hr, &minio, "/hr/empty").await;
    assert_eq!(wire.open(presigned(&minio, "/hr/empty", &empty)).unwrap().length, 0);

    // The copy has the same ETag and size, and its reader may not read the original.
    let copy = sign(&ads, &minio, "/ads/copy").await;
    wire.open(presigned(&minio, "/ads/copy", &copy)).unwrap();
    let moved = format!("{}?{}", url.split('?').next().unwrap(), copy.split('?').nth(1).unwrap());
    let wrong_secret = hr.clone().with_secret_access_key("not-the-secret");
    for (url, code) in [
        (sign(&ads, &minio, PATH).await, Code::PermissionDenied),
        (sign(&wrong_secret, &minio, PATH).await, Code::PermissionDenied),
        (moved, Code::PermissionDenied),
        (copy, Code::UnknownOrigin),
        (format!("{url}&versionId=null"), Code::Unsupported),
        (url.split('?').next().unwrap().into(), Code::PermissionDenied),
        (String::new(), Code::PermissionDenied),
    ] {
        let failure = wire.open(presigned(&minio, PATH, &url)).unwrap_err();
        assert!(failure.code == code && !failure.message.contains("X-Amz"), "{failure:?}");
    }
    let list = Request::List(List { target: target("/"), after: String::new() });
    for request in [list, Request::Stat(target(PATH)), Request::Purge(target("/"))] {
        assert_eq!(wire.ask(request).unwrap_err().code, Code::PermissionDenied);
    }

    minio.put(PATH, &new);
    let demanding = Open { version: Some(first.version), ..presigned(&minio, PATH, &url) };
    assert_eq!(wire.open(demanding).unwrap_err().code, Code::FileChanged);
    let changed = wire.open(presigned(&minio, PATH, &url)).unwrap();
    assert_same(&wire.read(&changed, 0, changed.length), &new);

    let audit = ringcache_testkit::wait_for("the audit log", || {
        let lines = audit_lines(&site.named("audit"));
        lines
            .iter()
            .any(|it| it["result"] == "failed" && it["reason"].to_string().contains("changed"))
            .then_some(lines)
    });
    let signature = url.split("X-Amz-Signature=").nth(1).unwrap().split('&').next().unwrap();
    assert!(!server.log().contains(signature) && !format!("{audit:?}").contains(signature));
}

#[tokio::test]
async fn a_request_goes_nowhere_but_to_the_configured_endpoint() {
    let (site, minio) = (Site::new(), Minio::shared());
    let [store, elsewhere] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [own, other] =
        [&store, &elsewhere].map(|it| format!("http://{}", it.local_addr().unwrap()));
    let redirect = format!(
        "HTTP/1.1 307 Moved\r\nLocation: {other}/f\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    );
    std::thread::spawn(move || {
        for mut socket in store.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            // The node's own calls follow redirects.
            let reply = if head.contains("X-Amz-Signature=") {
                &redirect
            } else {
                "HTTP/1.0 404 No\r\n\r\n"
            };
            let _ = socket.write_all(reply.as_bytes());
        }
    });
    let serve = minio.reach(site.serve()).set("--origin", minio.uri());
    let server = serve.env("AWS_ENDPOINT_URL", &own).start();
    let mut wire = Wire::connect(&server, FEATURE_PRESIGNED).unwrap();
    let session = session(&minio, "");
    for (endpoint, code) in [(own, Code::OriginUnavailable), (other, Code::UnknownOrigin)] {
        let url = sign(&session.clone().with_endpoint(endpoint), &minio, "/f").await;
        assert_eq!(wire.open(presigned(&minio, "/f", &url)).unwrap_err().code, code);
    }
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(elsewhere.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
