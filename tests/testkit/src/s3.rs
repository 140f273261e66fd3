//! Requests to a server's S3 port, made and signed by curl.

use crate::{Outcome, Server, command};

#[derive(Clone)]
pub struct S3 {
    pub url: String,
    flags: Vec<String>,
}

pub struct S3Reply {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl S3 {
    /// The server must have been started with `--s3`.
    pub fn of(server: &Server) -> Self {
        Self { url: format!("http://{}", server.s3_address()), flags: Vec::new() }
    }

    /// Adds curl's flags to every request.
    pub fn with(&self, flags: &[&str]) -> Self {
        let flags = self.flags.iter().cloned().chain(flags.iter().map(|it| it.to_string()));
        Self { url: self.url.clone(), flags: flags.collect() }
    }

    /// Takes what `ringcache token --s3` printed. A query must then be sorted and encoded.
    pub fn signed(&self, printed: &str) -> Self {
        let value = |name| printed.lines().find_map(|it| it.strip_prefix(name)).expect("a key");
        let key = [value("AWS_ACCESS_KEY_ID="), value("AWS_SECRET_ACCESS_KEY=")].join(":");
        let payload = "x-amz-content-sha256: UNSIGNED-PAYLOAD";
        self.with(&["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &key, "--header", payload])
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> S3Reply {
        let mut curl = command("curl");
        curl.args(["--disable", "--silent", "--show-error", "--include", "--path-as-is"]);
        curl.args(["--globoff", "--noproxy", "*", "--max-time", "120"]).args(&self.flags);
        let mut head = Outcome::of(curl.arg(format!("{}{path}", self.url))).bytes();
        let end = head.windows(4).position(|it| it == b"\r\n\r\n").expect("an HTTP head");
        let body = head.split_off(end + 4);
        let head = String::from_utf8(head).expect("a head that is text");
        let status = head.split(' ').nth(1).and_then(|it| it.parse().ok()).expect("a status");
        S3Reply { status, head, body }
    }
}

impl S3Reply {
    /// `name` is in lower case.
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let found = self.head.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix(": "));
        found.unwrap_or_else(|| panic!("no {name} in {}", self.head))
    }

    /// The text of each XML element of this name.
    pub fn all(&self, element: &str) -> Vec<String> {
        let text = str::from_utf8(&self.body).expect("a body that is text");
        let document = roxmltree::Document::parse(text).expect("a body that is XML");
        let found = document.descendants().filter(|it| it.tag_name().name() == element);
        found.map(|it| it.text().unwrap_or_default().into()).collect()
    }

    /// Returns the error's message.
    #[track_caller]
    pub fn assert_error(&self, status: u16, code: &str) -> String {
        assert_eq!((self.status, self.all("Code")), (status, vec![code.to_owned()]));
        self.all("Message").concat()
    }
}
