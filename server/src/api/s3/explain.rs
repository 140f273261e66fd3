//! Every error says its cause: also one that s3s leaves bare, and one to a HEAD, which has no body.

use hyper::Response;
use hyper::header::CONTENT_LENGTH;
use s3s::Body;

/// Clients limit the size of a response's head.
const MAX_HEADER_BYTES: usize = 1024;

pub(super) fn explain(response: &mut Response<Body>) {
    if response.status().as_u16() < 400 {
        return;
    }
    let document = response.body().bytes().unwrap_or_default();
    let document = String::from_utf8_lossy(&document);
    let Some(code) = text_of("Code", &document) else { return };
    let id = format!("{:016X}", fastrand::u64(..));
    let (mut added, message) = match text_of("Message", &document) {
        Some(message) => (String::new(), message),
        None => (format!("<Message>{}</Message>", cause_of(code)), cause_of(code)),
    };
    added += &format!("<RequestId>{id}</RequestId></Error>");
    *response.body_mut() = document.replace("</Error>", &added).into();
    response.headers_mut().remove(CONTENT_LENGTH);
    let message = unescape(message).chars().map(in_ascii).collect::<String>();
    tracing::debug!("S3 request {id} failed with {code}: {message}");
    let headers =
        [("x-amz-error-code", code), ("x-amz-error-message", &message), ("x-amz-request-id", &id)];
    for (name, text) in headers {
        if let Ok(value) = text[..text.floor_char_boundary(MAX_HEADER_BYTES)].parse() {
            response.headers_mut().insert(name, value);
        }
    }
}

fn cause_of(code: &str) -> &'static str {
    match code {
        "InvalidURI" => "the path is not percent-encoded UTF-8",
        "InvalidBucketName" => "a bucket is a top-level directory, and none can have this name",
        "KeyTooLongError" => "S3 allows a key 1024 bytes: read this file through another interface",
        "SignatureDoesNotMatch" => {
            "the secret is not that of the access key, or the request was changed after it was signed"
        }
        _ => "the request is not one that this read-only S3 port can answer",
    }
}

/// Text in an element has its `<` escaped, so it cannot pass for a tag.
fn text_of<'a>(element: &str, document: &'a str) -> Option<&'a str> {
    Some(document.split_once(&format!("<{element}>"))?.1.split_once('<')?.0)
}

fn unescape(text: &str) -> String {
    let entities =
        [("&quot;", "\""), ("&apos;", "'"), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")];
    entities.iter().fold(text.into(), |text, (entity, letter)| text.replace(entity, letter))
}

fn in_ascii(letter: char) -> String {
    if matches!(letter, ' '..='~') { letter.into() } else { letter.escape_default().collect() }
}
