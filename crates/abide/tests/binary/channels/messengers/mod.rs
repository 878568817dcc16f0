//! Telegram, Slack and WhatsApp. Each stand-in refuses what its service documents that it refuses.

mod slack;
mod telegram;
mod whatsapp;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use parking_lot::Mutex;
pub use telegram::Telegram;

use super::*;

/// What differs between the services.
pub trait Api: Default + Send + 'static {
    /// The least time for which abide must keep to the rate limit's answer.
    const WAIT: Duration;

    /// Exports the secrets, and returns the channel's settings.
    fn settings(rig: &mut Rig) -> Value;

    /// Answers a request from abide.
    fn answer(&mut self, chat: &mut Posts, path: &str, headers: &HeaderMap, body: Value) -> Response;

    /// What the service tells abide when the person writes. No two have the same number.
    fn message(number: usize, text: &str) -> Value;

    /// The same for a press of the button with this command, if the post has one.
    fn press(number: usize, post: &Value, command: &str) -> Option<Value>;

    /// For a webhook, returns the request to make.
    fn deliver(&mut self, rig: &Rig, news: &Value) -> Option<reqwest::RequestBuilder>;

    /// What the person sees of a post.
    fn text(post: &Value) -> &str;
}

#[derive(Default)]
pub struct Posts {
    taken: Vec<Value>,
    /// The first post with this text in it meets a rate limit.
    limit_at: Option<&'static str>,
    limited: Option<Instant>,
    /// From the rate limit to the next post.
    waited: Option<Duration>,
}

impl Posts {
    /// False if the post meets the rate limit.
    fn take(&mut self, post: Value) -> bool {
        if self.limit_at.take_if(|text| post.to_string().contains(*text)).is_some() {
            self.limited = Some(Instant::now());
            return false;
        }
        self.waited = self.waited.or(self.limited.map(|at| at.elapsed()));
        self.taken.push(post);
        true
    }
}

#[derive(Default)]
struct State<A> {
    api: A,
    posts: Posts,
    news: Vec<Value>,
}

pub struct Messenger<A> {
    url: String,
    state: Arc<Mutex<State<A>>>,
}

impl<A: Api> Messenger<A> {
    pub fn start() -> Self {
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, state) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<State<A>>>::default());
        let shared = state.clone();
        let answer = move |uri: Uri, headers: HeaderMap, body: String| {
            let State { api, posts, .. } = &mut *shared.lock();
            std::future::ready(api.answer(posts, uri.path(), &headers, serde_json::from_str(&body).unwrap_or_default()))
        };
        RUNTIME.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { url, state }
    }

    fn deliver(&self, rig: &Rig, news: Value) {
        let request = self.state.lock().api.deliver(rig, &news);
        self.state.lock().news.push(news);
        if let Some(request) = request {
            assert_eq!(rig.send(request), (200, json!("")));
        }
    }

    fn next_number(&self) -> usize {
        self.state.lock().news.len() + 1
    }
}

impl<A: Api> StandIn for Messenger<A> {
    fn set_up(&self, rig: &mut Rig) {
        let mut channel = A::settings(rig);
        (channel["api_url"], channel["dir"]) = (json!(self.url), json!(rig.project));
        rig.set("channels.chat", channel);
    }

    fn write(&self, rig: &Rig, text: &str) {
        self.deliver(rig, A::message(self.next_number(), text));
    }

    fn press(&self, rig: &Rig, command: &str) {
        let number = self.next_number();
        let press = self.state.lock().posts.taken.iter().find_map(|post| A::press(number, post, command));
        self.deliver(rig, press.expect("a post has that button"));
    }

    fn posted(&self) -> Vec<String> {
        self.state.lock().posts.taken.iter().map(|post| A::text(post).to_owned()).collect()
    }
}

/// A long answer meets a rate limit between its parts, and after kill -9 its request is delivered again.
fn keeps_limits_and_drops_a_redelivery<A: Api>(who_abide_is: &str) -> Rig {
    let (service, line) = (Messenger::<A>::start(), "😀 <!channel> & **@admin** /stop");
    let lines = Vec::from_iter((0..200).map(|number| format!("L{number}. {line}")));
    service.state.lock().posts.limit_at = Some("L199.");
    let mut rig = serving(&service, [text(&lines.join("\n"))]);
    service.write(&rig, "Do THEREQUEST");
    service.awaits("L199.");
    let posted = service.posted().join("\n");
    let numbers = Vec::from_iter(
        posted.lines().filter_map(|line| line.strip_prefix('L')?.split_once('.')?.0.parse::<usize>().ok()),
    );
    assert_eq!(numbers, Vec::from_iter(0..200), "each line comes once, and in order");
    assert!(service.count("@admin") > 1 && service.state.lock().posts.waited.unwrap() >= A::WAIT);
    has(rig.cli(&["doctor"]).stdout, &format!("It works: {who_abide_is}."));

    rig.restart();
    let first = service.state.lock().news[0].clone();
    service.deliver(&rig, first);
    service.write(&rig, "status");
    service.awaits("is done");
    assert_eq!((rig.model.asked().len(), rig.model.told().matches("THEREQUEST").count()), (1, 1));
    rig
}

fn utf16_len(text: &Value) -> usize {
    text.as_str().unwrap_or_default().encode_utf16().count()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
