//! Lays a release's code out so that a server maps little of it. `bench/order.py` makes the layout, and says why.

fn main() {
    println!("cargo::rerun-if-changed=busy.ld");
    let variable = |name| std::env::var(name).unwrap_or_default();
    // Some linkers, such as mold and gold, cannot read such a script.
    let has_own_linker = !variable("RUSTC_LINKER").is_empty() || variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("PROFILE") == "release" && variable("TARGET") == "x86_64-unknown-linux-gnu" && !has_own_linker {
        println!("cargo::rustc-link-arg-bins=-T{}/busy.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
