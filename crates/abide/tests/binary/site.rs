//! A web server on loopback that answers as a test says, or drops the connection.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Debug)]
pub struct Visit {
    /// Such as `GET /a`.
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    /// How many came before it.
    pub number: usize,
}

pub enum Answer {
    /// A status, header lines that each end in CRLF, and a body.
    With(u16, String, String),
    Drop,
    Never,
}

pub fn plain(body: &str) -> Answer {
    Answer::With(200, String::new(), body.into())
}

pub struct Site {
    /// `127.0.0.1:PORT`.
    pub host: String,
    visits: Arc<Mutex<Vec<Visit>>>,
}

impl Site {
    pub fn start(answer: impl Fn(&Visit) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { host: listener.local_addr().unwrap().to_string(), visits: Arc::default() };
        let (visits, answer) = (site.visits.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (visits, answer) = (visits.clone(), answer.clone());
                std::thread::spawn(move || serve(&stream, &visits, &*answer));
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().clone()
    }
}

fn serve(mut stream: &TcpStream, visits: &Mutex<Vec<Visit>>, answer: &dyn Fn(&Visit) -> Answer) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = head.next()?.rsplit_once(' ')?.0.to_owned();
    let headers: HashMap<_, _> = head
        .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned())))
        .collect();
    let mut body = String::new();
    let size_bytes = headers.get("content-length").map_or(0, |size| size.parse().unwrap());
    reader.by_ref().take(size_bytes).read_to_string(&mut body).ok()?;
    let mut visits = visits.lock();
    let visit = Visit { line, headers, body, number: visits.len() };
    visits.push(visit.clone());
    drop(visits);
    match answer(&visit) {
        Answer::With(status, headers, body) => {
            write!(stream, "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()).ok()
        }
        Answer::Drop => None,
        Answer::Never => reader.read_to_end(&mut Vec::new()).ok().map(drop),
    }
}

/// A port that refuses connections for as long as the socket is kept.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let host = socket.local_addr().unwrap().to_string();
    (socket, host)
}
