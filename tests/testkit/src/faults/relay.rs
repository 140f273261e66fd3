use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

/// A link to a service on loopback that a test can cut, leaving the service to other tests.
pub struct Relay {
    pub address: SocketAddr,
    /// `None` while it is cut.
    clients: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    pub fn to(service: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("the port");
        let clients = Arc::new(Mutex::new(Some(Vec::new())));
        let (service, relay) = (service.to_owned(), Arc::downgrade(&clients));
        spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(clients) = relay.upgrade() else { return };
                if let Some(clients) = &mut *clients.lock().expect("the relay") {
                    let service = TcpStream::connect(&service).expect("the service");
                    forward(&client, &service);
                    forward(&service, &client);
                    clients.push(client);
                }
            }
        });
        Self { address, clients }
    }

    /// Ends every connection, and each new one at once.
    pub fn cut(&self) {
        for client in self.clients.lock().expect("the relay").take().unwrap_or_default() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn mend(&self) {
        self.clients.lock().expect("the relay").get_or_insert_default();
    }
}

fn forward(from: &TcpStream, to: &TcpStream) {
    let [mut from, mut to] = [from, to].map(|socket| socket.try_clone().expect("a descriptor"));
    spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Both)
    });
}
