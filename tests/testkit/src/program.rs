//! Runs the `ringcache` binary to its end.

use std::path::Path;
use std::process::{Command, Stdio};

/// A command for `program` that the developer's own settings cannot redirect.
pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    let credentials = ["RINGCACHE_TOKEN_FILE", "RINGCACHE_TLS_CA", "RINGCACHE_ZK_SECRET_FILE"];
    let settings = [
        "RINGCACHE_SERVER",
        "RINGCACHE_SERVER_USER",
        "HADOOP_USER_NAME",
        "HADOOP_CONF_DIR",
        "RUST_LOG",
    ];
    for name in settings.into_iter().chain(credentials) {
        command.env_remove(name);
    }
    for (name, _) in std::env::vars_os() {
        if ["AWS_", "GOOGLE_", "KRB5"].iter().any(|it| name.to_string_lossy().starts_with(it)) {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("the program starts");
        let stderr = String::from_utf8_lossy(&output.stderr).into();
        Self { code: output.status.code(), stdout: output.stdout, stderr }
    }

    /// Standard output, after success.
    #[track_caller]
    pub fn bytes(self) -> Vec<u8> {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.bytes()).expect("the output is text")
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_slice(&self.bytes()).expect("the output is JSON")
    }

    /// Checks the exit status, and that the message has all these words, in any case.
    #[track_caller]
    pub fn assert_fails(&self, code: i32, words: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for word in words {
            let named = self.stderr.to_lowercase().contains(&word.to_lowercase());
            assert!(named, "no {word:?} in: {}", self.stderr);
        }
    }
}
