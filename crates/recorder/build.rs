fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // Threads, exit handlers and signal handlers point into the library until the very end.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
