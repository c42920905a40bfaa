//! Builds the course and the playground as a folder for any web host: `cargo run --example site FOLDER`.
//!
//! It needs Rust's WebAssembly target, which `rustup target add wasm32-unknown-unknown` installs.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use throttlesim::page::site::{self, Backend};

const TARGET: &str = "wasm32-unknown-unknown";

fn main() -> ExitCode {
    build().inspect_err(|problem| eprintln!("error: {problem}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn build() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("name a new folder: cargo run --example site FOLDER")?);
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(format!("{} is not empty: remove it, or name another folder", folder.display()).into());
    }
    let engine = fs::read(build_engine()?)?;
    for path in site::paths() {
        let (_, text) = site::file(&path, Backend::WebAssembly).ok_or(format!("{path} has a malformed figure"))?;
        let file = folder.join(path);
        fs::create_dir_all(file.parent().unwrap_or(&folder))?;
        fs::write(file, text)?;
    }
    fs::write(folder.join("engine.wasm"), engine)?;
    println!("Built the site in {}. Serve it over HTTP: browsers do not run it from a file.", folder.display());
    Ok(())
}

fn build_engine() -> Result<PathBuf, Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (package, output) = (root.join(".wasm"), root.join("target/wasm"));
    // Our lock file gives the engine the same versions of the dependencies as the program.
    fs::copy(root.join("Cargo.lock"), package.join("Cargo.lock"))?;
    let mut cargo = Command::new("cargo");
    cargo.current_dir(package).args(["build", "--release", "--target", TARGET, "--target-dir"]).arg(&output);
    if !cargo.status()?.success() {
        return Err(format!("the engine did not build. If its target is missing: rustup target add {TARGET}").into());
    }
    Ok(output.join(TARGET).join("release/engine.wasm"))
}
