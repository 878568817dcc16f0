//! Real X servers, a person at one of them, and windows that record the input that they get.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::*;
use x11rb::rust_connection::{DefaultStream, RustConnection};
use x11rb::wrapper::ConnectionExt as _;

use crate::rig::until;

pub const WIDTH: i16 = 400;
pub const HEIGHT: i16 = 300;

/// A program that ends with the test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        // An X server that is killed outright leaves its socket behind.
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = kill_process(Pid::from_child(&self.0), Signal::CONT);
        let _ = self.0.wait();
    }
}

fn command(program: &str, display: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs([("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LC_ALL", "C.UTF-8"), ("DISPLAY", display)]);
    command.stdin(Stdio::null()).stderr(Stdio::null());
    command
}

fn socket(display: &str) -> String {
    format!("/tmp/.X11-unix/X{}", display.trim_start_matches(':'))
}

/// Returns its display's name, once it answers.
fn serve(program: &str, within: &str, screen: &[&str]) -> (String, Process) {
    // Left to choose, it could take the socket of a server in another network namespace. These are above abide's own.
    let mut names = std::iter::repeat_with(|| format!(":{}", fastrand::u16(50_000..59_000)));
    let name = names.find(|name| !Path::new(&socket(name)).exists()).unwrap();
    let mut server = command(program, within);
    server.args([&name, "-nolisten", "tcp", "-noreset", "-displayfd", "1", "-screen"]).args(screen);
    let mut server = Process(server.stdout(Stdio::piped()).spawn().unwrap_or_else(|_| panic!("{program} is missing")));
    let mut said = String::new();
    BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
    assert_eq!(format!(":{}", said.trim()), name, "{program} did not start");
    (name, server)
}

/// Someone at a display. That is a Xephyr, which takes what xdotool does on the Xvfb around it for real devices' input.
pub struct Person {
    /// For `DISPLAY`, or `desktop.display`.
    pub display: String,
    outer: String,
    /// They end in this order.
    processes: Vec<Process>,
}

impl Person {
    /// With no window manager.
    pub fn sits_down() -> Self {
        let (outer, around) = serve("Xvfb", "", &["0", &format!("{WIDTH}x{HEIGHT}x24")]);
        let (display, server) = serve("Xephyr", &outer, &[&format!("{WIDTH}x{HEIGHT}+0+0")]);
        let person = Self { display, outer, processes: vec![server, around] };
        // Until its mouse has moved, Xephyr believes it to be at 0,0, and would drop a move to there.
        person.does("mousemove 200 280");
        let x = person.connect();
        until("the mouse works", || x.query_pointer(x.setup().roots[0].root).unwrap().reply().unwrap().root_y == 280);
        person
    }

    /// With a window manager, which frames the windows and raises one at a click.
    pub fn with_window_manager() -> Self {
        let mut person = Self::sits_down();
        let mut manager = person.program("openbox");
        // It runs that command once it manages windows.
        manager.args(["--sm-disable", "--startup", "echo ready"]).env("HOME", "/nonexistent");
        manager.env("XDG_CACHE_HOME", "/dev/null").stdout(Stdio::piped());
        let mut manager = Process(manager.spawn().expect("openbox is installed"));
        let mut said = BufReader::new(manager.0.stdout.as_mut().unwrap()).lines();
        assert!(said.any(|line| line.unwrap() == "ready"), "openbox did not start");
        person.processes.insert(0, manager);
        person
    }

    /// `STOP` makes the window manager lag, until `CONT`.
    pub fn signal_manager(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.processes[0].0), signal).unwrap();
    }

    /// A program on their display.
    pub fn program(&self, program: &str) -> Command {
        command(program, &self.display)
    }

    /// Uses their mouse or keyboard, in xdotool's words: `mousemove 10 20 click 1`, `keydown a`.
    pub fn does(&self, words: &str) {
        assert!(command("xdotool", &self.outer).args(words.split(' ')).status().unwrap().success(), "xdotool {words}");
    }

    pub fn connect(&self) -> RustConnection {
        connect(&self.display, Vec::new())
    }

    pub fn opens(&self, look: Look) -> App {
        App::open(self.connect(), look)
    }
}

/// An empty cookie is for a display that asks for none.
pub fn connect(display: &str, cookie: Vec<u8>) -> RustConnection {
    let stream = std::os::unix::net::UnixStream::connect(socket(display)).unwrap();
    let (stream, _) = DefaultStream::from_unix_stream(stream).unwrap();
    let scheme = if cookie.is_empty() { "" } else { "MIT-MAGIC-COOKIE-1" };
    RustConnection::connect_to_stream_with_auth_info(stream, 0, scheme.into(), cookie).unwrap()
}

/// What a window looks like. It is 150 pixels wide and high, and its top is at 50.
#[derive(Clone, Copy)]
pub struct Look {
    pub app: &'static str,
    pub title: &'static str,
    pub left: i16,
    pub colour: [u8; 3],
}

/// 100,100 is in it.
pub const EDITOR: Look = Look { app: "Editor", title: "Notes", left: 20, colour: [200, 10, 20] };
/// 300,100 is in it.
pub const BANK: Look = Look { app: "Bank", title: "My accounts", left: 220, colour: [10, 20, 200] };

/// A window, and what it has got.
pub struct App {
    pub id: u32,
    pub x: RustConnection,
    got: Mutex<Vec<String>>,
}

impl App {
    pub fn open(x: RustConnection, Look { app, title, left, colour: [red, green, blue] }: Look) -> Self {
        let (id, root) = (x.generate_id().unwrap(), x.setup().roots[0].root);
        let input = EventMask::BUTTON_PRESS | EventMask::BUTTON_RELEASE | EventMask::POINTER_MOTION;
        let looks = CreateWindowAux::new()
            .background_pixel(u32::from_be_bytes([0, red, green, blue]))
            .event_mask(input | EventMask::KEY_PRESS | EventMask::KEY_RELEASE);
        x.create_window(0, id, root, left, 50, 150, 150, 0, WindowClass::INPUT_OUTPUT, 0, &looks).unwrap();
        let class = format!("{}\0{app}\0", app.to_lowercase());
        x.change_property8(PropMode::REPLACE, id, AtomEnum::WM_CLASS, AtomEnum::STRING, class.as_bytes()).unwrap();
        let position = Some((x11rb::properties::WmSizeHintsSpecification::UserSpecified, left.into(), 50));
        x11rb::properties::WmSizeHints { position, ..Default::default() }.set_normal_hints(&x, id).unwrap();
        let app = Self { id, x, got: Mutex::default() };
        app.retitle(title);
        app.x.map_window(id).unwrap();
        until("the window is shown", || {
            app.x.get_window_attributes(id).unwrap().reply().unwrap().map_state == MapState::VIEWABLE
        });
        app
    }

    /// A menu with no name, 40 pixels a side at `left`,230. Not every toolkit says whose it is.
    pub fn opens_menu(&self, left: i16, parent: Option<u32>) {
        let (id, root) = (self.x.generate_id().unwrap(), self.x.setup().roots[0].root);
        let looks = CreateWindowAux::new().background_pixel(0xff_ffff).override_redirect(1);
        let looks = looks.event_mask(EventMask::BUTTON_PRESS);
        self.x.create_window(0, id, root, left, 230, 40, 40, 0, WindowClass::INPUT_OUTPUT, 0, &looks).unwrap();
        let (name, kind) = (AtomEnum::WM_TRANSIENT_FOR, AtomEnum::WINDOW);
        self.x.change_property32(PropMode::REPLACE, id, name, kind, parent.as_slice()).unwrap();
        self.x.map_window(id).unwrap().check().unwrap();
    }

    pub fn retitle(&self, title: &str) {
        let name = AtomEnum::WM_NAME;
        let changed = self.x.change_property8(PropMode::REPLACE, self.id, name, AtomEnum::STRING, title.as_bytes());
        changed.unwrap().check().unwrap();
    }

    /// All that the server has sent it so far: `move 10,20`, `press 1 at 10,20`, `release 1 at 10,20`, `down a`, `up a`.
    pub fn got(&self) -> Vec<String> {
        let mut got = self.got.lock();
        self.x.sync().unwrap();
        let key = |code| {
            let keysym = self.x.get_keyboard_mapping(code, 1).unwrap().reply().unwrap().keysyms[0];
            u8::try_from(keysym).map_or_else(|_| format!("{keysym:x}"), |plain| char::from(plain).to_string())
        };
        while let Some(event) = self.x.poll_for_event().unwrap() {
            got.push(match event {
                Event::MotionNotify(at) => format!("move {},{}", at.root_x, at.root_y),
                Event::ButtonPress(at) => format!("press {} at {},{}", at.detail, at.root_x, at.root_y),
                Event::ButtonRelease(at) => format!("release {} at {},{}", at.detail, at.root_x, at.root_y),
                Event::KeyPress(event) => format!("down {}", key(event.detail)),
                Event::KeyRelease(event) => format!("up {}", key(event.detail)),
                _ => continue,
            });
        }
        got.clone()
    }

    /// Those that start with the word.
    pub fn all(&self, word: &str) -> Vec<String> {
        self.got().into_iter().filter(|event| event.starts_with(word)).collect()
    }

    pub fn awaits(&self, word: &str, count: usize) {
        until(&format!("the window gets {count} of `{word}`"), || self.all(word).len() >= count);
    }

    /// Whether any key or button of the display is down.
    pub fn is_anything_pressed(&self) -> bool {
        let buttons = u16::from(self.x.query_pointer(self.id).unwrap().reply().unwrap().mask) >> 8 & 0x1f;
        buttons != 0 || self.x.query_keymap().unwrap().reply().unwrap().keys != [0; 32]
    }

    pub fn has_focus(&self) -> bool {
        self.x.get_input_focus().unwrap().reply().unwrap().focus == self.id
    }
}

/// The text that xev, and so Xlib's input method, made of the keys that it got.
pub fn typed_in_xev(log: &str) -> String {
    let bytes = log.lines().filter(|line| line.contains("XmbLookupString gives"));
    let bytes = bytes.filter_map(|line| line.split_once('(')?.1.split_once(')')).flat_map(|(hex, _)| hex.split(' '));
    String::from_utf8_lossy(&Vec::from_iter(bytes.map(|byte| u8::from_str_radix(byte, 16).unwrap()))).into_owned()
}

/// A PNG's size and pixels.
pub struct Picture {
    pub size: (u32, u32),
    pixels: Vec<u8>,
}

impl Picture {
    pub fn of(png: &[u8]) -> Self {
        let mut reader = png::Decoder::new(std::io::Cursor::new(png)).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        let frame = reader.next_frame(&mut pixels).unwrap();
        Self { size: (frame.width, frame.height), pixels }
    }

    pub fn at(&self, x: u32, y: u32) -> [u8; 3] {
        self.pixels.as_chunks().0[(y * self.size.0 + x) as usize]
    }
}
