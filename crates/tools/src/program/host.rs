//! The process in which JavaScript runs. Its only ways out are lines on stdout, and printing to stderr.
//!
//! What a program sees is defined in `host/`.

use std::cell::{Cell, OnceCell};
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rquickjs::context::EvalOptions;
use rquickjs::{CatchResultExt, Context, Ctx, Function, Object, Persistent, Runtime, Value};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

pub const OUT_OF_MEMORY: i32 = 3;
/// JavaScript may use half of it, so that deep recursion is an error and not a crash.
const STACK_BYTES: usize = 16 << 20;
/// They share one scope, which a program cannot reach.
const SCRIPTS: [&str; 8] = [
    include_str!("host/wire.js"),
    include_str!("host/values.js"),
    include_str!("host/facts.js"),
    include_str!("host/globals.js"),
    include_str!("host/calls.js"),
    include_str!("host/units.js"),
    include_str!("host/rules.js"),
    include_str!("host/main.js"),
];

/// The arguments are the caps: MiB of memory, and seconds of CPU time, of which 0 is for a watcher of conditions.
pub fn main(arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let [memory_mib, cpu_s] = Vec::from_iter(arguments.filter_map(|cap| cap.to_str()?.parse::<u64>().ok()))[..] else {
        eprintln!("only abide's server starts this mode");
        return ExitCode::from(2);
    };
    // So that `pkill -9 abide` takes the server alone. Other systems keep the name.
    let _ = std::fs::write("/proc/self/comm", "program");
    let host = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        if let Err(why) = run(memory_mib, cpu_s) {
            eprintln!("{why}");
            // With no memory left, there may be none for the error either.
            std::process::exit(if why.contains("out of memory") || why.contains("Null") { OUT_OF_MEMORY } else { 1 });
        }
    });
    let _ = host.map(|host| host.join());
    ExitCode::FAILURE
}

fn run(memory_mib: u64, cpu_s: u64) -> Result<(), String> {
    let words = |error: &dyn std::error::Error| error.to_string();
    // The kernel's cap also holds inside a regular expression, and cannot be caught.
    let caps = [(Resource::Core, 0, 0)].into_iter().chain((cpu_s > 0).then_some((
        Resource::Cpu,
        cpu_s,
        cpu_s.saturating_add(5),
    )));
    for (resource, soft, hard) in caps {
        setrlimit(resource, Rlimit { current: Some(soft), maximum: Some(hard) }).map_err(|error| words(&error))?;
    }
    let runtime = Runtime::new().map_err(|error| words(&error))?;
    runtime.set_memory_limit(usize::try_from(memory_mib << 20).unwrap_or(usize::MAX));
    runtime.set_max_stack_size(STACK_BYTES / 2);
    let deadline = Rc::new(Cell::new(None));
    let interrupts = deadline.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || interrupts.get().is_some_and(|at| cpu_time() > at))));
    let tracker = Rc::new(OnceCell::<Persistent<Function<'static>>>::new());
    let tracking = tracker.clone();
    runtime.set_host_promise_rejection_tracker(Some(Box::new(move |ctx, promise, reason, is_handled| {
        let Some(Ok(track)) = tracking.get().map(|track| track.clone().restore(&ctx)) else { return };
        // It fails only with no memory or stack left, which the program is about to learn anyway.
        let _ = track.call::<_, ()>((promise, reason, is_handled)).catch(&ctx);
    })));
    let context = Context::full(&runtime).map_err(|error| words(&error))?;
    // The tracker holds a function, which QuickJS would report as a leak by aborting, if the runtime were freed.
    std::mem::forget((runtime, context.clone()));
    context.with(|ctx| {
        let (turn, track) = load(&ctx, memory_mib, deadline.clone()).catch(&ctx).map_err(|error| words(&error))?;
        tracker.get_or_init(|| Persistent::save(&ctx, track));
        let mut was_interrupted = false;
        loop {
            let turned = turn.call::<_, ()>((was_interrupted,)).catch(&ctx);
            // Only a condition has a deadline, and its end cannot be caught in JavaScript.
            was_interrupted = turned.is_err() && deadline.take().is_some();
            if !was_interrupted {
                turned.map_err(|error| words(&error))?;
            }
            ctx.drain_jobs().map_err(|error| format!("{error}: {:?}", ctx.catch()))?;
        }
    })
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The most memory that the process has had. None on systems that do not say.
fn peak_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?.parse().ok()
}

/// Returns the function that waits for the next thing to happen, and the one that is told of rejected promises.
fn load<'js>(
    ctx: &Ctx<'js>,
    memory_mib: u64,
    deadline: Rc<Cell<Option<Duration>>>,
) -> rquickjs::Result<(Function<'js>, Function<'js>)> {
    // One line at a time, so that a backlog stays on the keeper's disk.
    let (lines, heard) = mpsc::sync_channel(0);
    std::thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| lines.send(line)));
    let receive = move |wait_ms: f64| match heard
        .recv_timeout(Duration::try_from_secs_f64(wait_ms.max(0.0) / 1000.0).unwrap_or(Duration::MAX))
    {
        Ok(line) => Some(line),
        Err(RecvTimeoutError::Timeout) => None,
        Err(RecvTimeoutError::Disconnected) => std::process::exit(1),
    };
    let native = Object::new(ctx.clone())?;
    native.set("receive", Function::new(ctx.clone(), receive)?)?;
    native.set("send", Function::new(ctx.clone(), |line: String| writeln!(io::stdout(), "{line}").is_ok())?)?;
    native.set("print", Function::new(ctx.clone(), |text: String| io::stderr().write_all(text.as_bytes()).is_ok())?)?;
    native.set("exit", Function::new(ctx.clone(), |status: i32| -> bool { std::process::exit(status) })?)?;
    native.set(
        "evaluate",
        Function::new(ctx.clone(), |ctx: Ctx<'js>, source: String| evaluate(&ctx, "program", source))?,
    )?;
    let limit = move |time_ms: Option<u32>| {
        deadline.set(time_ms.map(|time_ms| cpu_time() + Duration::from_millis(time_ms.into())))
    };
    native.set("limit", Function::new(ctx.clone(), limit)?)?;
    let full_kib = peak_kib().map(|at_start| at_start + (memory_mib << 10) * 3 / 4);
    let was_full = move || peak_kib().zip(full_kib).is_none_or(|(peak, full)| peak >= full);
    native.set("wasFull", Function::new(ctx.clone(), was_full)?)?;
    let source = format!("(() => {{{}\nreturn host;}})()", SCRIPTS.concat());
    let host: Object = evaluate(ctx, "abide", source)?.get::<Function>()?.call((native,))?;
    Ok((host.get("turn")?, host.get("track")?))
}

fn evaluate<'js>(ctx: &Ctx<'js>, name: &str, source: String) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(name.to_owned()));
    ctx.eval_with_options(source, options)
}
