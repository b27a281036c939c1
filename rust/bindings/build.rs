//! Gathers the licence notices of what the extension links. Maturin puts them in the wheel.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use serde_json::Value;

type Outcome<T> = Result<T, Box<dyn Error>>;

const NAMES: [&str; 6] = ["LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE"];

/// Runs the program that cargo names in `variable`.
fn output(variable: &str, arguments: &str) -> Outcome<String> {
    let mut command = Command::new(env::var(variable)?);
    let done = command.args(arguments.split(' ')).output()?;
    if !done.status.success() {
        let log = String::from_utf8_lossy(&done.stderr);
        return Err(format!("{command:?} failed: {log}").into());
    }
    Ok(String::from_utf8(done.stdout)?)
}

/// At any depth, since a crate may hold another project's source, as mimalloc's does.
fn notices_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.file_type()?.is_dir() {
            if !name.starts_with("TEST") {
                found.extend(notices_in(&entry.path())?);
            }
        } else if NAMES.iter().any(|it| name.starts_with(it)) {
            found.push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}

/// A list of the crates, and then each distinct text under the names of the files that have it.
fn crate_notices() -> Outcome<String> {
    let target = env::var("TARGET")?;
    // Only `tree` knows which features are on, and only `metadata` knows where the sources are.
    let linked =
        format!("tree --locked --edges normal,no-proc-macro --prefix none --target {target}");
    let linked = output("CARGO", &linked)?;
    let metadata = format!("metadata --locked --format-version 1 --filter-platform {target}");
    let metadata: Value = serde_json::from_str(&output("CARGO", &metadata)?)?;

    let mut notices = String::from(
        "enliven's extension links Rust's standard library (MIT OR Apache-2.0) and these crates.\n\n",
    );
    let mut texts = BTreeMap::<String, Vec<String>>::new();
    for package in metadata["packages"].as_array().ok_or("no packages")? {
        let field = |key: &str| package[key].as_str().unwrap_or("not stated");
        let name = format!("{} v{}", field("name"), field("version"));
        let is_linked = linked.lines().any(|it| it.split(" (").next() == Some(&name));
        if field("name").starts_with("enliven-") || !is_linked {
            continue;
        }
        notices += &format!("{name}: {}, {}\n", field("license"), field("repository"));
        let folder = Path::new(field("manifest_path")).with_file_name("");
        let files = notices_in(&folder)?;
        if files.is_empty() {
            let authors = &package["authors"];
            notices +=
                &format!("    Its package has no licence file. Its authors are {authors}.\n");
        }
        for file in files {
            let text = String::from_utf8_lossy(&fs::read(&file)?).into_owned();
            let title = format!("{name}, {}", file.strip_prefix(&folder)?.display());
            texts.entry(text).or_default().push(title);
        }
    }
    let rule = "=".repeat(80);
    for (text, titles) in texts {
        notices += &format!("\n{rule}\n{}\n{rule}\n\n{text}\n", titles.join("\n"));
    }
    Ok(notices)
}

fn main() -> Outcome<()> {
    println!("cargo::rerun-if-changed=../../Cargo.lock");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("NOTICE-crates.txt"), crate_notices()?)?;

    let sysroot = output("RUSTC", "--print sysroot")?;
    let library = Path::new(sysroot.trim_end()).join("share/doc/rust/COPYRIGHT-library.html");
    // A Linux distribution's Rust may leave it out, and must still build the extension.
    if let Err(error) = fs::copy(library, out.join("NOTICE-rust.html")) {
        println!("cargo::warning=the wheel will lack the standard library's notices: {error}");
    }
    Ok(())
}
