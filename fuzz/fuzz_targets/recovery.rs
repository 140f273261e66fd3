//! Damages a full volume, then verifies, mounts, reads, purges and refills it.
#![no_main]

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ringcache_engine::format::Purges;
use ringcache_engine::io::{Backend, Request, Transfer};
use ringcache_engine::{
    BLOCK_BYTES, BootParams, Config, Core, Device, Error, File, FileId, Keep, Lookup, Prefix,
    Store, Verification,
};
use tokio::runtime::{Builder, LocalOptions};

const PAGE_BYTES: usize = 8 << 10;
const VOLUME_BYTES: usize = 400 << 10;
const FILES: Range<u8> = 0..10;
const PAGES: Range<u32> = 0..2;

struct Disk(RefCell<Vec<u8>>);

impl Backend for Disk {
    fn submit(&self, mut request: Request) {
        let bytes = request.transfer.bytes();
        let mut image = self.0.borrow_mut();
        let mut target = &mut image[request.offset as usize..][..bytes];
        match &mut request.transfer {
            Transfer::Read(buffer) => buffer.copy_from_slice(target),
            Transfer::Write(parts) => {
                parts.iter().for_each(|it| io::Write::write_all(&mut target, it.bytes()).unwrap());
            }
            Transfer::Sync => {}
        }
        request.finish(Ok(bytes));
    }
}

/// Returns the volume as `work` left it.
fn boot(image: Vec<u8>, work: impl AsyncFnOnce(&Core)) -> Vec<u8> {
    let disk = Rc::new(Disk(image.into()));
    let mut config = Config::new(Vec::new());
    (config.page_bytes, config.memory_bytes, config.memory_tier) = (PAGE_BYTES, 8 << 20, false);
    let device = Device {
        file: Default::default(),
        name: "fuzzed".into(),
        bytes: VOLUME_BYTES as u64,
        direct_io: true,
        blank: false,
        holes: Vec::new(),
    };
    let mut builder = Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build_local(LocalOptions::default());
    runtime.unwrap().block_on(async {
        let boot = BootParams { unix_time: Duration::from_secs(1 << 30), seed: 1 };
        let core = match Store::mount(&config, vec![device], &*disk, boot).await {
            Ok(store) => Core::start(Arc::new(store), disk.clone(), 0, 1),
            Err(error) => return assert!(matches!(error, Error::NewerFormat { .. }), "{error}"),
        };
        tokio::time::timeout(Duration::from_secs(60), work(&core)).await.expect("a hang");
    });
    disk.0.take()
}

fn open(core: &Core, number: u8) -> File {
    let path = format!("/{}/{}/{number}", number % 3, "long".repeat(usize::from(number) * 50));
    core.store().open(FileId([number; 16]), &path)
}

fn content(number: u8, page: u32) -> Vec<u8> {
    vec![1 + 2 * number + page as u8; if page == 0 { 100 } else { PAGE_BYTES }]
}

async fn put(core: &Core, number: u8, page: u32) {
    let (store, bytes) = (core.store(), content(number, page));
    let mut room = store.reserve(&open(core, number), page, bytes.len(), Keep::Disk).await;
    room.copy_from_slice(&bytes);
    store.insert(room);
}

struct Original {
    image: Vec<u8>,
    /// Where its superblocks, tables, headers and summaries start.
    structures: Vec<usize>,
}

static ORIGINAL: LazyLock<Original> = LazyLock::new(|| {
    let image = boot(vec![0; VOLUME_BYTES], async |core| {
        assert!(core.purge(Prefix::new("/earlier")).await.durable);
        for (number, page) in FILES.flat_map(|number| PAGES.map(move |page| (number, page))) {
            put(core, number, page).await;
        }
        core.store().flush().await;
    });
    let blocks = (0..VOLUME_BYTES).step_by(BLOCK_BYTES);
    let structures = blocks.filter(|&at| image[at..].starts_with(b"RINGC")).collect();
    Original { image, structures }
});

/// True if a header was forged, which no checksum can expose.
fn damage(image: &mut [u8], [kind, target, low, high, value]: [u8; 5]) -> bool {
    let structure = |number: u8| ORIGINAL.structures[number as usize % ORIGINAL.structures.len()];
    let block = usize::from(target) * BLOCK_BYTES % VOLUME_BYTES;
    let within = usize::from(u16::from_le_bytes([low, high])) % BLOCK_BYTES;
    match kind % 8 {
        0 => image[block + within] = value,
        1 => image[block..][..BLOCK_BYTES].fill(value),
        2 => image.copy_within(structure(value)..structure(value) + BLOCK_BYTES, block),
        _ => {
            let at = structure(target);
            let magic = &ORIGINAL.image[at..at + 8];
            let bytes = if magic == b"RINGCPRG" { Purges::BYTES } else { BLOCK_BYTES };
            let sealed = &mut image[at..at + bytes];
            // Records come last, behind long folder names.
            let end = ORIGINAL.image[at..at + BLOCK_BYTES].iter().rposition(|&byte| byte != 0);
            let from_end = (end.unwrap() + 8).saturating_sub(usize::from(low));
            sealed[if kind % 8 < 6 { from_end } else { within }] = value;
            let crc = crc32fast::hash(&sealed[12..]);
            sealed[8..12].copy_from_slice(&crc.to_le_bytes());
            return sealed.starts_with(b"RINGCENT");
        }
    }
    false
}

fn verify(image: &[u8]) -> Result<Verification, Error> {
    Verification::of("fuzzed", image.len() as u64, &|buffer, offset| {
        let found = image.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        found.map(|bytes| buffer.copy_from_slice(bytes)).ok_or(io::ErrorKind::UnexpectedEof.into())
    })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut image = ORIGINAL.image.clone();
    let steps = input.as_chunks().0.iter().take(64);
    let forged = steps.fold(false, |forged, &step| forged | damage(&mut image, step));
    let _ = verify(&image);
    let mut emptied = false;
    let image = boot(image, async |core| {
        let (store, share) = (core.store(), core.store().user_share());
        for (number, page) in FILES.flat_map(|number| PAGES.map(move |page| (number, page))) {
            match core.read(&share, &open(core, number), page, 0..PAGE_BYTES).await {
                Lookup::Hit(bytes, _) => assert!(forged || *bytes == content(number, page)),
                Lookup::Miss(_) => put(core, number, page).await,
            }
        }
        put(core, FILES.end, 0).await;
        store.flush().await;
        assert!(store.on_disk(open(core, FILES.end).key(0)), "the volume no longer caches");
        assert!(core.purge(Prefix::new("")).await.durable);
        assert_eq!((store.stats().disks[0].pages, store.folders_on_disk().len()), (0, 0));
        emptied = true;
    });
    if emptied && let Ok(verification) = verify(&image) {
        assert_eq!(verification.pages, 0, "purged pages are still listed");
    }
});
