//! Downloads, from a server of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use vulkern::Result;
use vulkern::io::download;

use crate::process::{role, succeeds, this_test};
use crate::refused;

/// Answers by the name of the file, for as long as the process lives. It gives `once` only once.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut given = false;
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = request[0].split(' ').nth(1).unwrap();
            let (status, promised, body) = match path.strip_prefix("/owner/model/resolve/main/").unwrap() {
                "once" if !std::mem::replace(&mut given, true) => (200, 5, "whole"),
                "gated" if request.iter().any(|line| line == "Authorization: Bearer secret") => (200, 4, "open"),
                "closed" => (403, 0, ""),
                "cut" => (200, 100, "half"),
                _ => (404, 0, ""),
            };
            write!(stream, "HTTP/1.1 {status} -\r\nContent-Length: {promised}\r\nConnection: close\r\n\r\n{body}")
                .unwrap();
        }
    });
    format!("http://{address}/")
}

#[test]
fn a_download_is_whole_or_an_error_that_names_the_cause() -> Result<()> {
    if role().is_none() {
        let cache = tempfile::tempdir().unwrap();
        let mut child = this_test("child");
        child.env("HF_ENDPOINT", serve()).env("HF_TOKEN", "secret\n").env("no_proxy", "*");
        assert!(succeeds(child.env("XDG_CACHE_HOME", cache.path())).contains("1 passed"));
        return Ok(());
    }
    let text = |name| download("owner/model", name).map(|path| std::fs::read_to_string(path).unwrap());
    assert_eq!([text("once")?, text("once")?, text("gated")?], ["whole", "whole", "open"]);
    refused(text("missing"), &["owner/model/missing", "no such file"]);
    refused(text("closed"), &["HF_TOKEN"]);
    refused(text("cut"), &["cannot be downloaded", "resolve/main/cut"]);
    refused(text("../cut"), &["owner/name/file"]);
    let folder = download("owner/model", "once")?.parent().unwrap().read_dir().unwrap();
    assert_eq!(folder.count(), 2, "a failed download leaves no file");
    Ok(())
}
