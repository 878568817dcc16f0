//! A D-Bus connection that makes one call at a time. It blocks.

use std::env;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::pin::pin;
use std::task::{self, Waker};
use std::time::Duration;

use abide_core::text;
use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::runtime::{Builder, Runtime};
use tokio_dbus::{Body, Buffers, Connection, ConnectionBuilder, MessageKind, ObjectPath, Variant};

/// Keeps an app that hangs from holding a step.
const ANSWER_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// Of the connection that serves it.
    pub owner: String,
    pub path: String,
}

impl Object {
    pub fn new(owner: &str, path: &str) -> Self {
        Self { owner: owner.into(), path: path.into() }
    }

    pub fn read(body: &mut Body) -> tokio_dbus::Result<Self> {
        body.load_struct_with(|body| Ok(Self { owner: string(body)?, path: body.read::<ObjectPath>()?.to_string() }))
    }
}

pub enum Argument<'a> {
    Text(&'a str),
    Signed(i32),
    Unsigned(u32),
}

pub struct Bus {
    connection: Connection,
    buffers: Buffers,
    /// Its own, so that any thread that may block can use it.
    runtime: Runtime,
}

impl Bus {
    /// The accessibility bus of the session in which the server runs.
    pub fn of_person() -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
        if let Some(address) = variable("AT_SPI_BUS_ADDRESS") {
            return Self::open(&address);
        }
        let session = variable("DBUS_SESSION_BUS_ADDRESS").context(
            "abide's server has no DBUS_SESSION_BUS_ADDRESS; run `abide restart` in a terminal on the desktop",
        )?;
        let launcher = Object::new("org.a11y.Bus", "/org/a11y/bus");
        match Self::open(&session)?.call(&launcher, "org.a11y.Bus.GetAddress", &[], string)?.as_str() {
            "" => bail!("the session has no accessibility bus; install at-spi2-core"),
            address => Self::open(address),
        }
    }

    pub fn open(address: &str) -> Result<Self> {
        let stream = socket(address).and_then(|socket| Ok(UnixStream::connect_addr(&socket)?));
        let stream = stream.with_context(|| format!("cannot reach the bus {}", text::one_line(address, 200)))?;
        authenticate(&stream)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let connection = runtime.block_on(async {
            let mut connection = ConnectionBuilder::new().no_auth().build_with_stream(stream)?;
            // Its own handshake spells root's id wrongly. So it gets as far as to put a greeting in buffers that are dropped.
            let _ = pin!(connection.connect(&mut Buffers::new())).poll(&mut task::Context::from_waker(Waker::noop()));
            anyhow::Ok(connection)
        })?;
        let mut bus = Self { connection, buffers: Buffers::new(), runtime };
        bus.call(&daemon(), "org.freedesktop.DBus.Hello", &[], string)?;
        Ok(bus)
    }

    /// `method` has its interface in front. A refusal reads as the default, since elements vanish at any time.
    /// An error means that no answer came.
    pub fn call<T: Default>(
        &mut self,
        object: &Object,
        method: &str,
        arguments: &[Argument],
        read: impl FnOnce(&mut Body) -> tokio_dbus::Result<T>,
    ) -> Result<T> {
        let Self { connection, buffers, runtime } = self;
        let (interface, member) = method.rsplit_once('.').context("a method needs its interface")?;
        // That is how an app says that there is no such element. The daemon hangs up on a message for nobody.
        let (Ok(path), false) = (ObjectPath::new(&object.path), object.owner.is_empty()) else {
            return Ok(T::default());
        };
        buffers.body.clear();
        for argument in arguments {
            match *argument {
                Argument::Text(text) => buffers.body.store(text)?,
                Argument::Signed(number) => buffers.body.store(number)?,
                Argument::Unsigned(number) => buffers.body.store(number)?,
            }
        }
        let message = buffers.send.method_call(path, member).with_interface(interface);
        let serial = buffers.send.write_message(message.with_destination(&object.owner).with_body(&buffers.body))?;
        let answer = async {
            loop {
                connection.wait(buffers).await?;
                let message = buffers.recv.last_message()?;
                match message.kind() {
                    MessageKind::MethodReturn { reply_serial } if reply_serial == serial => {
                        return Ok(read(&mut message.body()).unwrap_or_default());
                    }
                    MessageKind::Error { reply_serial, .. } if reply_serial == serial => return Ok(T::default()),
                    _ => {}
                }
            }
        };
        let answer = runtime.block_on(async { tokio::time::timeout(ANSWER_TIME, answer).await });
        answer.unwrap_or_else(|_| {
            Err(anyhow!(
                "the app did not answer within {}, and may be busy or showing a dialog",
                text::duration(ANSWER_TIME)
            ))
        })
    }

    /// `name` has its interface in front.
    pub fn property<T: Default>(
        &mut self,
        object: &Object,
        name: &str,
        read: impl FnOnce(Variant) -> Option<T>,
    ) -> Result<T> {
        let (interface, name) = name.rsplit_once('.').context("a property needs its interface")?;
        let arguments = [Argument::Text(interface), Argument::Text(name)];
        self.call(object, "org.freedesktop.DBus.Properties.Get", &arguments, |body| {
            Ok(read(body.read_variant()?).unwrap_or_default())
        })
    }

    /// The process behind a name, or 0 if nobody has the name.
    pub fn process_of(&mut self, owner: &str) -> Result<u32> {
        let method = "org.freedesktop.DBus.GetConnectionUnixProcessID";
        self.call(&daemon(), method, &[Argument::Text(owner)], |body| body.load())
    }
}

pub fn string(body: &mut Body) -> tokio_dbus::Result<String> {
    body.read::<str>().map(str::to_owned)
}

/// As the user whom the socket shows to the daemon.
fn authenticate(mut stream: &UnixStream) -> Result<()> {
    stream.set_read_timeout(Some(ANSWER_TIME))?;
    stream.write_all(b"\0AUTH EXTERNAL\r\nDATA\r\n")?;
    let verdict = BufReader::new(stream.take(1024)).lines().nth(1).transpose()?;
    ensure!(verdict.is_some_and(|line| line.starts_with("OK ")), "the bus does not let abide's user in");
    Ok(stream.write_all(b"BEGIN\r\n")?)
}

fn daemon() -> Object {
    Object::new("org.freedesktop.DBus", "/org/freedesktop/DBus")
}

/// The first Unix socket in an address such as `unix:path=/run/bus,guid=…`.
fn socket(address: &str) -> Result<SocketAddr> {
    let pairs = address.split(';').filter_map(|one| one.strip_prefix("unix:")).flat_map(|one| one.split(','));
    for (key, value) in pairs.filter_map(|pair| pair.split_once('=')) {
        let value = percent_encoding::percent_decode_str(value).decode_utf8()?;
        match key {
            "path" => return Ok(SocketAddr::from_pathname(&*value)?),
            #[cfg(target_os = "linux")]
            "abstract" => return Ok(<SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(&*value)?),
            _ => {}
        }
    }
    bail!("it names no Unix socket")
}
