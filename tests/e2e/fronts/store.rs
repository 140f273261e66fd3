//! Just enough of S3 to hold what MinIO refuses: stray keys, set times and huge objects.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use ringcache_testkit::Serve;

/// Zeros, but for its last byte.
pub struct Object {
    pub length: u64,
    pub last_byte: u8,
    pub seconds: i64,
}

/// Makes a bucket of these objects the server's origin.
pub fn serve_store(serve: Serve, objects: BTreeMap<String, Object>) -> Serve {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = socket.write_all(&answer(&objects, &head));
        }
    });
    let serve = serve.set("--origin", "s3://store").env("AWS_ENDPOINT_URL", endpoint);
    serve.env("AWS_SKIP_SIGNATURE", "true").env("AWS_REGION", "us-east-1")
}

fn answer(objects: &BTreeMap<String, Object>, head: &[String]) -> Vec<u8> {
    let reply = |status: &str, length: u64, body: &[u8]| {
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close");
        [head.as_bytes(), b"\r\n\r\n", body].concat()
    };
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    if let Some((_, query)) = target.split_once('?') {
        let page = list(objects, &form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        return reply("200 OK", page.len() as u64, page.as_bytes());
    }
    let Some(object) = objects.get(&decode(target.trim_start_matches("/store/"))) else {
        return reply("404 Not Found", 0, b"");
    };
    let about = format!("ETag: \"e\"\r\nLast-Modified: {}", date(object).to_rfc2822());
    let Some(range) = head.iter().find_map(|line| line.strip_prefix("range: bytes=")) else {
        return reply(&format!("200 OK\r\n{about}"), object.length, b"");
    };
    let (first, last) = range.split_once('-').unwrap();
    let bytes = first.parse::<u64>().unwrap()..=last.parse().unwrap();
    let byte = |at| if at + 1 == object.length { object.last_byte } else { 0 };
    let body: Vec<_> = bytes.map(byte).collect();
    let status =
        format!("206 Partial\r\n{about}\r\nContent-Range: bytes {range}/{}", object.length);
    reply(&status, body.len() as u64, &body)
}

fn list(objects: &BTreeMap<String, Object>, asked: &HashMap<String, String>) -> String {
    let prefix = asked.get("prefix").cloned().unwrap_or_default();
    let after = asked.get("continuation-token").or(asked.get("start-after"));
    let mut rows = BTreeMap::new();
    for (key, object) in objects.iter().filter(|(key, _)| key.starts_with(&prefix)) {
        match key[prefix.len()..].find('/').map(|at| &key[..=prefix.len() + at]) {
            Some(folder) => rows.insert(folder, None),
            None => rows.insert(key, Some(object)),
        };
    }
    let mut rest =
        rows.into_iter().filter(|(key, _)| after.is_none_or(|after| *key > after.as_str()));
    let most = asked.get("max-keys").map_or(1000, |it| it.parse().unwrap());
    let page: Vec<_> = rest.by_ref().take(most).collect();
    let escape = |key: &str| key.chars().map(|it| format!("&#{};", it as u32)).collect::<String>();
    let mut document = String::from("<ListBucketResult>");
    for (key, object) in page.iter().filter_map(|(key, it)| Some((escape(key), (*it)?))) {
        let (size, time) = (object.length, date(object).to_rfc3339());
        document += &format!("<Contents><Key>{key}</Key><Size>{size}</Size><ETag>\"e\"</ETag>");
        document += &format!("<LastModified>{time}</LastModified></Contents>");
    }
    for (key, _) in page.iter().filter(|(_, object)| object.is_none()) {
        document += &format!("<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>", escape(key));
    }
    if let (Some(_), Some((last, _))) = (rest.next(), page.last()) {
        document += &format!("<NextContinuationToken>{}</NextContinuationToken>", escape(last));
    }
    document + "</ListBucketResult>"
}

fn date(object: &Object) -> chrono::DateTime<chrono::Utc> {
    chrono::DateTime::from_timestamp(object.seconds, 0).unwrap()
}

/// Undoes percent-encoding.
pub fn decode(text: &str) -> String {
    let pair = format!("={text}");
    form_urlencoded::parse(pair.as_bytes()).next().unwrap().1.into()
}
