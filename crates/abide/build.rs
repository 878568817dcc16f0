//! Lays a release's code out so that a server maps little of it. `bench/order.py` makes the layout, and says why.

fn main() {
    println!("cargo::rerun-if-changed=busy.ld");
    let variable = |name| std::env::var(name).unwrap_or_default();
    // Some linkers, such as mold and gold, cannot read such a script. `mold -run` sets MOLD_PATH.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let has_own_linker = ["RUSTC_LINKER", "MOLD_PATH"].into_iter().any(|name| !variable(name).is_empty())
        || flags.contains("-fuse-ld")
        || flags.contains("linker=");
    if variable("PROFILE") == "release" && variable("TARGET") == "x86_64-unknown-linux-gnu" && !has_own_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/busy.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
