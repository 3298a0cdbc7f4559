//! Downloads, from a server of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use vulkern::Result;
use vulkern::io::download;

use crate::process::{role, succeeds, this_test};
use crate::refused;

const MAIN: &str = "1111111111111111111111111111111111111111";
const OLDER: &str = "2222222222222222222222222222222222222222";

/// A file's text is its repository, commit and path. Some names go wrong, in their own way, the first few times.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut seen = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let [method, path, ..] = request[0].split(' ').collect::<Vec<_>>()[..] else { continue };
            let (repository, rest) = path[1..].split_once("/resolve/").unwrap();
            let (revision, name) = rest.split_once('/').unwrap();
            let commit = if ["v1", OLDER].contains(&revision) { OLDER } else { MAIN };
            let text = format!("{repository} {} {name}", &commit[..1]);
            let is_logged_in = request.iter().any(|line| line.eq_ignore_ascii_case("authorization: Bearer secret"));
            // Asking for `mend` ends all the trouble.
            seen.push(name.to_owned());
            let is_broken = !seen.iter().any(|name| name == "mend");
            let (status, promised, body) = match (name, method) {
                ("gated", _) if !is_logged_in => (401, 0, String::new()),
                ("login", _) if is_broken => (200, 6, "<html>".into()),
                ("portal", "GET") if is_broken => (200, 6, "<html>".into()),
                ("cut", "GET") if is_broken => (200, text.len(), text[..4].into()),
                ("flaky", _) if is_broken => (404, 0, String::new()),
                ("missing", _) => (404, 0, String::new()),
                _ => (200, text.len(), text.clone()),
            };
            let tag: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
            let identity = format!("X-Repo-Commit: {commit}\r\nETag: \"{tag}\"\r\n");
            let identity = if status == 200 && body == "<html>" { "" } else { &identity };
            let body = if method == "HEAD" { "" } else { &body };
            let _ = write!(
                stream,
                "HTTP/1.1 {status} -\r\n{identity}Content-Length: {promised}\r\nConnection: close\r\n\r\n{body}"
            );
        }
    });
    format!("http://{address}/")
}

fn child(role: &str, endpoint: &str, home: &Path) -> Command {
    let mut child = this_test(role);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("HF_") || name.starts_with("HUGGINGFACE")) {
        child.env_remove(name);
    }
    child.env("HF_ENDPOINT", endpoint).env("HF_HOME", home).env("XDG_CACHE_HOME", home).env("no_proxy", "*");
    child
}

fn text(repository: &str, name: &str) -> Result<String> {
    download(repository, name).map(|path| std::fs::read_to_string(path).unwrap())
}

fn files_under(path: &Path) -> Vec<String> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.display().to_string()],
    }
}

#[test]
fn a_bad_download_is_an_error_and_the_next_try_works() -> Result<()> {
    if role().is_none() {
        let home = tempfile::tempdir().unwrap();
        assert!(succeeds(&mut child("child", &serve(), home.path())).contains("1 passed"));
        return Ok(());
    }
    let (troubles, home) = (["login", "portal", "cut", "flaky"], std::env::var("HF_HOME").unwrap());
    let mut counts = Vec::new();
    for _ in 0..3 {
        troubles.iter().for_each(|name| refused(text("owner/model", name), &[name, "cannot be downloaded"]));
        counts.push(files_under(home.as_ref()).len());
    }
    assert_eq!(counts, [counts[0]; 3], "{:#?}", files_under(home.as_ref()));
    text("owner/model", "mend")?;
    for name in troubles {
        assert_eq!(text("owner/model", name)?, format!("owner/model 1 {name}"));
    }
    refused(text("owner/model", "missing"), &["owner/model/missing", "no such file"]);
    refused(text("owner/model", "gated"), &["HF_TOKEN"]);
    refused(text("owner/model", "../cut"), &["owner/name/file"]);
    Ok(())
}

#[test]
fn names_tokens_and_the_cache_are_those_of_huggingface_hub() -> Result<()> {
    let Some(role) = role() else {
        let (home, endpoint) = (tempfile::tempdir().unwrap(), serve());
        std::fs::write(home.path().join("token"), "secret\n").unwrap();
        assert!(succeeds(&mut child("online", &endpoint, home.path())).contains("1 passed"));
        assert!(home.path().join(format!("hub/models--owner--model/snapshots/{MAIN}/gated")).exists());
        assert!(succeeds(child("offline", &endpoint, home.path()).env("HF_HUB_OFFLINE", "1")).contains("1 passed"));
        let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
        let dead = format!("http://{}", hangs_up.local_addr().unwrap());
        std::thread::spawn(move || hangs_up.incoming().for_each(drop));
        assert!(succeeds(&mut child("offline", &dead, home.path())).contains("1 passed"));
        return Ok(());
    };
    assert_eq!(text("owner/model", "gated")?, "owner/model 1 gated");
    assert_eq!(text("gpt2", "config.json")?, "gpt2 1 config.json");
    assert_eq!(text("owner/model/onnx@v1", "a")?, "owner/model 2 onnx/a");
    assert_eq!(text("owner/model", &role).is_ok(), role == "online");
    Ok(())
}
