//! Who may connect, as whom, and what each is shown.

mod files;
mod grants;
mod identities;
mod interfaces;
mod local;
mod presigned;
mod revocation;
mod tls;

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use ringcache_client::{Client, Options};
use ringcache_testkit::{Outcome, Serve, Server, command};
use serde_json::Value;

use crate::site::{Site, ringcache};

impl Site {
    fn named(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// Adds a token to the site's credentials, and returns the file that holds it.
    fn token(&self, user: &str, flags: &[&str]) -> String {
        let (credentials, file) = (self.named("credentials"), self.named(&format!("{user}.token")));
        let made = ringcache(&[&["token", user, "--credentials", &credentials], flags].concat());
        fs::write(&file, made.bytes()).unwrap();
        file
    }

    fn guarded(&self, serve: Serve) -> Serve {
        serve.set("--credentials", self.named("credentials"))
    }

    fn edit_credentials(&self, edit: impl FnOnce(String) -> String) {
        let path = self.path("credentials");
        fs::write(&path, edit(fs::read_to_string(&path).unwrap())).unwrap();
    }

    /// Makes an authority, `NAME.ca`, and from it `NAME.crt` and `NAME.key` for 127.0.0.1.
    fn certify(&self, name: &str) -> String {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        for rest in [
            format!("-subj /CN={name} -keyout {name}.ca-key -out {name}.ca"),
            format!(
                "-subj /CN=node -keyout {name}.key -out {name}.crt -CA {name}.ca -CAkey {name}.ca-key \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            ),
        ] {
            let words = request.split(' ').chain(rest.split(' '));
            Outcome::of(Command::new("openssl").args(words).current_dir(self.path(""))).bytes();
        }
        self.named(&format!("{name}.ca"))
    }

    fn encrypted(&self, serve: Serve, name: &str) -> Serve {
        serve
            .set("--tls-cert", self.named(&format!("{name}.crt")))
            .set("--tls-key", self.named(&format!("{name}.key")))
    }
}

fn run_with(server: &Server, token_file: &str, args: &[&str]) -> Outcome {
    Outcome::of(server.command(args).env("RINGCACHE_TOKEN_FILE", token_file))
}

fn token_in(file: &str) -> String {
    fs::read_to_string(file).unwrap().trim().into()
}

async fn connect(server: &Server, token_file: &str) -> Client {
    let mut options = Options::default();
    options.credentials.token_file = Some(token_file.into());
    options.user = options.credentials.user().unwrap();
    Client::connect_with(server.address.parse().unwrap(), options).await.unwrap()
}

/// The reply, with its head.
fn curl(url: &str, flags: &[&str]) -> String {
    Outcome::of(command("curl").args(["-sSi", "--noproxy", "*", url]).args(flags)).text()
}

fn silent_connection(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    socket
}

fn audit_lines(path: &str) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
