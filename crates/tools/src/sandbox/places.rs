//! The places of a machine that a sandbox opens or hides, whatever the project is.

use std::env;
use std::path::PathBuf;

use rustix::process::getuid;

use crate::variables::Variables;

/// Each tool's cache in the user's home. Folders of programs and settings, such as `.cargo/bin`, stay read-only.
const CACHES: [(&str, &str); 9] = [
    ("npm", ".npm"),
    ("pnpm", ".local/share/pnpm/store"),
    ("yarn", ".yarn/berry"),
    ("bun", ".bun/install/cache"),
    ("go", "go/pkg"),
    ("mvn", ".m2/repository"),
    ("gradle", ".gradle"),
    ("dotnet", ".nuget/packages"),
    ("gem", ".gem/specs"),
];

/// With its two locks, so that a download in the sandbox and one outside take turns.
const CARGO: [(&str, Kind); 4] = [
    ("registry", Kind::Folder),
    ("git", Kind::Folder),
    (".package-cache", Kind::File),
    (".package-cache-mutate", Kind::File),
];

/// Whoever reaches a socket in these can have a program run outside the sandbox. `/run` has Docker's, Podman's,
/// containerd's, systemd's and both buses', and goes as a whole because a list would miss one.
const SOCKETS: [&str; 6] =
    ["/run", "/var/run", "/var/lib/lxd", "/var/lib/incus", "/var/snap/lxd/common/lxd", "/tmp/.X11-unix"];
const SOCKETS_IN_HOME: [&str; 5] = [".docker/run", ".docker/desktop", ".colima", ".lima", ".rd/docker.sock"];
const X_AUTHORITY: &str = ".Xauthority";

/// Keeps NixOS's programs and removable disks from going with `/run`.
const NEEDED: [&str; 4] = ["/run/current-system", "/run/opengl-driver", "/run/media", "/run/shm"];
/// Keeps DNS from going with `/run`.
const NEEDED_FOR_NAMES: [&str; 6] = [
    "/etc/resolv.conf",
    "/run/systemd/resolve",
    "/run/resolvconf",
    "/run/NetworkManager/resolv.conf",
    "/run/nscd",
    "/run/avahi-daemon",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Folder,
}

pub fn temporary(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    ["/tmp", "/var/tmp"].map(PathBuf::from).into_iter().chain(variables.path("TMPDIR"))
}

/// Those that exist or whose tool is installed, so that a home does not fill with folders that nothing uses.
pub fn caches(variables: &Variables) -> Vec<(PathBuf, Kind)> {
    let home = variables.path("HOME").filter(|home| home.is_dir());
    let in_home = |name: &str| home.as_ref().map(|home| home.join(name));
    let mut caches: Vec<_> =
        CACHES.iter().filter_map(|(tool, name)| Some((*tool, in_home(name)?, Kind::Folder))).collect();
    if let Some(cargo) = variables.path("CARGO_HOME").or_else(|| in_home(".cargo")) {
        caches.extend(CARGO.map(|(name, kind)| ("cargo", cargo.join(name), kind)));
    }
    let used = caches.into_iter().filter(|(tool, path, _)| path.exists() || variables.programs(tool).next().is_some());
    let shared = variables.path("XDG_CACHE_HOME").or_else(|| in_home(".cache"));
    used.map(|(_, path, kind)| (path, kind)).chain(shared.map(|path| (path, Kind::Folder))).collect()
}

pub fn sockets() -> Vec<PathBuf> {
    let server = Variables::of_server();
    let mut sockets = Vec::from(SOCKETS.map(PathBuf::from));
    sockets.push(format!("/tmp/tmux-{}", getuid().as_raw()).into());
    sockets.extend(server.path("XDG_RUNTIME_DIR"));
    // An X server also listens on an abstract socket, which only a network namespace hides. These hold its password.
    sockets.extend(env::var_os("XAUTHORITY").map(PathBuf::from).filter(|file| file.is_absolute()));
    sockets.extend(server.path("HOME").map(|home| home.join(X_AUTHORITY)));
    sockets.extend(server.path("HOME").iter().flat_map(|home| SOCKETS_IN_HOME.map(|name| home.join(name))));
    for (name, prefix) in [
        ("DOCKER_HOST", "unix://"),
        ("CONTAINER_HOST", "unix://"),
        ("DBUS_SESSION_BUS_ADDRESS", "unix:path="),
        ("AT_SPI_BUS_ADDRESS", "unix:path="),
    ] {
        let address = env::var(name).unwrap_or_default();
        sockets.extend(address.strip_prefix(prefix).and_then(|rest| rest.split([',', ';']).next()).map(PathBuf::from));
    }
    sockets
}

pub fn user_homes(variables: &Variables) -> impl Iterator<Item = PathBuf> {
    let named = [Variables::of_server().path("HOME"), variables.path("HOME")];
    ["/home", "/root"].map(PathBuf::from).into_iter().chain(named.into_iter().flatten())
}

/// What stays readable although it lies among the sockets.
pub fn needed(variables: &Variables, network: bool) -> Vec<PathBuf> {
    let mut needed = Vec::from(NEEDED.map(PathBuf::from));
    if network {
        needed.extend(NEEDED_FOR_NAMES.map(PathBuf::from));
        // Only the agent's settings can have passed it on.
        needed.extend(variables.path("SSH_AUTH_SOCK"));
        let authority = variables.path("XAUTHORITY").or_else(|| Some(variables.path("HOME")?.join(X_AUTHORITY)));
        needed.extend(authority.filter(|_| variables.0.contains_key("DISPLAY")));
    }
    needed
}
