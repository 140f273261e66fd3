//! The S3 port and the mount. `tests/clients` has their real clients.

mod entries;
mod mount;
mod s3;
mod store;

use ringcache_testkit::Serve;

fn with_s3(serve: Serve) -> Serve {
    serve.set("--s3", "127.0.0.1:0")
}
