//! Keeps the targets building, and their own checks true, between runs of the fuzzer.

use std::fs;
use std::process::Command;

#[test]
fn every_target_takes_seeded_noise() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let inputs: Vec<_> = (0..40).map(|bytes| directory.path().join(bytes.to_string())).collect();
    for (number, input) in inputs.iter().enumerate() {
        fs::write(input, (0..5 * number).map(|_| random.u8(..)).collect::<Vec<_>>()).unwrap();
    }
    for target in [
        env!("CARGO_BIN_EXE_allocator"),
        env!("CARGO_BIN_EXE_decoders"),
        env!("CARGO_BIN_EXE_edits"),
        env!("CARGO_BIN_EXE_frames"),
        env!("CARGO_BIN_EXE_namenode"),
        env!("CARGO_BIN_EXE_policy"),
        env!("CARGO_BIN_EXE_recovery"),
    ] {
        let output = Command::new(target).args(&inputs).current_dir(&directory).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{target}: {log}");
        assert_eq!(log.matches("Executed ").count(), inputs.len(), "{target}: {log}");
    }
}
