use futures::TryStreamExt;
use ringcache_client::{Client, Code, Entry, Error, Failure};
use ringcache_protocol::{Handle, Listing, Reply, Request, RequestId};

use crate::peer::{Listener, Scene, VERSION, data_frames, opened};

#[tokio::test]
async fn a_read_cut_off_in_mid_frame_goes_on_with_the_same_version() {
    let Scene { listener, mut peer, file, content, .. } = Scene::new(1000).await;
    let serve = async {
        let (id, read) = peer.read_request().await;
        peer.send(&data_frames(id, &read, &content)[0][..500]).await;
        drop(peer);
        let mut peer = listener.greet().await;
        assert_eq!(peer.grant_open(2, 1000).await.version, Some(VERSION));
        let (id, read) = peer.read_request().await;
        assert_eq!(read.handle, Handle(2));
        peer.answer_read(id, &read, &content).await;
    };
    let (bytes, ()) = tokio::join!(file.read_at(0, 1000), serve);
    assert_eq!(*bytes.unwrap(), content);
}

#[tokio::test]
async fn a_server_that_always_hangs_up_is_given_up_on() {
    let Scene { listener, peer, client, .. } = Scene::new(0).await;
    drop(peer);
    let hang_up = async {
        loop {
            listener.greet().await.request().await;
        }
    };
    let outcome = tokio::select! { outcome = client.stat("/f") => outcome, _ = hang_up => return };
    assert!(matches!(outcome, Err(Error::Disconnected { .. })), "{outcome:?}");
}

#[tokio::test]
async fn an_abandoned_read_does_not_disturb_the_next() {
    let Scene { mut peer, file, content, .. } = Scene::new(1 << 20).await;
    let (abandoned, its_read) = tokio::select! {
        request = peer.read_request() => request,
        _ = file.read_at(0, 1 << 20) => panic!("nothing was sent"),
    };
    let serve = async {
        peer.answer_read(abandoned, &its_read, &content).await;
        let (id, read) = peer.read_request().await;
        peer.answer_read(id, &read, &content).await;
    };
    let (bytes, ()) = tokio::join!(file.read_at(7, 9), serve);
    assert_eq!(*bytes.unwrap(), content[7..16]);
}

#[tokio::test]
async fn dropped_files_and_abandoned_opens_are_closed() {
    let Scene { mut peer, client, file, .. } = Scene::new(0).await;
    drop(file);
    assert_eq!(peer.request().await.1, Request::Close(Handle(1)));
    let (id, _) = tokio::select! {
        request = peer.request() => request,
        _ = client.open("/g") => panic!("nothing was sent"),
    };
    peer.reply(id, opened(2, 0)).await;
    assert_eq!(peer.request().await.1, Request::Close(Handle(2)));
}

#[tokio::test]
async fn a_silent_server_meets_the_deadline() {
    let Scene { peer: _silent, file, .. } = Scene::new(10).await;
    tokio::time::pause();
    assert!(matches!(file.read_at(0, 1).await, Err(Error::TimedOut { .. })));
}

#[tokio::test]
async fn the_first_server_to_answer_is_used_and_refusals_are_reported() {
    let (full, good) = (Listener::new(), Listener::new());
    let refuse = || async {
        let failure = Failure::new(Code::LimitExceeded, "too many connections");
        full.accept().await.reply(RequestId(0), Reply::Failure(failure)).await;
    };
    let bad = format!("{0}.missing,{0}", full.address);
    let error = tokio::join!(Client::connect(&bad), refuse()).0.unwrap_err().to_string();
    assert!(error.contains(".missing: No such file") && error.contains("too many"), "{error}");

    let all = format!("{bad},unix:{}", good.address);
    let (client, (), _peer) = tokio::join!(Client::connect(&all), refuse(), good.greet());
    assert_eq!(client.unwrap().server().node_id, "scripted");
}

#[tokio::test]
async fn a_listing_follows_its_pages_however_large() {
    let Scene { mut peer, client, file: _open, .. } = Scene::new(0).await;
    let entry = |number| Entry {
        // Not ascending: HDFS compares names as signed bytes.
        name: format!("{:0200}", 9999 - number),
        is_directory: false,
        length: number,
        modified_ms: 0,
        mode: 0o644,
        owner: "ann".into(),
        group: "staff".into(),
        file_id: number,
    };
    let all: Vec<_> = (0..2500).map(entry).collect();
    let serve = async {
        let mut after = "";
        for page in all.chunks(1000) {
            let (id, Request::List(list)) = peer.request().await else { panic!("no list") };
            assert_eq!(list.after, after);
            let more = page.len() == 1000;
            peer.reply(
                id,
                Reply::Listing(Listing { entries: page.to_vec(), more, left_out: vec![] }),
            )
            .await;
            after = &page[page.len() - 1].name;
        }
    };
    let (listed, ()) = tokio::join!(client.list("/").try_collect::<Vec<_>>(), serve);
    assert_eq!(listed.unwrap(), all);
}
