//! Prefixes, on an origin that checks nobody.

use std::os::unix::fs::symlink;

use futures::TryStreamExt;
use ringcache_client::Code;
use ringcache_testkit::wait_for;

use super::{connect, run_with};
use crate::site::Site;

#[tokio::test]
async fn a_user_sees_the_granted_trees_and_the_way_to_them_and_nothing_else() {
    let site = Site::new();
    for path in ["/w/ads/f", "/w/ads2/f", "/w/hr/f", "/w/notes", "/open/f", "/top"] {
        site.file(path, 10);
    }
    symlink("../hr", site.local("/w/ads/near")).unwrap();
    symlink(site.local("/w/hr/f"), site.local("/w/ads/far")).unwrap();
    let owner = site.token("owner", &["--read", "/"]);
    let alice = site.token("alice", &["--read=/w/ads/", "--read=/gone/x"]);
    let open = format!("file://{}", site.local("/open").display());
    site.edit_credentials(|text| format!("{text}\n[[grant]]\nuser = \"*\"\nread = {open:?}\n"));
    let server = site.guarded(site.serve()).start();
    run_with(&server, &owner, &["warm", "/"]).text();

    let client = connect(&server, &alice).await;
    for (path, expected) in [("/", &["open", "w"][..]), ("/w", &["ads"]), ("/w/ads", &["f"])] {
        let names: Vec<_> = client.list(path).map_ok(|it| it.name).try_collect().await.unwrap();
        assert_eq!(names, expected);
        assert!(client.stat(path).await.unwrap().is_directory);
    }
    for path in ["/w/ads/f", "//w/./ads/f", "/open/f"] {
        assert_eq!(client.open(path).await.unwrap().length(), 10);
    }
    let by_uri = format!("file://{}", site.local("/w/hr/f").display());
    let denied = ["/w/hr/f", "/w/hr/none", "/w/hr", "/w/ads2/f", "/w/notes", "/top", &by_uri];
    let indirect = ["/w/ads/../hr/f", "/w/ads/near/f", "/w/ads/near", "/w/ads/far"];
    for (paths, code) in [(&denied[..], Code::PermissionDenied), (&indirect, Code::InvalidPath)] {
        for path in paths {
            let errors = [
                client.open(path).await.err(),
                client.stat(path).await.err(),
                client.list(path).try_next().await.err(),
            ];
            assert_eq!(errors.map(|error| error?.code()), [Some(code); 3], "{path}");
        }
    }

    site.edit_credentials(|text| text.replace("/w/ads/", "/w/hr"));
    let status = |path| run_with(&server, &alice, &["cat", path]).code;
    wait_for("the grant to move", || status("/w/hr/f").filter(|code| *code == 0));
    assert_eq!(client.open("/w/ads/f").await.unwrap_err().code(), Some(Code::PermissionDenied));
}
